"""The names of the files of a split model, such as NAME-00001-of-00003.gguf."""

import re

PART = re.compile(r"(?P<stem>.*)-(?P<number>\d{5})-of-(?P<count>\d{5})\.gguf", re.DOTALL)


def part_names(name: str) -> list[str]:
    """Given the name of any part, return those of all. Any other name stands alone."""
    if not (match := PART.fullmatch(name)) or not 1 <= int(match["number"]) <= int(match["count"]):
        return [name]
    numbers = range(1, int(match["count"]) + 1)
    return [f"{match['stem']}-{number:05}-of-{match['count']}.gguf" for number in numbers]
