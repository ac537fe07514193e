"""The report's table of each contestant's error against double precision."""

from collections import defaultdict

from .analysis import rows_by_suite
from .contestants import BY_NAME
from .results import Results
from .tables import Table, number


def error_table(results: Results) -> Table:
    """The largest over the cases and thread counts. Each kind of low precision has its own line."""
    largest: dict[str, dict[str, float]] = defaultdict(dict)  # line, contestant
    for threads in results.timings:
        for suite, rows in rows_by_suite(results, threads).items():
            for row in rows:
                line = row.case.kind or suite
                if row.case.fields.get("type") == "f64":
                    line += " f64"
                for name, score in row.scores.items():
                    if score.error is not None:
                        largest[line][name] = max(score.error, largest[line].get(name, 0))
    names = [name for name in BY_NAME if any(name in by for by in largest.values())]
    return [
        ["largest relative RMS error", *names],
        *([line, *(number(by.get(name), ".1e") for name in names)] for line, by in largest.items()),
    ]
