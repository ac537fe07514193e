"""The full table as text, and a short summary as Markdown."""

from collections.abc import Iterator, Sequence

from .analysis import Row, Summary, rows_by_suite, with_groups, without_winograd, worst_dips
from .contestants import (
    BY_NAME,
    FAST,
    IK_LLAMA,
    LIBXSMM,
    LLAMA,
    ONNX_RUNTIME,
    OURS,
    REPRODUCIBLE,
    STATIC,
    WHISPER_CPP,
)
from .decoders import divergence_table, memory_table, perplexity_table, tokens_table
from .errors import error_table
from .fast import fast_goals_table, fast_suites_table
from .precision import speed_table
from .results import Results
from .suites import suits_winograd
from .tables import ABSENT, Table, as_markdown, as_text, number

LEGEND = (
    "Times are of the fastest round, followed by how much longer the slowest took.\n"
    "ratio: the fastest peer's time over kdispatch's.\n"
    "fast: kdispatch with Precision::Fast, which rounds its operands.\n"
    "onednn-fpmath: oneDNN with fpmath_mode any, which may round them. It is in no ratio.\n"
    "Fast ratio, Fast gain: the fastest peer's time, and kdispatch's, over fast's.\n"
    "over f32: kdispatch's time in f32, on the same shape and layout, over its time here.\n"
    "limit: share of the multiply-add peak, or with weights in memory of the read bandwidth."
)
SPECIAL_TABLES = (
    fast_suites_table,
    fast_goals_table,
    error_table,
    speed_table,
    tokens_table,
    perplexity_table,
    divergence_table,
    memory_table,
)


def thread_count(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def _duration(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def _case_cells(row: Row) -> Iterator[str]:
    yield row.case.label
    for name in BY_NAME:
        score = row.scores.get(name)
        yield f"{_duration(score.seconds)} {score.spread:+4.0%}" if score else ABSENT
    yield number(row.ratio(), ".2f")
    yield number(row.ratio(ours=FAST), ".2f")
    yield number(row.ratio(theirs=OURS, ours=FAST), ".2f")
    yield number(row.scores[FAST].error if FAST in row.scores else None, ".1e")
    yield number(row.share_of_limit(FAST), ".0%")
    yield number(row.gain_over_f32, ".2f")
    for name in (OURS, row.best_peer or ""):
        yield f"{row.gflops(name):.1f}" if name in row.scores and row.case.flops else ABSENT
        yield number(row.share_of_limit(name), ".0%")
    yield f"{row.best_peer} {row.scores[row.best_peer].method}" if row.best_peer else ABSENT


def _case_table(title: str, rows: Sequence[Row]) -> Table:
    header = [
        title,
        *BY_NAME,
        "ratio",
        "Fast ratio",
        "Fast gain",
        "Fast error",
        "Fast limit",
        "over f32",
        "GFLOP/s",
        "limit",
        "peer GFLOP/s",
        "peer limit",
    ]
    return [[*header, "fastest peer"], *(list(_case_cells(row)) for row in rows)]


def _summary_table(results: Results) -> Table:
    table = [["suite", "threads", "geometric mean", "minimum", "at", "cost of reproducible"]]
    for threads in sorted(results.timings):
        for suite, rows in with_groups(rows_by_suite(results, threads)).items():
            ratios, cost = Summary.of(rows), Summary.of(rows, theirs=REPRODUCIBLE)
            cells = [ABSENT] * 4
            if ratios:
                cells[:3] = f"{ratios.mean:.2f}", f"{ratios.minimum:.2f}", ratios.worst_case
            if cost:
                cells[3] = f"{cost.mean - 1:+.0%}"
            if ratios or cost:
                table.append([suite, str(threads), *cells])
    return table


def _limits_table(results: Results) -> Table:
    table = [["threads", "f32 peak, GFLOP/s", "f64 peak, GFLOP/s", "read, GB/s", "best read"]]
    for threads, limits in sorted(results.limits.items()):
        rates = (f"{limits[kind].rate / 1e9:.1f}" for kind in ("f32", "f64", "bandwidth"))
        table.append([str(threads), *rates, limits["bandwidth"].method])
    return table


def _findings(results: Results) -> Iterator[str]:
    for threads in sorted(results.timings):
        suites = rows_by_suite(results, threads)
        if static := Summary.of(suites.get("tiny", []), theirs=LIBXSMM, ours=STATIC):
            yield (
                f"libxsmm's time over that of static extents, {thread_count(threads)}: geometric "
                f"mean {static.mean:.2f}, minimum {static.minimum:.2f} at {static.worst_case}"
            )
        conv = suites.get("conv", [])
        if (default := Summary.of(conv)) and (direct := Summary.of(without_winograd(conv))):
            yield (
                f"conv, {thread_count(threads)}: geometric mean {default.mean:.2f}; with Winograd "
                f"off {direct.mean:.2f}, minimum {direct.minimum:.2f} at {direct.worst_case}"
            )
        for against, (dip, label) in worst_dips(suites.get("sweep", [])).items():
            yield f"Worst dip against {against}, {thread_count(threads)}: {dip:.0%} at {label}"
        for row in (row for rows in suites.values() for row in rows):
            for name in row.scores:
                # Winograd makes fewer multiplications than are counted.
                winograd = name == OURS and suits_winograd(row.case)
                if (share := row.share_of_limit(name) or 0) > 1 and not winograd:
                    yield (
                        f"WARNING: {name} reached {share:.1%} of the limit on {row.case.name}, "
                        f"{thread_count(threads)}, so the limit was measured too low"
                    )
    for name in (ONNX_RUNTIME, LLAMA, IK_LLAMA, WHISPER_CPP):
        if results.avx2 and name in results.versions:
            yield f"{name} has no switch for its instruction set, and was not capped"
    if len(results.runs) > 1:
        yield f"Merged from {len(results.runs)} runs, so ratios may compare different runs"
    yield from failures(results)


def failures(results: Results) -> list[str]:
    return [
        f"FAILED: {name} ({method}) on {case}, {thread_count(threads)}: {reason}"
        for threads, cases in results.timings.items()
        for case, timings in cases.items()
        for name, timing in timings.items()
        for method, reason in timing.failures.items()
    ]


def title(results: Results) -> str:
    return results.machine.cpu + (", capped to AVX2" if results.avx2 else "")


def _versions(results: Results) -> list[str]:
    return [f"{name}: {version}" for name, version in results.versions.items()]


def text(results: Results) -> str:
    parts = ["\n".join([title(results), *_versions(results)]), LEGEND]
    for threads in sorted(results.timings):
        for suite, rows in rows_by_suite(results, threads).items():
            parts.append(as_text(_case_table(f"{suite}, {thread_count(threads)}", rows)))
    parts += [as_text(_limits_table(results)), as_text(_summary_table(results))]
    parts += [as_text(table(results)) for table in SPECIAL_TABLES]
    parts.append("\n".join(_findings(results)))
    return "\n\n".join(filter(None, parts)) + "\n"


def markdown(results: Results) -> str:
    parts = [
        f"The fastest peer's time over kdispatch's, on {title(results)}. Above 1, kdispatch wins.",
        as_markdown(_summary_table(results)),
        *(as_markdown(table(results)) for table in SPECIAL_TABLES),
        as_markdown(_limits_table(results)),
        "\n".join(f"- {line}" for line in [*_findings(results), *_versions(results)]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
