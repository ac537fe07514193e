"""Turns a recording's file into the samples that the model takes. FFmpeg decodes and resamples."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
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
FEW_PACKETS, MOST_BAD_SHARE = 2, 0.05
DURATION_SLACK = 0.25  # seconds: encoders pad, and count their padding
UNKNOWN_SIZE = 0x7FFF0000  # a WAV file that was written to a pipe claims more bytes than this


def mono(frames: Iterable[av.AudioFrame]) -> Iterator[Samples]:
    """The mean of the channels: FFmpeg's own mix is louder."""
    for _, run in groupby(frames, lambda one: (one.rate, one.format.name, one.layout.name)):
        resampler = av.AudioResampler("flt", rate=RATE)
        for frame in chain(run, [None]):
            for part in resampler.resample(frame):
                yield part.to_ndarray().reshape(part.samples, -1).mean(axis=1, dtype=np.float32)


@dataclass
class Decoded:
    samples: Samples = field(default_factory=lambda: np.zeros(0, np.float32))
    declared: float = 0  # seconds; 0 if the file does not say
    packets: int = 0
    bad_packets: int = 0
    complaints: list[str] = field(default_factory=list)  # FFmpeg's errors
    has_hole: bool = False  # whether sound follows a bad packet
    is_mp3: bool = False

    def frames(self, packets: "Iterable[av.Packet[av.AudioStream]]") -> Iterator[av.AudioFrame]:
        """Whole files have bad packets too: a tag, or padding at the end."""
        for packet in packets:
            self.packets += 1
            try:
                for frame in packet.decode():
                    self.has_hole = self.bad_packets > 0
                    yield frame
            except av.FFmpegError:
                self.bad_packets += 1

    @property
    def is_short(self) -> bool:
        return len(self.samples) / RATE < self.declared - DURATION_SLACK

    @property
    def is_damaged(self) -> bool:
        """A stream copy, or a gap in its timestamps, leaves a whole file short too."""
        if any("ended prematurely" in complaint for complaint in self.complaints):
            return True
        if self.has_hole and not self.is_mp3:  # MP3s that were joined have a tag between them.
            return True
        if self.bad_packets > max(FEW_PACKETS, self.packets * MOST_BAD_SHARE):
            return True
        return self.is_short and bool(self.is_mp3 or self.bad_packets or self.complaints)


def decode(file: BinaryIO) -> Decoded:
    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)
    with (
        av.logging.Capture(local=False) as log,
        av.open(file, "r", metadata_errors="ignore") as container,
    ):
        decoded = Decoded(is_mp3=container.format.name == "mp3")
        if not container.streams.audio:
            return decoded
        stream = container.streams.audio[0]
        parts = mono(decoded.frames(container.demux(stream)))
        decoded.samples = np.concatenate([decoded.samples, *parts])
        decoded.complaints = [text for level, _, text in log if level <= av.logging.ERROR]
        is_guess = any("Estimating duration" in text for _, _, text in log)
        if stream.duration and stream.time_base and not is_guess:
            decoded.declared = float(stream.duration * stream.time_base)
        return decoded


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
            decoded = decode(file)
        except (av.FFmpegError, OSError, ValueError) as error:
            raise InputError(f"{path}: it is damaged, or no audio of a known format") from error
    samples, seconds = decoded.samples, len(decoded.samples) / RATE
    if decoded.is_damaged or is_cut_wav(path, head):
        raise InputError(f"{path}: it is cut short or damaged: only {seconds:.1f} s are left")
    if not len(samples):
        raise InputError(f"{path}: it holds no sound")
    if not np.isfinite(samples).all():
        raise InputError(f"{path}: it is damaged: some samples are not finite")
    if decoded.has_hole:
        print(f"{path}: packets skipped as no sound: {decoded.bad_packets}", file=sys.stderr)
    if decoded.is_short:
        print(f"{path} declares {decoded.declared:.1f} s, and holds {seconds:.1f}", file=sys.stderr)
    return samples
