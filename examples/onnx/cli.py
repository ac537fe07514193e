"""Time an ONNX model without kdispatch's plug-in for ONNX Runtime, and with it."""

import argparse
import math
import os
import re
import resource
import sys
import textwrap
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from multiprocessing import get_context, parent_process
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from huggingface_hub import hf_hub_download

from examples.onnx.inputs import Arrays, complete, read_inputs
from examples.onnx.sessions import check_version, count_nodes, open_session, register
from examples.support.command import Parser, reporting_errors
from examples.support.model_files import ModelError, downloading, reading
from examples.support.sources import REPOSITORY, fetch_beside

MODEL = "Xenova/all-MiniLM-L6-v2:onnx/model.onnx"
FORMS = "a file or OWNER/MODEL:FILE"


@dataclass
class Trial:
    inputs: Arrays
    outputs: dict[str, Any]
    seconds: float  # of the fastest run
    opening_seconds: float
    peak_bytes: int
    taken: Counter[str]
    left: Counter[str]


def locate(name: str) -> Path:
    """A path that exists goes before the hub. Large models keep their weights in other files."""
    if Path(name).is_file():
        return Path(name)
    if not (match := re.fullmatch(REPOSITORY + ":(.+)", name)):
        raise ModelError(f"{name} is not {FORMS}")
    repository, file = match.groups()
    with downloading(name, FORMS, "As MODEL"):
        path = Path(hf_hub_download(repository, file))
    with reading(name):
        tensors = onnx.load(path, format="protobuf", load_external_data=False).graph.initializer
    others = {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}
    with downloading(name, FORMS, "As MODEL"):
        beside = (Path(file).parent.joinpath(other).as_posix() for other in sorted(others))
        fetch_beside(repository, file, path, beside)
    return path


def peak_bytes() -> int:
    """On Linux, getrusage would count the memory of the process that started this one."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(
    library: Path, model: Path, precision: str | None, arguments: argparse.Namespace
) -> Trial:
    given = read_inputs(arguments.inputs) if arguments.inputs else {}
    with reading(arguments.model):
        if precision:
            register(library)
        ort.set_seed(0)  # A model that draws noise then draws the same in each trial.
        start = time.perf_counter()
        session = open_session(
            model, arguments.threads, {"precision": precision} if precision else None
        )
        opening = time.perf_counter() - start
        inputs = complete(session.get_inputs(), given, dict(arguments.dim))
    with reading(f"{arguments.model} on {describe(inputs)}"):
        outputs = session.run(None, inputs)
        fastest, end = math.inf, time.perf_counter() + arguments.seconds
        while (start := time.perf_counter()) < end or fastest == math.inf:
            session.run(None, inputs)
            fastest = min(fastest, time.perf_counter() - start)
    named = dict(zip((output.name for output in session.get_outputs()), outputs, strict=True))
    return Trial(inputs, named, fastest, opening, peak_bytes(), *count_nodes(session))


def end_with_parent() -> None:
    """A worker would otherwise outlive a command that is killed."""

    def watch() -> None:
        parent = parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_trial(
    library: Path, model: Path, precision: str | None, arguments: argparse.Namespace
) -> Trial:
    """Each trial has a process of its own, so that none inherits memory or threads."""
    try:
        with ProcessPoolExecutor(1, get_context("spawn"), end_with_parent) as process:
            return process.submit(measure, library, model, precision, arguments).result()
    except BrokenProcessPool:
        side = f"with precision={precision}" if precision else "without the plug-in"
        raise ModelError(f"{arguments.model}: ONNX Runtime crashed or was killed, {side}") from None


def describe(inputs: Arrays) -> str:
    return ", ".join(f"{name} {list(array.shape)}" for name, array in inputs.items()) or "no inputs"


def difference(expected: Any, actual: Any) -> float:  # noqa: ANN401 (An output may be a list.)
    """The norm of the difference over that of `expected`, or inf if they differ in kind."""
    if isinstance(expected, dict):  # Classifiers give a list of these.
        if expected.keys() != actual.keys():
            return math.inf
        expected, actual = (
            np.array([map_[key] for key in expected]) for map_ in (expected, actual)
        )
    if isinstance(expected, list):
        if len(expected) != len(actual):
            return math.inf
        return max(map(difference, expected, actual), default=0)
    expected, actual = np.asarray(expected), np.asarray(actual)
    if expected.dtype.kind not in "fiub" or expected.shape != actual.shape:
        return 0 if np.array_equal(expected, actual) else math.inf
    finite = np.isfinite(expected)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return math.inf
    wanted = expected[finite].astype(np.float64)
    error = float(np.linalg.norm(actual[finite] - wanted))
    return error / (float(np.linalg.norm(wanted)) or 1) if math.isfinite(error) else math.inf


def report(trials: dict[str, Trial]) -> None:
    alone, *others = trials.values()
    print(textwrap.fill(f"Inputs: {describe(alone.inputs)}", 100, subsequent_indent="  "))
    print(f"\n{'':18}  ms a run  speed-up  difference  s to open  peak MB")
    for name, trial in trials.items():
        largest = max(difference(alone.outputs[key], trial.outputs[key]) for key in alone.outputs)
        print(
            f"{name:18}{trial.seconds * 1e3:10.3f}{alone.seconds / trial.seconds:10.2f}"
            f"{largest:12.1e}{trial.opening_seconds:11.2f}{trial.peak_bytes / 1e6:9.0f}"
        )
    print()
    for title, counts in (("Nodes taken", others[0].taken), ("Nodes left", others[0].left)):
        listed = ", ".join(f"{op}\0{count}" for op, count in counts.most_common()) or "none"
        print(textwrap.fill(f"{title}: {listed}", 100, subsequent_indent="  ").replace("\0", " "))


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    def dim(text: str) -> tuple[str, int]:
        name, _, size = text.rpartition("=")
        if not name or not size.isdecimal():
            raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SIZE")
        return name, int(size)

    parser = Parser(prog="./run example onnx", description=__doc__)
    add = parser.add_argument
    add("model", nargs="?", default=MODEL, metavar="MODEL", help=f"{FORMS} (default: {MODEL})")
    add("--inputs", type=Path, metavar="FILE.npz", help="inputs by name; the others are made up")
    add(
        "--dim", type=dim, action="append", default=[], metavar="NAME=SIZE", help="a dynamic extent"
    )
    add("--threads", type=int, default=0, help="of each session (default: one for each core)")
    add("--seconds", type=float, default=2, help="for which to time each session (default: 2)")
    arguments = parser.parse_args(words)
    if not 0 <= arguments.threads <= 1024 or not 0 <= arguments.seconds < math.inf:
        parser.error("--threads must be from 0 to 1024, and --seconds finite and at least 0")
    return arguments


def main(library: Path, words: Sequence[str]) -> None:
    with reporting_errors("onnx"):
        arguments = parse_arguments(words)
        check_version()
        model = locate(arguments.model)
        sides = {"ONNX Runtime": None, "kdispatch, full": "full", "kdispatch, fast": "fast"}
        report({name: run_trial(library, model, side, arguments) for name, side in sides.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])  # ./run passes the built library first.
