"""Simulates many threads from measured task times: see ours/simulation.hpp."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from statistics import mean

from . import build, suites
from .case import Case
from .contestants import BY_NAME, OURS
from .machine import Machine
from .results import Results
from .runner import Runner
from .tables import as_markdown

NAME = "balance"
SUITES = (
    "decode",
    "prefill",
    "large",
    "odd",
    "rows",
    "attention-prefill",
    "attention-decode",
    "conv",
)
THREADS = (8, 32, 96)
LEAST_SECONDS = 100e-6  # for each thread
GOAL = 0.9
LEGEND = (
    "A simulation: the time of perfectly even shares over the simulated time, as mean / least, for "
    f"calls of {LEAST_SECONDS * 1e6:.0f} us a thread or more. The work is the time of all the "
    "tasks on one core, over that of the uncut call."
)


def _figures(runner: Runner, cases: Sequence[Case], threads: int) -> dict[str, dict[str, float]]:
    ours = BY_NAME[OURS]
    figures: dict[str, dict[str, float]] = defaultdict(dict)
    with closing(runner.process(ours, cases[0].family, 1)) as process:
        for case in cases:
            answer = runner.ask(process, ours, {**case.request, "simulated": threads}, 1)
            if answer.failure:
                raise build.SetupError(f"{case.name} could not be simulated: {answer.failure}")
            for reply in answer.replies:
                figures[case.name] |= reply
    return figures


def report(build_dir: Path, pattern: re.Pattern[str], avx2: bool) -> str:
    machine = Machine.detect()
    runner = Runner(build_dir.resolve(), 0.03, Results(machine, avx2, runs=[]))
    table = [["suite", "threads", "calls", "all at full speed", "a third at half speed", "work"]]
    under = []
    for suite in SUITES:
        cases = [case for case in suites.select([suite], pattern, 0) if not case.baseline]
        if not cases:
            continue
        build.build(build_dir, [(BY_NAME[OURS], cases[0].family)], avx2)
        uncut = _figures(runner, cases, 1)
        for threads in THREADS:
            cases = [c for c in cases if uncut[c.name]["seconds"] >= LEAST_SECONDS * threads]
            if not cases:
                break
            figures = _figures(runner, cases, threads)
            row = [suite, str(threads), str(len(cases))]
            for kind in ("even", "uneven"):
                found = [figures[case.name][kind] for case in cases]
                row.append(f"{mean(found):.0%} / {min(found):.0%}")
            work = mean(figures[c.name]["seconds"] / uncut[c.name]["seconds"] for c in cases)
            table.append([*row, f"{work:.2f}"])
            under += [
                f"- {case.name} on {threads}: {by['even']:.0%}, {by['uneven']:.0%}"
                for case in cases
                if min((by := figures[case.name])["even"], by["uneven"]) < GOAL
            ]
    parts = [f"# Balance\n\n{machine.cpu}. {LEGEND}", as_markdown(table)]
    return "\n\n".join([*parts, f"Under {GOAL:.0%}: {len(under)}", "\n".join(under)]) + "\n"
