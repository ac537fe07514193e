"""What the benchmark needs to know about this computer."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

ASSUMED_CACHE_BYTES = 64 << 20


@dataclass(frozen=True)
class Machine:
    cpu: str
    threads: int
    last_level_cache_bytes: int

    @property
    def uncached_bytes(self) -> int:
        """A working set of this size comes from memory."""
        return 4 * self.last_level_cache_bytes

    @staticmethod
    def detect() -> "Machine":
        has_affinity = hasattr(os, "sched_getaffinity")
        threads = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        return Machine(_cpu_name(), threads, _last_level_cache_bytes())


def _cpu_name() -> str:
    path = Path("/proc/cpuinfo")
    text = path.read_text() if path.exists() else ""
    info = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    if "model name" not in info or "cpu family" not in info:
        return platform.processor() or platform.machine()
    # Virtual machines often hide the product's name, but not these numbers.
    return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"


def _last_level_cache_bytes() -> int:
    """The sum over the last level's instances, as a CPU may have one for each chiplet."""
    sizes: dict[tuple[int, str], int] = {}
    for size in Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cache/index*/size"):
        level = int(size.with_name("level").read_text())
        sharers = size.with_name("shared_cpu_list").read_text()
        sizes[level, sharers] = int(size.read_text().strip().removesuffix("K")) << 10
    if not sizes:
        return ASSUMED_CACHE_BYTES
    last = max(level for level, _ in sizes)
    return sum(size for (level, _), size in sizes.items() if level == last)
