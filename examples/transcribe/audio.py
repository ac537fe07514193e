"""Turns a recording's file into the samples that the model takes. FFmpeg decodes and resamples."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import BinaryIO

import av
import av.logging
import numpy as np
from numpy.typing import NDArray

from examples.support.command import InputError

RATE = 16000
Samples = NDArray[np.float32]
NO_SAMPLES = np.zeros(0, np.float32)
DURATION_SLACK = 0.25  # seconds: encoders pad, and count their padding
UNKNOWN_SIZE = 0x7FFF0000  # a WAV file that was written to a pipe claims more bytes than this


def mono(frames: Iterable[av.AudioFrame]) -> Iterator[Samples]:
    """The mean of the channels: FFmpeg's own mix is louder."""
    for _, run in groupby(frames, lambda one: (one.rate, one.format.name, one.layout.name)):
        resampler = av.AudioResampler("flt", rate=RATE)
        for frame in chain(run, [None]):
            for part in resampler.resample(frame):
                yield part.to_ndarray().reshape(part.samples, -1).mean(axis=1, dtype=np.float32)


def decode(file: BinaryIO) -> tuple[Samples, float]:
    """Returns the samples, and the seconds that the file declares, or else 0."""
    av.logging.set_level(av.logging.WARNING)
    with av.logging.Capture(local=False) as log, av.open(file, "r") as container:
        if not container.streams.audio:
            return NO_SAMPLES, 0
        stream = container.streams.audio[0]
        samples = np.concatenate([NO_SAMPLES, *mono(container.decode(stream))])
        is_guess = any("Estimating duration" in message for _, _, message in log)
        if is_guess or not stream.duration or not stream.time_base:
            return samples, 0
        return samples, float(stream.duration * stream.time_base)


def is_cut_wav(path: Path, head: bytes) -> bool:
    """FFmpeg takes whatever is left of one for all of it."""
    size = int.from_bytes(head[4:8], "little")
    return head.startswith(b"RIFF") and path.is_file() and path.stat().st_size < size < UNKNOWN_SIZE


def read_audio(path: Path) -> Samples:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    with file:
        if not (head := file.peek()):
            raise InputError(f"{path}: it is empty")
        try:
            samples, declared = decode(file)
        except (av.FFmpegError, OSError, ValueError) as error:
            raise InputError(f"{path}: it is damaged, or no audio of a known format") from error
    seconds = len(samples) / RATE
    if seconds < declared - DURATION_SLACK or is_cut_wav(path, head):
        raise InputError(f"{path}: it is cut short or damaged: only {seconds:.1f} s are left")
    if not len(samples):
        raise InputError(f"{path}: it holds no sound")
    if not np.isfinite(samples).all():
        raise InputError(f"{path}: it is damaged: some samples are not finite")
    return samples
