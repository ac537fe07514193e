"""What holds for every command: errors of one line, and programs that end with their Python."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from tiny_models import write_folder

from examples.classify import cli as classify
from examples.minilm import cli as minilm
from examples.support.model_files import download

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


def test_generate_shows_no_notes_of_its_libraries(generate_program, tmp_path):
    model = write_folder(tmp_path, "llama", bos_token_id=999)  # transformers warns of this.
    words = [generate_program, "Hi", "--max-tokens", "1", "--model", model]
    done = subprocess.run(
        [sys.executable, "-m", "examples.generate.cli", *words],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["stopped", "prefill:"]


WITH_PROGRAMS = [
    path.parent.name
    for path in ROOT.glob("examples/*/cli.py")
    if path.with_name("main.cpp").exists()
]
# As a front end does, this reads the program's output through a pipe.
FRONT_END = """
import subprocess, sys
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE) as process:
    print(flush=True)
    process.stdout.read()
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("name", WITH_PROGRAMS)
def test_signal_to_python_ends_the_program(request, tmp_path, name, number):
    """The program waits for an input that never comes, so only the signal can end it."""
    program = request.config.getoption("--build-dir") / "examples" / f"kdispatch_{name}"
    # These two read their model before their input.
    cli = {"classify": classify, "minilm": minilm}.get(name)
    model = download(cli.REPOSITORY, cli.FILES) if cli else tmp_path
    unread, unwritten = os.pipe()
    with subprocess.Popen(
        [sys.executable, "-c", FRONT_END, program, model],
        stdin=unread,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as python:
        try:
            python.stdout.readline()
            python.send_signal(number)
            # The program shares that stderr, which so stays open for as long as it lives.
            assert python.communicate(timeout=300) == (b"", b"")
        finally:
            os.close(unwritten)
            os.close(unread)


def test_signal_to_a_real_command_ends_its_program(minilm_program, minilm_folder, tmp_path):
    """The program gets a pipe that stays empty for its input, so only the signal can end it."""
    os.mkfifo(pipe := tmp_path / "input")
    wrapper = tmp_path / "program"
    wrapper.write_text(f'#!/bin/sh\necho started >&2\nexec "{minilm_program}" "$@" <"{pipe}"\n')
    wrapper.chmod(0o700)
    words = ["-m", "examples.minilm.cli", wrapper, "tea", "milk", "--model", minilm_folder]
    with subprocess.Popen([sys.executable, *words], cwd=ROOT, stderr=subprocess.PIPE) as python:
        assert python.stderr.readline() == b"started\n"
        with pipe.open("wb"):  # This returns once the script has opened the other end.
            python.kill()
            assert python.communicate(timeout=300) == (None, b"")
