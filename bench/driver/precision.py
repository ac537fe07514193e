"""The report's table for low precision: against the peers, and against our own f32."""

from collections.abc import Sequence
from statistics import geometric_mean

from .analysis import Row, Summary, rows_by_suite
from .contestants import OURS
from .results import Results
from .tables import ABSENT, Table, number


def _speed_cells(rows: Sequence[Row]) -> list[str]:
    peers = Summary.of(rows)
    gains = [(gain, row.case.label) for row in rows if (gain := row.gain_over_f32)]
    one_row = [
        gain for row in rows if row.case.fields.get("m") == 1 and (gain := row.gain_over_f32)
    ]
    shares = [share for row in rows if row.case.from_memory and (share := row.share_of_limit(OURS))]
    return [
        *([f"{peers.mean:.2f}", f"{peers.minimum:.2f}"] if peers else [ABSENT] * 2),
        f"{geometric_mean(gain for gain, _ in gains):.2f}" if gains else ABSENT,
        *([f"{min(gains)[0]:.2f}", min(gains)[1]] if gains else [ABSENT] * 2),
        number(min(one_row, default=None), ".2f"),
        number(min(shares, default=None), ".0%"),
    ]


def speed_table(results: Results) -> Table:
    """A line for each kind of case. The means are geometric."""
    header = ["low precision", "threads", "mean ratio", "minimum", "mean over f32", "minimum", "at"]
    table = [[*header, "minimum at one row", "minimum of bandwidth"]]
    for threads in sorted(results.timings):
        for rows in rows_by_suite(results, threads).values():
            for kind in sorted({row.case.kind for row in rows} - {""}):
                members = [row for row in rows if row.case.kind == kind]
                table.append([kind, str(threads), *_speed_cells(members)])
    return table
