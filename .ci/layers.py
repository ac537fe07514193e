"""Checks that each header under include/kdispatch includes only its own layer and those below,
hides the user's macros if users include it, and builds without exceptions (docs/neighbours.md).
"""

import re
import sys
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent / "include" / "kdispatch"

# From the bottom up, as in docs/architecture.md. The first pattern that matches counts.
LAYERS = (
    ("base/*", "version.hpp"),
    ("config/*", "types/*"),
    ("plan/*",),
    ("detail/runtime/*",),
    ("detail/kernels/*",),
    ("detail/weights/*",),
    ("detail/simd/*",),
    ("detail/matmul/*", "detail/attention/*", "detail/conv/*", "detail/images/*", "detail/rows/*"),
    ("detail/recurrent/*",),
    ("detail/blocks/*",),
    ("ops/*",),
    ("tune/*", "detail/instances.hpp"),
    ("kdispatch.hpp", "tune.hpp", "tuning_file.hpp", "tuning_table.hpp", "implementation.hpp"),
)
# The headers that users include.
ENTRIES = (*LAYERS[-1], "plan/plan.hpp")

# The only headers that may include each dependency.
DEPENDENCIES = {
    "hwy/": ("detail/simd/*", "detail/runtime/best_isa.hpp"),
    "oneapi/": ("detail/runtime/tbb.hpp",),
    "cblas.h": (),
    "windows.h": (),
    "nlohmann/": ("tune/json.hpp",),
}

HIDE, RESTORE = "base/hide_macros.hpp", "base/restore_macros.hpp"
# The headers that also have a form for builds without exceptions.
WITH_EXCEPTIONS = ("base/fail.hpp", "detail/runtime/first_error.hpp", "tune/json.hpp")


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def layer_of(name: str) -> int:
    for layer, patterns in enumerate(LAYERS):
        if matches(name, patterns):
            return layer
    sys.exit(f"{name} is in no layer")


def code_of(name: str) -> str:
    return re.sub(r"//.*", "", (ROOT / name).read_text()).strip()


def include_faults(name: str) -> list[str]:
    text = code_of(name)
    own = re.findall(r'^#include "kdispatch/(.+)"', text, re.MULTILINE)
    others = re.findall(r"^#include <(.+)>", text, re.MULTILINE)
    wrong = [header for header in own if layer_of(header) > layer_of(name)]
    for prefix, owners in DEPENDENCIES.items():
        if not matches(name, owners):
            wrong += [header for header in others if header.startswith(prefix)]
    return [f"{name} may not include {header}" for header in wrong]


def macro_faults(name: str) -> list[str]:
    if name not in ENTRIES:
        return []
    lines = [line for line in code_of(name).splitlines() if line]
    pair = [f'#include "kdispatch/{header}"' for header in (HIDE, RESTORE)]
    if [lines[1], lines[-1]] == pair == [line for line in lines if line in pair]:
        return []
    return [f"{name} must include {HIDE} first and {RESTORE} last, once each"]


def exception_faults(name: str) -> list[str]:
    code = re.sub(r'".*?"', "", code_of(name))
    found = set(re.findall(r"\b(?:typeid|dynamic_cast)\b", code))
    if name not in WITH_EXCEPTIONS:
        found |= set(re.findall(r"\b(?:throw|try)\b", code))
    return [f"{name} may not use {word}: see base/fail.hpp" for word in sorted(found)]


def list_faults() -> list[str]:
    pushed = re.findall(r'push_macro\("(\w+)"\)\n#undef \1$', code_of(HIDE), re.MULTILINE)
    undefined = re.findall(r"#undef (\w+)", code_of(HIDE))
    popped = re.findall(r'pop_macro\("(\w+)"\)', code_of(RESTORE))
    return [] if pushed == undefined == popped else [f"{HIDE} and {RESTORE} list different macros"]


if __name__ == "__main__":
    names = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.rglob("*.hpp"))
    checks = (include_faults, macro_faults, exception_faults)
    faults = [fault for name in names for check in checks for fault in check(name)]
    sys.exit("\n".join(faults + list_faults()) or None)
