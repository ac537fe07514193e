"""Has models and blocks of weights prepared, under the build directory."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .build import python_with, run_quietly
from .case import Case

BENCH = Path(__file__).resolve().parent.parent
REQUIREMENTS = (BENCH / "models/requirements.txt", BENCH.parent / "examples/requirements.txt")


def _file_stem(case: Case) -> str:
    if "divergence" in case.fields:
        return f"logits-{case.fields['length']}"
    stems = {"perplexity": "text", "gguf": "{weights}"}
    return stems.get(case.family, "{batch}x{length}").format(**case.fields)


def _with_bytes_read(folder: Path, case: Case) -> Case:
    if case.family != "decoder" or not case.from_memory:
        return case
    read = json.loads((folder / str(case.fields["model"]) / "bytes.json").read_text())
    cache = read["cached_token"] * int(case.fields["length"])
    return replace(case, weight_bytes=read["weights"] + cache)


def prepare(build_dir: Path, cases: Sequence[Case], peers: bool) -> list[Case]:
    """Returns the cases, with the sizes that only the files can tell."""
    stems: dict[str, set[str]] = {}
    for case in cases:
        if "model" in case.fields:
            stems.setdefault(str(case.fields["model"]), set()).add(_file_stem(case))
    folder = build_dir / "models"
    for model, wanted in stems.items():
        python = (
            "env",
            f"PYTHONPATH={BENCH}:{BENCH.parent}",
            python_with(folder / "venv", *REQUIREMENTS),
        )
        print(f"preparing {model}", file=sys.stderr)
        options = ["--peers"] if peers else []
        run_quietly(*python, "-m", "models.prepare", folder, model, *sorted(wanted), *options)
    return [_with_bytes_read(folder, case) for case in cases]
