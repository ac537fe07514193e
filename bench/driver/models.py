"""Has the files of the models suite made, under the build directory."""

import sys
from collections.abc import Sequence
from pathlib import Path

from .build import run_quietly
from .suites import Case

BENCH = Path(__file__).resolve().parent.parent


def _python(environment: Path) -> Path:
    """An interpreter that has the packages of models/requirements.txt."""
    python = environment / "bin/python"
    requirements = BENCH / "models/requirements.txt"
    receipt = environment / "requested.txt"
    if not receipt.exists() or receipt.read_text() != requirements.read_text():
        print("installing bench/models/requirements.txt", file=sys.stderr)
        run_quietly(sys.executable, "-m", "venv", environment)
        run_quietly(python, "-m", "pip", "install", "--requirement", requirements)
        receipt.write_text(requirements.read_text())
    return python


def prepare(build_dir: Path, cases: Sequence[Case], peers: bool) -> None:
    shapes: dict[str, set[str]] = {}
    for case in cases:
        if case.suite == "models":
            shape = "text" if case.family == "perplexity" else "{batch}x{length}"
            shapes.setdefault(str(case.fields["model"]), set()).add(shape.format(**case.fields))
    folder = build_dir / "models"
    for model, wanted in shapes.items():
        script = ("env", f"PYTHONPATH={BENCH}", _python(folder / "venv"), "-m", "models.prepare")
        print(f"preparing {model}", file=sys.stderr)
        run_quietly(*script, folder, model, *sorted(wanted), *(["--peers"] if peers else []))
