"""Tables of words, as text and as Markdown. One that has only its header is left out."""

Table = list[list[str]]  # the first row is the header
ABSENT = "-"


def number(value: float | None, spec: str) -> str:
    return ABSENT if value is None else format(value, spec)


def as_text(table: Table) -> str:
    """Aligned, without the columns that hold nothing."""
    columns = [column for column in zip(*table, strict=True) if set(column[1:]) - {ABSENT}]
    padded = [
        [(cell.rjust if index else cell.ljust)(max(map(len, column))) for cell in column]
        for index, column in enumerate(columns)
    ]
    return "\n".join("  ".join(cells) for cells in zip(*padded, strict=True))


def as_markdown(table: Table) -> str:
    if len(table) == 1:
        return ""
    rule = ["---"] + ["--:"] * (len(table[0]) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [table[0], rule, *table[1:]])
