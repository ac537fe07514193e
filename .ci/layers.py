"""Checks that each header under include/kdispatch includes only its own layer and those below."""

import re
import sys
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent / "include" / "kdispatch"

# From the bottom up, as in docs/architecture.md. The first pattern that matches counts.
LAYERS = (
    ("error.hpp", "index.hpp"),
    ("detail/base/*",),
    ("config/*", "view.hpp", "activation.hpp", "float16.hpp", "kv_cache.hpp", "*_options.hpp"),
    ("plan/*",),
    ("detail/runtime/*",),
    ("detail/kernels/*",),
    ("detail/weights/*",),
    ("detail/simd/*",),
    ("detail/matmul/*", "detail/attention/*", "detail/conv/*", "detail/rows/*"),
    ("detail/blocks/*",),
    ("tune/*", "tune.hpp", "tuning_file.hpp"),
)
CALLS = len(LAYERS) - 1.5  # the other public headers lie just below the tuner

# The only headers that may include each dependency.
DEPENDENCIES = {
    "hwy/": ("detail/simd/*", "detail/runtime/best_isa.hpp"),
    "oneapi/": ("detail/runtime/tbb.hpp",),
    "cblas.h": ("detail/runtime/blas.hpp",),
    "nlohmann/": ("tune/json.hpp",),
}


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def layer_of(name: str) -> float:
    for layer, patterns in enumerate(LAYERS):
        if matches(name, patterns):
            return layer
    if "/" in name:
        sys.exit(f"{name} is in no layer")
    return CALLS


def faults_in(name: str) -> list[str]:
    text = (ROOT / name).read_text()
    own = re.findall(r'^#include "kdispatch/(.+)"', text, re.MULTILINE)
    others = re.findall(r"^#include <(.+)>", text, re.MULTILINE)
    wrong = [header for header in own if layer_of(header) > layer_of(name)]
    for prefix, owners in DEPENDENCIES.items():
        if not matches(name, owners):
            wrong += [header for header in others if header.startswith(prefix)]
    return [f"{name} may not include {header}" for header in wrong]


if __name__ == "__main__":
    names = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.rglob("*.hpp"))
    sys.exit("\n".join(fault for name in names for fault in faults_in(name)) or None)
