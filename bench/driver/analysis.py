"""From raw timings to ratios, shares of the limits, and dips."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from .case import Case
from .contestants import BY_NAME, NO_WINOGRAD, OURS, RIVALS
from .results import Limit, Results, Timing
from .suites import GROUPS, SUITES, suits_winograd


@dataclass(frozen=True)
class Score:
    """A contestant's fastest method in its fastest round, and how much longer the slowest took."""

    seconds: float
    spread: float
    method: str
    error: float | None  # of that method
    weight_bytes: int  # as in Timing

    @staticmethod
    def of(timing: Timing) -> "Score | None":
        scores = [
            Score(
                min(rounds),
                max(rounds) / min(rounds) - 1,
                method,
                timing.errors.get(method),
                timing.weight_bytes,
            )
            for method, rounds in timing.seconds.items()
            if method not in timing.failures
        ]
        return min(scores, key=lambda score: score.seconds, default=None)


@dataclass(frozen=True)
class Row:
    """One case at one thread count."""

    case: Case
    scores: dict[str, Score]
    limits: dict[str, Limit]
    f32: Score | None  # ours, on the case's baseline

    @property
    def gain_over_f32(self) -> float | None:
        if self.f32 is None or OURS not in self.scores:
            return None
        return self.f32.seconds / self.scores[OURS].seconds

    @property
    def best_peer(self) -> str | None:
        present = [name for name in RIVALS if name in self.scores]
        return min(present, key=lambda name: self.scores[name].seconds, default=None)

    def ratio(self, theirs: str | None = None, ours: str = OURS) -> float | None:
        """Their time over ours; by default, the fastest peer's."""
        theirs = theirs or self.best_peer
        if theirs is None or theirs not in self.scores or ours not in self.scores:
            return None
        return self.scores[theirs].seconds / self.scores[ours].seconds

    def gflops(self, contestant: str) -> float:
        return self.case.flops / self.scores[contestant].seconds / 1e9

    def share_of_limit(self, contestant: str) -> float | None:
        """Of the bandwidth if the case's weights come from memory, else of the peak."""
        case, score = self.case, self.scores.get(contestant)
        if score is None:
            return None
        if not case.from_memory and (case.baseline or BY_NAME[contestant].rounds):
            return None  # the peak is not measured for low precision
        kind = "bandwidth" if case.from_memory else str(case.fields.get("type", "f32"))
        work = (score.weight_bytes or case.weight_bytes) if case.from_memory else case.flops
        return work / score.seconds / self.limits[kind].rate if work else None


def rows_by_suite(results: Results, threads: int) -> dict[str, list[Row]]:
    suites: dict[str, list[Row]] = {suite: [] for suite in SUITES}
    for name, case in results.cases.items():
        timings = results.timings[threads].get(name, {})
        scores = {who: score for who, timing in timings.items() if (score := Score.of(timing))}
        if scores:
            baseline = results.timings[threads].get(f"{case.suite}/{case.baseline}", {})
            f32 = Score.of(baseline.get(OURS, Timing()))
            suites.setdefault(case.suite, []).append(
                Row(case, scores, results.limits[threads], f32)
            )
    return {suite: rows for suite, rows in suites.items() if rows}


def with_groups(suites: dict[str, list[Row]]) -> dict[str, list[Row]]:
    """Adds an entry for each group whose suites all ran."""
    return suites | {
        f"all {group}": [row for suite in members for row in suites[suite]]
        for group, members in GROUPS.items()
        if all(suite in suites for suite in members)
    }


@dataclass(frozen=True)
class Summary:
    mean: float  # geometric
    minimum: float
    worst_case: str

    @staticmethod
    def of(rows: Iterable[Row], theirs: str | None = None, ours: str = OURS) -> "Summary | None":
        ratios = [(ratio, row.case.label) for row in rows if (ratio := row.ratio(theirs, ours))]
        if not ratios:
            return None
        return Summary(geometric_mean(ratio for ratio, _ in ratios), *min(ratios))


def without_winograd(rows: Sequence[Row]) -> list[Row]:
    """The rows with NO_WINOGRAD's scores as ours where they can differ; none if one is missing."""
    sources = [(row, NO_WINOGRAD if suits_winograd(row.case) else OURS) for row in rows]
    if any(name not in row.scores for row, name in sources):
        return []
    return [replace(row, scores=row.scores | {OURS: row.scores[name]}) for row, name in sources]


def worst_dips(rows: Sequence[Row]) -> dict[str, tuple[float, str]]:
    """In a sweep over m, the largest losses of GFLOP/s and where they are.

    A narrow dip shows against the mean of both neighbours, and a step against the one before.
    """
    by_place = {(row.case.fields["packed"], int(row.case.fields["m"])): row for row in rows}
    worst: dict[str, tuple[float, str]] = {}
    for against, steps in (("both neighbours", (-1, 1)), ("the m before", (-1,))):
        for (packed, m), row in by_place.items():
            if all((packed, m + step) in by_place for step in steps):
                around = sum(by_place[packed, m + step].gflops(OURS) for step in steps) / len(steps)
                dip = (1 - row.gflops(OURS) / around, row.case.label)
                worst[against] = max(dip, worst.get(against, dip))
    return worst
