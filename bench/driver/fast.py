"""The report's tables for Precision::Fast: against the peers in plain f32, and against Full."""

from collections.abc import Callable, Mapping, Sequence

from .analysis import Row, Summary, rows_by_suite, with_groups
from .case import Case
from .contestants import FAST, ONEDNN_FPMATH, OURS
from .results import Results
from .tables import ABSENT, Table

RowsBySuite = dict[str, list[Row]]


def _has_many_rows(case: Case) -> bool:
    return case.suite in ("prefill", "large")


# The kinds of work that Fast is meant to speed up. Each picks its cases, from one suite or several.
GOALS: Mapping[str, Callable[[Case], bool]] = {
    "packed prefill and cubes": lambda case: _has_many_rows(case) and bool(case.fields["packed"]),
    "raw prefill and cubes, from 128 rows": lambda case: (
        _has_many_rows(case) and not case.fields["packed"] and int(case.fields["m"]) >= 128
    ),
    "packed decode and bandwidth": lambda case: (
        case.suite in ("decode", "bandwidth") and bool(case.fields["packed"])
    ),
    "attention prefill": lambda case: case.suite == "attention-prefill",
    "conv without depthwise": lambda case: (
        case.suite == "conv" and case.fields["groups"] != case.fields["inputs"]
    ),
    "transposed": lambda case: case.suite == "transposed",
    "MiniLM 1x128, ResNet-18, Whisper small": lambda case: (
        case.label in ("minilm-1x128", "resnet18-1x224x224", "whisper-small-f32")
    ),
    "every case": lambda _: True,
}


def _rows_by_goal(suites: RowsBySuite) -> RowsBySuite:
    rows = [row for members in suites.values() for row in members]
    return {goal: [row for row in rows if picks(row.case)] for goal, picks in GOALS.items()}


def _cells(rows: Sequence[Row]) -> list[str]:
    cells = [str(len(rows))]
    for theirs in (None, OURS):
        if summary := Summary.of(rows, theirs, ours=FAST):
            cells += [f"{summary.mean:.2f}", f"{summary.minimum:.2f}", summary.worst_case]
        else:
            cells += [ABSENT] * 3
    fpmath = Summary.of(rows, ONEDNN_FPMATH, ours=FAST)
    return [*cells, f"{fpmath.mean:.2f}" if fpmath else ABSENT]


def _table(results: Results, title: str, group: Callable[[RowsBySuite], RowsBySuite]) -> Table:
    """Each figure is the other's time over Fast's. The means are geometric."""
    against = ["mean over f32 peers", "minimum", "at", "mean over Full", "minimum", "at"]
    table = [[title, "threads", "cases", *against, f"mean over {ONEDNN_FPMATH}"]]
    for threads in sorted(results.timings):
        for name, rows in group(rows_by_suite(results, threads)).items():
            if timed := [row for row in rows if FAST in row.scores]:
                table.append([name, str(threads), *_cells(timed)])
    return table


def fast_suites_table(results: Results) -> Table:
    return _table(results, "Precision::Fast, by suite", with_groups)


def fast_goals_table(results: Results) -> Table:
    return _table(results, "Precision::Fast, by kind of work", _rows_by_goal)
