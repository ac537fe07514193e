"""Usage: macros.py NEIGHBOURS [--their-compiler PROGRAM] -- COMPILER FLAG...

Sets every macro that the header NEIGHBOURS defines against every name in kdispatch and in the C++
headers that it includes. Each clash must be in base/hide_macros.hpp, and each macro must still
stand after kdispatch, whichever comes first.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2] / "include" / "kdispatch"
OURS = "".join(
    f"#include <kdispatch/{name}.hpp>\n" for name in ("kdispatch", "tune", "tuning_file")
)
# The C library's names are left out: its headers and the neighbours' are made for each other.
CPP_HEADER = re.compile(r"/(kdispatch|hwy|tbb|nlohmann|c\+\+)/")
NOT_CODE = re.compile(r"""//.*|/\*[\s\S]*?\*/|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])'|#\s*include.*""")


def preprocess(command, source, *flags):
    line = [*command, "-std=gnu++20", "-E", *flags, "-x", "c++", "-"]
    return subprocess.run(line, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def macros_of(command, source):
    """Each name, with its parameters and its text."""
    return dict(re.findall(r"^#define ([A-Za-z]\w*)(.*)", preprocess(command, source, "-dM"), re.M))


def words_in_use(command):
    """Each name, and each that is called with a `(` appended."""
    # Our branches for other platforms count too, but for the system's macros that they mean to use.
    sources = [path for path in ROOT.rglob("*.hpp") if not path.stem.endswith("_macros")]
    texts = [re.sub(r"\b[A-Z][A-Z0-9_]+\b", "", path.read_text()) for path in sources]
    parts = re.split(r'^# \d+ "(.*)".*', preprocess(command, OURS), flags=re.M)
    texts += [
        text for path, text in zip(parts[1::2], parts[2::2], strict=True) if CPP_HEADER.search(path)
    ]
    code = NOT_CODE.sub("", "\n".join(texts))
    code = re.sub(r"^\s*#\s*(if|elif|error|pragma).*", "", code, flags=re.M)
    found = set(re.findall(r"\b([A-Za-z]\w*)\s*(\(?)", code))
    return {name for name, _ in found} | {name + bracket for name, bracket in found}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("neighbours")
    parser.add_argument("--their-compiler", help="for the headers of another system")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    command, neighbours = arguments.command, f"#include <{arguments.neighbours}>\n"

    theirs = macros_of(
        [arguments.their_compiler] if arguments.their_compiler else command, neighbours
    )
    ours = macros_of(command, OURS)
    used = words_in_use(command)
    clashes = {
        name
        for name, text in theirs.items()
        if name not in ours and text.strip() != name and name + "(" * text.startswith("(") in used
    }
    hidden = set(re.findall(r"^#undef (\w+)", (ROOT / "base/hide_macros.hpp").read_text(), re.M))
    print(f"{len(theirs)} macros, of which these clash:", *sorted(clashes))
    faults = [f"{name} clashes: rename it, or hide the macro" for name in sorted(clashes - hidden)]
    if "matmul(" not in used or not theirs.keys() - ours.keys():
        faults.append("the headers were not read")

    if not arguments.their_compiler:
        for order, source in ("before", neighbours + OURS), ("after", OURS + neighbours):
            left = macros_of(command, source)
            faults += [
                f"{name} does not stand if it is defined {order} kdispatch"
                for name, text in theirs.items()
                if name not in left or (name not in ours and left[name] != text)
            ]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
