"""Print what is said in a recording, by Whisper."""

import argparse
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from examples.support.command import PRECISIONS, Parser, replies, reporting_errors
from examples.transcribe.audio import RATE, Samples, read_audio
from examples.transcribe.model import WHISPER, Model
from examples.transcribe.spectrogram import HOP, log_mel

SILENCE = 2e-4  # a few steps of 16 bits: Whisper would make words up


def windows(
    program: Path, model: Model, samples: Samples, rules: dict[str, Any], weights: str
) -> Iterator[dict[str, Any]]:
    request = json.dumps({"weights": weights, "rules": rules}).encode()
    return replies([program, model.folder], request, b"\n", log_mel(samples, model.mels).tobytes())


def clock(seconds: float) -> str:
    return f"{round(seconds) // 60}:{round(seconds) % 60:02}"


def note(text: str, *, passing: bool = False) -> None:
    """On a terminal, the next line takes the place of a passing one."""
    if sys.stderr.isatty():
        print(f"\033[K{text}", end="\r" if passing else "\n", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr)


def transcribe(program: Path, samples: Samples, arguments: argparse.Namespace) -> None:
    model = Model(arguments.model)
    rules, tokenizer = model.rules(arguments.language), model.read_tokenizer()
    if np.abs(samples).max() < SILENCE:
        note("the recording is silent")
        return
    start, seconds = time.monotonic(), len(samples) / RATE
    note(f"0:00 of {clock(seconds)}", passing=True)
    languages = rules["languages"]
    for window in windows(program, model, samples, rules, arguments.weights):
        if window["languages"] != languages:
            languages = window["languages"]
            codes = {token: code for code, token in model.languages.items()}
            note(f"language: {codes[languages[0]]}")
        note("", passing=True)
        words = [token for token in window["tokens"] if token < rules["end"]]
        if text := tokenizer.decode(words).strip():
            print(text, flush=True)
        if (done := window["frames"] * HOP / RATE) < seconds - HOP / RATE:
            note(f"{clock(done)} of {clock(seconds)}", passing=True)
    note(f"{clock(seconds)} of audio in {time.monotonic() - start:.1f} s")


def main(program: Path, words: Sequence[str]) -> None:
    parser = Parser(prog="./run example transcribe", description=__doc__)
    parser.add_argument("audio", type=Path, metavar="AUDIO", help="WAV, FLAC, MP3, Ogg, M4A, ...")
    parser.add_argument("--model", default="tiny", help=f"{WHISPER.forms} (default: tiny)")
    parser.add_argument("--weights", choices=PRECISIONS, default="f32", help="default: f32")
    parser.add_argument(
        "--language", type=str.lower, metavar="CODE", help="such as en or de; default: it is found"
    )
    arguments = parser.parse_args(words)
    with reporting_errors("transcribe"):
        transcribe(program, read_audio(arguments.audio), arguments)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])  # ./run passes the built program first.
