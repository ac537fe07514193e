"""Whisper's own engines as contestants (see harness/case.hpp), greedily and without timestamps."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher
from importlib.metadata import version
from pathlib import Path

import _pywhispercpp as whisper
import ctranslate2
import numpy as np
from numpy.typing import NDArray

from peers.whisper_files import ctranslate2_folder, ggml_file

Case = Mapping[str, str]
Levels = NDArray[np.float32]  # [mels, frames]
Methods = Iterator[tuple[str, Callable[[], list[int]]]]


def ctranslate2_methods(case: Case, folder: Path, levels: Levels) -> Methods:
    model = ctranslate2.models.Whisper(
        str(ctranslate2_folder(folder)),
        compute_type={"f32": "float32", "int8": "int8"}[case["weights"]],
        intra_threads=int(case["threads"]),
    )
    rules = json.loads((folder / "rules.json").read_text())
    prompt = [rules["start"], *rules["languages"], *rules["task"], rules["no_timestamps"]]
    features = ctranslate2.StorageView.from_array(levels[None])
    yield "generate", lambda: model.generate(features, [prompt], beam_size=1)[0].sequences_ids[0]


def whisper_cpp_methods(case: Case, folder: Path, levels: Levels) -> Methods:
    options = whisper.whisper_full_default_params(whisper.WHISPER_SAMPLING_GREEDY)
    options.n_threads, options.no_timestamps, options.print_progress = (
        int(case["threads"]),
        True,
        False,
    )
    options.temperature_inc = 0  # or it may try again
    whisper.whisper_log_set(lambda *_: None)
    for method, flash in (("flash-attention", True), ("plain-attention", False)):
        if case.get("method", method) != method:
            continue
        settings = whisper.whisper_context_default_params()
        settings.flash_attn = flash
        model = whisper.whisper_init_from_file_with_params(
            str(ggml_file(folder, case["weights"])), settings
        )
        whisper.whisper_set_mel(model, levels, levels.shape[1], levels.shape[0])

        def transcribe(model: object = model) -> list[int]:
            whisper.whisper_full(model, options, np.zeros(0, np.float32), 0)
            return [
                whisper.whisper_full_get_token_id(model, segment, index)
                for segment in range(whisper.whisper_full_n_segments(model))
                for index in range(whisper.whisper_full_n_tokens(model, segment))
            ]

        yield method, transcribe
        whisper.whisper_free(model)


def report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def measure(case: Case, methods: Callable[[Case, Path, Levels], Methods]) -> None:
    folder = Path("models", case["model"])
    frames, spoken = (folder / "1x3000.txt").read_text().splitlines()
    levels = np.array(frames.split(), np.float32).reshape(3000, -1).T.copy()
    for method, transcribe in methods(case, folder, levels):
        tokens = transcribe()
        start = time.perf_counter()
        transcribe()
        seconds = time.perf_counter() - start
        likeness = SequenceMatcher(None, tokens, list(map(int, spoken.split()))).ratio()
        if likeness < 1 - float(case["tolerance"]):
            report(method=method, failure=f"wrong result: {likeness:.0%} of the tokens")
        else:
            report(method=method, seconds=seconds)


def main(engine: str) -> None:
    if engine == "ctranslate2_mkl":  # By itself it takes MKL only on Intel's CPUs, and never packs.
        os.environ.update(
            CT2_USE_MKL="1", CT2_PACKED_GEMM="1", CT2_USE_EXPERIMENTAL_PACKED_GEMM="1"
        )
    if engine.startswith("ctranslate2"):
        methods, name = ctranslate2_methods, version("ctranslate2")
    else:
        methods = whisper_cpp_methods
        name = f"pywhispercpp {version('pywhispercpp')}, {whisper.whisper_print_system_info()}"
    report(version=name)
    for line in sys.stdin:
        measure(dict(word.split("=", 1) for word in line.split()), methods)
        report(done=True)


if __name__ == "__main__":
    main(sys.argv[1])
