"""Runs the contestants in turns, each in a process of its own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from .build import SetupError, program
from .contestants import LIMITS, ONEDNN, Contestant
from .results import Limit, Results, Timing
from .suites import Case

AVX2_CAP = {
    "KDISPATCH_TARGET": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "LIBXSMM_TARGET": "hsw",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def environment(contestant: Contestant, threads: int, avx2: bool) -> dict[str, str]:
    # The first two can halve OpenBLAS's speed, and the others would pin some peers' threads.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_PROC_BIND", "OMP_PLACES", "KMP_AFFINITY")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    for library in ("OMP", "OPENBLAS", "MKL"):
        env[f"{library}_NUM_THREADS"] = str(threads)
    # malloc keeps what is freed, so a library that allocates in each call takes no page faults.
    env |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
    env["ORT_DISABLE_TELEMETRY"] = "1"
    if contestant.name == ONEDNN and "amx_tile" in Path("/proc/cpuinfo").read_text():
        env["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE_FP16"  # all but AMX, which kdispatch lacks
    if contestant.openmp and threads > 1:
        env["OMP_WAIT_POLICY"] = "active"
    return env | AVX2_CAP if avx2 else env


def turns_of(
    cases: Sequence[Case], contestants: Sequence[Contestant]
) -> list[tuple[Contestant, list[Case]]]:
    return [
        (contestant, taken)
        for suite in dict.fromkeys(case.suite for case in cases)
        for contestant in contestants
        if (taken := [case for case in cases if case.suite == suite and contestant.takes(case)])
    ]


@dataclass
class Runner:
    build_dir: Path
    seconds: float  # for each case, in each round
    results: Results

    def run(
        self,
        cases: Sequence[Case],
        contestants: Sequence[Contestant],
        thread_counts: Sequence[int],
        rounds: int,
    ) -> None:
        self.results.cases |= {case.name: case for case in cases}
        scored = [case for case in cases if case.family == "perplexity"]
        turns = turns_of([case for case in cases if case not in scored], contestants)
        scoring_turns = turns_of(scored, contestants)  # once, as they are not timed
        passes = list(product(range(1, rounds + 1), thread_counts)) if turns else []
        progress = Progress(len(passes) * (len(turns) + 1) + len(scoring_turns))
        for round_number, threads in passes:
            stage = f"round {round_number}/{rounds}, threads {threads}"
            progress.step(f"{stage}: limits")
            self._measure_limits(threads)
            for contestant, taken in turns:
                progress.step(f"{stage}: {taken[0].suite}, {contestant.name}")
                self._take_turn(contestant, taken, threads)
            if any(case.from_memory for case in cases):
                self._measure_limits(threads)  # again, as bandwidth drifts on a shared machine
        for contestant, taken in scoring_turns:
            progress.step(f"perplexity, {contestant.name}")
            self._take_turn(contestant, taken, max(thread_counts))
        progress.finish()

    def _measure_limits(self, threads: int) -> None:
        size = self.results.machine.uncached_bytes
        requests = [{"case": kind, "bytes": size} for kind in ("f32", "f64", "bandwidth")]
        replies, crash = self.ask(LIMITS, "limits", requests, threads)
        for reply in replies:
            if "rate" in reply:
                limit = Limit(reply["rate"], reply["method"])
                self.results.raise_limit(threads, reply["case"], limit)
            crash = reply.get("failure", crash)
        if crash:
            raise SetupError(f"the machine's limits could not be measured: {crash}")

    def _take_turn(self, contestant: Contestant, cases: Sequence[Case], threads: int) -> None:
        def timing(case: str) -> Timing:
            return self.results.timings_of(threads, case).setdefault(contestant.name, Timing())

        requests = [{"case": case.name, "family": case.family, **case.fields} for case in cases]
        replies, crash = self.ask(contestant, cases[0].family, requests, threads)
        for reply in replies:
            if "failure" in reply:
                timing(reply["case"]).failures[reply["method"]] = reply["failure"]
            elif "perplexity" in reply:
                found = self.results.perplexities.setdefault(reply["case"], {})
                found[contestant.name] = reply["perplexity"]
            elif "weight_bytes" in reply:
                case = self.results.cases[reply["case"]]
                self.results.cases[case.name] = replace(
                    case, weight_bytes=int(reply["weight_bytes"])
                )
            else:
                rounds = timing(reply["case"]).seconds.setdefault(reply["method"], [])
                rounds.append(reply["seconds"])
        if crash:
            answered = {reply["case"] for reply in replies}
            for case in [case for case in cases if case.name not in answered] or cases[-1:]:
                timing(case.name).failures["process"] = crash

    def ask(
        self,
        contestant: Contestant,
        family: str,
        requests: Sequence[Mapping[str, object]],
        threads: int,
    ) -> tuple[list[dict[str, Any]], str]:
        """The program's replies (see harness/case.hpp), and what ended it if it crashed."""
        common = {
            "threads": threads,
            "all_threads": self.results.machine.threads,
            "seconds": self.seconds,
            **contestant.fields,
        }
        lines = (
            " ".join(f"{key}={value}" for key, value in {**request, **common}.items())
            for request in requests
        )
        done = subprocess.run(
            [program(self.build_dir, contestant, family, self.results.avx2)],
            input="\n".join(lines),
            cwd=self.build_dir,
            env=environment(contestant, threads, self.results.avx2),
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        # Libraries print to standard output too.
        replies = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"')]
        if replies:
            self.results.versions[contestant.name] = replies.pop(0)["version"]
        return replies, f"ended with status {done.returncode}" if done.returncode else ""


class Progress:
    """One line that is rewritten on a terminal, and a line for each step in a log."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.done = 0
        self.start = time.monotonic()

    def step(self, text: str) -> None:
        self.done += 1
        line = f"[{self.done}/{self.steps}, {time.monotonic() - self.start:.0f} s] {text}"
        if sys.stderr.isatty():
            print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr)

    def finish(self) -> None:
        clear = "\r\033[K" if sys.stderr.isatty() else ""
        print(f"{clear}measured in {time.monotonic() - self.start:.0f} s", file=sys.stderr)
