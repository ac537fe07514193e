"""Everything that a run measured, as it is kept in JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .case import Case
from .machine import Machine


@dataclass
class Timing:
    """One contestant on one case. A method is one of its library's ways to compute the case."""

    seconds: dict[str, list[float]] = field(default_factory=dict)  # for each method, each round
    failures: dict[str, str] = field(default_factory=dict)  # for each method
    errors: dict[str, float] = field(default_factory=dict)  # for each method, as a relative RMS
    weight_bytes: int = 0  # if it stores the weights in another size than the case gives


@dataclass
class Limit:
    rate: float  # flops or bytes a second
    method: str


@dataclass
class Results:
    machine: Machine
    avx2: bool
    runs: list[str]  # when each of the merged runs started
    versions: dict[str, str] = field(default_factory=dict)
    cases: dict[str, Case] = field(default_factory=dict)
    limits: dict[int, dict[str, Limit]] = field(default_factory=dict)  # threads, kind
    # threads, case, contestant
    timings: dict[int, dict[str, dict[str, Timing]]] = field(default_factory=dict)
    perplexities: dict[str, dict[str, float]] = field(default_factory=dict)  # case, contestant
    divergences: dict[str, dict[str, float]] = field(default_factory=dict)  # the same
    memory: dict[str, float] = field(default_factory=dict)  # case: our peak over the file's size

    def timings_of(self, threads: int, case: str) -> dict[str, Timing]:
        return self.timings.setdefault(threads, {}).setdefault(case, {})

    def raise_limit(self, threads: int, kind: str, limit: Limit) -> None:
        known = self.limits.setdefault(threads, {})
        if kind not in known or limit.rate > known[kind].rate:
            known[kind] = limit

    def merge(self, later: "Results") -> None:
        """Where both timed a contestant on a case, the later run stands."""
        if (later.machine, later.avx2) != (self.machine, self.avx2):
            raise ValueError("results of different machines or instruction sets can't be merged")
        self.runs += [run for run in later.runs if run not in self.runs]
        self.versions |= later.versions
        self.cases |= later.cases
        self.memory |= later.memory
        for case, found in later.perplexities.items():
            self.perplexities.setdefault(case, {}).update(found)
        for case, found in later.divergences.items():
            self.divergences.setdefault(case, {}).update(found)
        for threads, limits in later.limits.items():
            for kind, limit in limits.items():
                self.raise_limit(threads, kind, limit)
        for threads, cases in later.timings.items():
            for case, timings in cases.items():
                self.timings_of(threads, case).update(timings)

    def keep(self, cases: set[str], thread_counts: set[int]) -> None:
        self.cases = {name: case for name, case in self.cases.items() if name in cases}
        self.perplexities = {name: by for name, by in self.perplexities.items() if name in cases}
        self.divergences = {name: by for name, by in self.divergences.items() if name in cases}
        self.memory = {name: peak for name, peak in self.memory.items() if name in cases}
        self.timings = {
            threads: {name: timings for name, timings in by_case.items() if name in cases}
            for threads, by_case in self.timings.items()
            if threads in thread_counts
        }

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            data = json.loads(path.read_text())
            results = Results(Machine(**data["machine"]), data["avx2"], data["runs"])
            results.versions = data["versions"]
            results.perplexities = data.get("perplexities", {})
            results.divergences = data.get("divergences", {})
            results.memory = data.get("memory", {})
            results.cases = {name: Case(**case) for name, case in data["cases"].items()}
            for threads, limits in data["limits"].items():
                results.limits[int(threads)] = {k: Limit(**limit) for k, limit in limits.items()}
            for threads, cases in data["timings"].items():
                for case, timings in cases.items():
                    for contestant, timing in timings.items():
                        results.timings_of(int(threads), case)[contestant] = Timing(**timing)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} does not hold benchmark results ({error!r})") from error
        return results


def save_report(stem: Path, extension: str, content: str) -> None:
    """Replaces the file in one step, so that it is never half written."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(f"{stem}.{extension}.part")
    draft.write_text(content, encoding="utf-8")
    draft.replace(f"{stem}.{extension}")
