"""Print what is said in a recording, by Whisper."""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from examples.support.command import WEIGHT_TYPES, Parser, reporting_errors, using_precision
from examples.transcribe.audio import RATE, Recording
from examples.transcribe.decoding import Decoder, loaded
from examples.transcribe.model import WHISPER, Model
from examples.transcribe.voice import speech
from examples.transcribe.window import Window


def clock(seconds: float) -> str:
    return f"{round(seconds) // 60}:{round(seconds) % 60:02}"


def note(text: str, *, passing: bool = False) -> None:
    """On a terminal, the next line takes the place of a passing one."""
    if sys.stderr.isatty():
        print(f"\033[K{text}", end="\r" if passing else "\n", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr)


def transcribe(program: Path, recording: Recording, arguments: argparse.Namespace) -> None:
    model = Model(arguments.model)
    rules = model.rules(arguments.language)
    language, spoken, start = rules["languages"], 0.0, time.monotonic()
    total = f" of {clock(recording.declared)}" if recording.declared else ""
    note(f"0:00{total}", passing=True)
    with loaded(program, model, rules, arguments.weights) as ask:
        for passage in Decoder(ask, model, rules).passages(Window(speech(recording))):
            if passage.language != language:
                language = passage.language
                note(f"language: {model.codes[language[0]]}")
            note("", passing=True)
            if text := model.text(passage.text.tokens):
                print(text, flush=True)
            if passage.text.is_stuck:
                note(f"words may be missing before {clock(passage.end)}: the model repeats itself")
            spoken += passage.text.length / RATE
            if not passage.is_last:
                note(f"{clock(passage.end)}{total}", passing=True)
    for fault in recording.faults():
        note(f"{arguments.audio}: {fault}")
    if not spoken:
        note("no speech was found: the recording is silent, or holds only other sounds")
    elif (skipped := recording.seconds - spoken) >= 1:
        note(f"{clock(skipped)} without speech skipped")
    note(f"{clock(recording.seconds)} of audio in {time.monotonic() - start:.1f} s")


def main(program: Path, words: Sequence[str]) -> None:
    parser = Parser(prog="./run example transcribe", description=__doc__)
    parser.add_argument("audio", type=Path, metavar="AUDIO", help="WAV, FLAC, MP3, Ogg, M4A, ...")
    parser.add_argument("--model", default="tiny", help=f"{WHISPER.forms} (default: tiny)")
    parser.add_argument("--weights", choices=WEIGHT_TYPES, default="f32", help="default: f32")
    parser.add_argument(
        "--language", type=str.lower, metavar="CODE", help="such as en or de; default: it is found"
    )
    parser.add_precision()
    arguments = parser.parse_args(words)
    with (
        reporting_errors("transcribe"),
        using_precision(arguments.precision),
        Recording(arguments.audio) as recording,
    ):
        transcribe(program, recording, arguments)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])  # ./run passes the built program first.
