"""Runs the contestants in turns, each in a process of its own."""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from .analysis import Score
from .build import SetupError, program
from .case import Case
from .contestants import LIMITS, ONEDNN_FPMATH, OURS, Contestant
from .process import Answer, Process
from .results import Limit, Results, Timing

AVX2_CAP = {
    "KDISPATCH_TARGET": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "LIBXSMM_TARGET": "hsw",
    "ATEN_CPU_CAPABILITY": "avx2",
    "CT2_FORCE_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
# So that a library that allocates in each call takes no page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def environment(contestant: Contestant, threads: int, avx2: bool) -> dict[str, str]:
    # The first two can halve OpenBLAS's speed, and the others would pin some peers' threads.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_PROC_BIND", "OMP_PLACES", "KMP_AFFINITY")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    for library in ("OMP", "OPENBLAS", "MKL"):
        env[f"{library}_NUM_THREADS"] = str(threads)
    env |= KEEP_FREED_MEMORY
    env["ORT_DISABLE_TELEMETRY"] = "1"
    env["ONEDNN_DEFAULT_FPMATH_MODE"] = "any" if contestant.name == ONEDNN_FPMATH else "strict"
    if contestant.openmp and threads > 1:
        env["OMP_WAIT_POLICY"] = "active"
    return env | AVX2_CAP if avx2 else env


def by_suite(cases: Sequence[Case]) -> list[list[Case]]:
    suites = dict.fromkeys(case.suite for case in cases)
    return [[case for case in cases if case.suite == suite] for suite in suites]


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
        untimed = [case for case in cases if not case.is_timed]
        timed = by_suite([case for case in cases if case.is_timed])
        passes = list(product(range(1, rounds + 1), thread_counts)) if timed else []
        progress = Progress(len(passes) * (len(timed) + 1) + len(untimed))
        for round_number, threads in passes:
            stage = f"round {round_number}/{rounds}, threads {threads}"
            progress.step(f"{stage}: limits")
            self._measure_limits(threads)
            for suite in timed:
                progress.step(f"{stage}: {suite[0].suite}")
                self._take_turns(suite, contestants, threads)
            if any(case.from_memory for case in cases):
                self._measure_limits(threads)  # again, as bandwidth drifts on a shared machine
        for case in untimed:  # once, each in new processes
            progress.step(case.name)
            self._take_turns([case], contestants, max(thread_counts))
        progress.finish()

    def process(self, contestant: Contestant, family: str, threads: int) -> Process:
        env = environment(contestant, threads, self.results.avx2)
        if family == "memory":  # as a user's malloc would leave it
            env = {name: value for name, value in env.items() if name not in KEEP_FREED_MEMORY}
        return Process(
            program(self.build_dir, contestant, family, self.results.avx2), self.build_dir, env
        )

    def ask(
        self, process: Process, contestant: Contestant, request: Mapping[str, object], threads: int
    ) -> Answer:
        common = {
            "threads": threads,
            "all_threads": self.results.machine.threads,
            "seconds": self.seconds,
        }
        answer = process.ask({**common, **request, **contestant.fields})
        if process.version:
            self.results.versions[contestant.name] = process.version
        return answer

    def _measure_limits(self, threads: int) -> None:
        size = self.results.machine.uncached_bytes
        with closing(self.process(LIMITS, "limits", threads)) as process:
            for kind in ("f32", "f64", "bandwidth"):
                answer = self.ask(process, LIMITS, {"case": kind, "bytes": size}, threads)
                if answer.failure:
                    raise SetupError(
                        f"the machine's limits could not be measured: {answer.failure}"
                    )
                for reply in answer.replies:
                    self.results.raise_limit(threads, kind, Limit(reply["rate"], reply["method"]))

    def _take_turns(
        self, cases: Sequence[Case], contestants: Sequence[Contestant], threads: int
    ) -> None:
        """All take a case before any takes the next, so a quiet spell favours none of them."""
        with ExitStack() as stack:
            processes: dict[tuple[str, str], Process] = {}
            for case, contestant in product(cases, contestants):
                if contestant.takes(case):
                    key = (contestant.name, contestant.programs[case.family])
                    if key not in processes:
                        new = self.process(contestant, case.family, threads)
                        processes[key] = stack.enter_context(closing(new))
                    process = processes[key]
                    request = self._request(case, contestant, threads)
                    answer = self.ask(process, contestant, request, threads)
                    self._record(answer, case, contestant, threads)
                    if case.from_memory:
                        process.close()  # together, their weights might not fit in memory

    def _request(self, case: Case, contestant: Contestant, threads: int) -> dict[str, object]:
        request = case.request | contestant.fields_for(case)
        request["seconds"] = max(self.seconds, case.least_seconds)
        earlier = self.results.timings_of(threads, case.name).get(contestant.name, Timing())
        if "once" in case.fields and (fastest := Score.of(earlier)):
            request["method"] = fastest.method  # too slow to try them all in every round
        return request

    def _record(self, answer: Answer, case: Case, contestant: Contestant, threads: int) -> None:
        def timing() -> Timing:
            return self.results.timings_of(threads, case.name).setdefault(contestant.name, Timing())

        for reply in answer.replies:
            if "failure" in reply:
                timing().failures[reply["method"]] = reply["failure"]
            elif "error" in reply:
                timing().errors[reply["method"]] = reply["error"]
            elif "perplexity" in reply:
                found = self.results.perplexities.setdefault(case.name, {})
                found[contestant.name] = reply["perplexity"]
            elif "divergence" in reply:
                found = self.results.divergences.setdefault(case.name, {})
                found[contestant.name] = reply["divergence"]
            elif "memory" in reply:
                self.results.memory[case.name] = reply["memory"]
            elif "weight_bytes" in reply and contestant.name == OURS:  # it holds for the peers too
                weight_bytes = int(reply["weight_bytes"])
                self.results.cases[case.name] = replace(case, weight_bytes=weight_bytes)
            elif "weight_bytes" in reply:
                timing().weight_bytes = int(reply["weight_bytes"])
            else:
                timing().seconds.setdefault(reply["method"], []).append(reply["seconds"])
        if answer.crash:
            timing().failures["process"] = answer.crash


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
