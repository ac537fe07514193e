"""Runs a program that measures kdispatch against itself, and saves its report."""

import re
import subprocess
from pathlib import Path

from . import balance, build
from .contestants import Contestant
from .machine import Machine
from .results import save_report
from .runner import environment

NAMES = ("knobs", "pairs", "serving", "threads", balance.NAME)
OPTIONS = ("filter", "avx2", "output", "build_dir")  # the arguments that apply to them


def _measure(name: str, build_dir: Path, pattern: re.Pattern[str], avx2: bool) -> str:
    """Prints the sections whose names match, each as soon as it is measured."""
    contestant = Contestant(name, {name: name})
    build.build(build_dir, [(contestant, name)], avx2)
    program = build.program(build_dir, contestant, name, avx2)
    machine = Machine.detect()
    env = environment(contestant, machine.threads, avx2)

    def ask(*words: str) -> str:
        command = [str(program), *words]
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode != 0:
            raise build.SetupError(f"{' '.join(command)} ended with status {done.returncode}")
        return done.stdout

    setting, *sections = ask().splitlines()
    chosen = [section for section in sections if pattern.search(section)]
    if not chosen:
        raise ValueError(f"none of {', '.join(sections)} matches {pattern.pattern}")
    parts = [f"# {name.capitalize()}\n\n{machine.cpu}; {setting}\n"]
    print(parts[0], end="", flush=True)
    for section in chosen:
        parts.append(ask(section))
        print(parts[-1], end="", flush=True)
    return "".join(parts)


def run(
    name: str, build_dir: Path, pattern: re.Pattern[str], avx2: bool, stem: Path | None
) -> None:
    if name == balance.NAME:
        report = balance.report(build_dir, pattern, avx2)
        print(report, end="")
    else:
        report = _measure(name, build_dir, pattern, avx2)
    stem = stem or build_dir / "bench" / (f"{name}-avx2" if avx2 else name)
    save_report(stem, "md", report)
    print(f"\nwrote {stem}.md")
