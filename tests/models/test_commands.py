"""Every command answers an argument that is not UTF-8 with one line."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LATIN = b"caf\xe9"


@pytest.mark.parametrize(
    "words",
    [
        ["-m", "examples.classify.cli", "program", LATIN],
        ["-m", "examples.minilm.cli", "program", "tea", LATIN],
        ["-m", "examples.minilm.cli", "program", "tea", "milk", "--model", LATIN],
        ["-m", "examples.generate.cli", "program", "--", LATIN],
        ["-m", "examples.generate.cli", "program", "--file", LATIN],
        ["-m", "examples.transcribe.cli", "program", LATIN],
        ["bench/run.py", LATIN],
        ["bench/run.py", "--no-run", "--merge", LATIN],
    ],
)
def test_one_line_names_the_argument(words):
    done = subprocess.run(
        [sys.executable, *words], cwd=ROOT, capture_output=True, encoding="utf-8", check=False
    )
    assert done.returncode in (1, 2)
    assert not done.stdout
    (line,) = done.stderr.splitlines()
    assert "caf" in line
