"""The report's tables for language models: speed, perplexity and memory."""

from .analysis import Row, rows_by_suite
from .contestants import BY_NAME, FAST, IK_LLAMA, LLAMA, OURS
from .results import Results
from .tables import ABSENT, Table, number


def _speed(row: Row, contestant: str) -> str:
    if contestant not in row.scores:
        return ABSENT
    batch, length, cached = (int(row.case.fields[key]) for key in ("batch", "length", "cached"))
    tokens = batch * (length - cached)
    speed = f"{tokens / row.scores[contestant].seconds:.1f}"
    share = row.share_of_limit(contestant)
    return f"{speed} ({share:.0%} of bandwidth)" if share else speed


def _ran_a_decoder(results: Results, contestant: str) -> bool:
    return any(
        contestant in timings and results.cases[name].family == "decoder"
        for cases in results.timings.values()
        for name, timings in cases.items()
    )


def tokens_table(results: Results) -> Table:
    names = [
        name
        for name in (OURS, FAST, LLAMA, IK_LLAMA)
        if name in (OURS, LLAMA) or _ran_a_decoder(results, name)
    ]
    table = [["tokens a second", "threads", *names, "ratio"]]
    for threads in sorted(results.timings):
        for rows in rows_by_suite(results, threads).values():
            for row in (row for row in rows if row.case.family == "decoder"):
                speeds = (_speed(row, name) for name in names)
                table.append([row.case.label, str(threads), *speeds, number(row.ratio(), ".2f")])
    return table


def perplexity_table(results: Results) -> Table:
    """Each with its rise over the same contestant's f32. Fast's rise is over Full."""
    names = [name for name in BY_NAME if any(name in by for by in results.perplexities.values())]
    table = [["perplexity", *names, f"over {LLAMA}"]]
    for case_name, found in results.perplexities.items():
        case = results.cases[case_name]
        f32 = results.perplexities.get(f"{case.suite}/{case.baseline}", {})
        cells = {name: f"{value:.3f}" for name, value in found.items()}
        for name in found.keys() & f32.keys():
            cells[name] += f" {found[name] / f32[name] - 1:+.2%}"
        if found.keys() >= {OURS, FAST}:
            cells[FAST] += f" {found[FAST] / found[OURS] - 1:+.3%}"
        gap = f"{found[OURS] / found[LLAMA] - 1:+.2%}" if found.keys() >= {OURS, LLAMA} else ABSENT
        label = case.label.replace("perplexity", "").replace("--", "-").strip("-")
        table.append([label, *(cells.get(name, ABSENT) for name in names), gap])
    return table


def divergence_table(results: Results) -> Table:
    names = [name for name in BY_NAME if any(name in by for by in results.divergences.values())]
    table = [["KL divergence from the unrounded model", *names]]
    for case_name, found in results.divergences.items():
        cells = (number(found.get(name), ".4f") for name in names)
        table.append([str(results.cases[case_name].fields["model"]), *cells])
    return table


def memory_table(results: Results) -> Table:
    table = [["peak resident memory, the cache aside", "over the file's size"]]
    for case_name, peak in results.memory.items():
        table.append([str(results.cases[case_name].fields["model"]), f"{peak - 1:+.1%}"])
    return table
