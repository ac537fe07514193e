"""Reads a recording's file piece by piece. FFmpeg decodes and resamples."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, groupby
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, Self

import av
import av.logging
import numpy as np
from numpy.typing import NDArray

from examples.support.command import InputError
from examples.transcribe.containers import Container, links

RATE = 16000
Samples = NDArray[np.float32]  # [channels, time]
DURATION_SLACK = 0.25  # seconds: encoders pad, and count their padding
MOST_FAILED_READS = 1000  # in a row, after which the rest of the file counts as unreadable
LARGEST_SAMPLE = 2.0**32  # Floats that were not scaled reach the range of 32-bit integers.


def joined(parts: Iterable[Samples]) -> Samples:
    """One part after another. Where a part lacks a channel, that channel is silent."""
    parts = list(parts)
    whole = np.zeros((max(map(len, parts)), sum(part.shape[1] for part in parts)), np.float32)
    end = 0
    for part in parts:
        start, end = end, end + part.shape[1]
        whole[: len(part), start:end] = part
    return whole


def resampled(frames: Iterable[av.AudioFrame]) -> Iterator[Samples]:
    for _, run in groupby(frames, lambda one: (one.rate, one.format.name, one.layout.name)):
        resampler = av.AudioResampler("flt", rate=RATE)
        for frame in chain(run, [None]):
            for part in resampler.resample(frame):
                yield np.asarray(part.to_ndarray().reshape(part.samples, -1).T, np.float32)


class Recording:
    """The default audio track of a file. All that FFmpeg can decode of it is read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.seconds = 0.0  # read so far
        self._unusable = 0.0  # seconds of samples that are no numbers, or out of all range
        self._bad_packets = 0
        self._first_damage: float | None = None  # seconds
        self._is_stopped = False  # Reading has failed, and no packet has come since.

    def __enter__(self) -> Self:
        av.logging.set_level(av.logging.WARNING)
        av.logging.set_skip_repeated(False)
        with ExitStack() as stack:
            capture = av.logging.Capture(local=False)  # PyAV's stub gives it a wrong `__exit__`.
            self._log: list[tuple[int, str, str]] = stack.enter_context(capture)  # type: ignore[arg-type]
            self._source = self._open(stack)
            first, *self._later_links = links(self._source)
            if not first:
                raise self._error("it is empty")
            self._link = stack.enter_context(ExitStack())
            self._open_link(first)
            self.declared = 0 if self._later_links else self._declared_seconds()
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def __iter__(self) -> Iterator[Samples]:
        try:
            for samples in resampled(self._frames()):
                is_usable = np.abs(samples) <= LARGEST_SAMPLE
                if not is_usable.all():
                    self._unusable += np.count_nonzero(~is_usable) / len(samples) / RATE
                    samples = np.where(is_usable, samples, np.float32(0))
                self.seconds += samples.shape[1] / RATE
                yield samples
        except (av.FFmpegError, ValueError) as error:
            raise self._error(f"its sound cannot be resampled: {error}") from error
        if not self.seconds:
            raise self._error("it holds no sound that can be decoded")
        if self._unusable == self.seconds:
            raise self._error("it is damaged: its samples are not finite")

    def faults(self) -> Iterator[str]:
        """Say what was missing from the file or wrong with it, once all of it has been read."""
        declared = max(self.declared, self.seconds / (1 - self._file.missing_share))
        if self._is_stopped:
            yield f"nothing after {self.seconds:.1f} s could be read"
        if self.seconds < declared - DURATION_SLACK:
            yield f"it declares {declared:.1f} s, but only {self.seconds:.1f} s could be read"
        elif self._file.lacks_last_page:
            yield f"it is cut short after {self.seconds:.1f} s"
        if self._file.was_stale:
            yield f"its header declares too little, but all {self.seconds:.1f} s were read"
        if self._first_damage is not None:
            packets = f"; packets skipped: {self._bad_packets}" if self._bad_packets else ""
            yield f"it is damaged, first near {self._first_damage:.1f} s{packets}"
        if self._unusable:
            yield f"{self._unusable:.2g} s of samples are not finite or too large, and were muted"
        if self._tracks > 1:
            yield f"only the default one of its {self._tracks} audio tracks was read"

    def _error(self, reason: str) -> InputError:
        return InputError(f"{self._path}: {reason}")

    def _open(self, stack: ExitStack) -> BinaryIO:
        try:
            file = stack.enter_context(self._path.open("rb"))
        except OSError as error:
            raise self._error(str(error.strerror)) from error
        if file.seekable():
            return file
        # A header is checked against the file's end, which a pipe does not show.
        copy = stack.enter_context(TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        return copy

    def _open_link(self, link: range) -> None:
        self._link.close()
        self._file = Container(self._source, link)
        try:
            media = self._link.enter_context(av.open(self._file, "r", metadata_errors="ignore"))
        except (av.FFmpegError, OSError, ValueError) as error:
            raise self._error("it is damaged, or no audio of a known format") from error
        if not isinstance(stream := media.streams.best("audio"), av.AudioStream):
            raise self._error("it holds no sound")
        self._media, self._stream, self._tracks = media, stream, len(media.streams.audio)

    def _declared_seconds(self) -> float:
        """Return 0 if the file does not say."""
        stream = self._stream
        if any("Estimating duration" in text for _, _, text in self._log):
            return 0
        if stream.duration and stream.time_base:
            return float(stream.duration * stream.time_base)
        return (self._media.duration or 0) / av.time_base if len(self._media.streams) == 1 else 0

    def _packets(self) -> "Iterator[av.Packet[av.AudioStream]]":
        yield from self._packets_of_link()
        for link in self._later_links:
            try:
                self._open_link(link)
            except InputError:
                self._note_failed_read()
            else:
                yield from self._packets_of_link()

    def _packets_of_link(self) -> "Iterator[av.Packet[av.AudioStream]]":
        self._log.clear()  # Opening looks all over the file, so its messages belong to no packet.
        failed_reads = 0
        while failed_reads < MOST_FAILED_READS:
            try:
                for packet in self._media.demux(self._stream):
                    if packet.size:  # An empty one only flushes the decoder.
                        failed_reads, self._is_stopped = 0, False
                    yield packet
                return
            except av.FFmpegError:
                failed_reads += 1
                self._note_failed_read()

    def _frames(self) -> Iterator[av.AudioFrame]:
        for packet in self._packets():
            try:
                yield from packet.decode()
            except av.FFmpegError:
                self._bad_packets += 1
                self._note_damage()
            if packet.is_corrupt or any(level <= av.logging.ERROR for level, _, _ in self._log):
                self._note_damage()
            self._log.clear()

    def _note_failed_read(self) -> None:
        self._is_stopped = True
        self._note_damage()

    def _note_damage(self) -> None:
        if self._first_damage is None:
            self._first_damage = self.seconds


def read_audio(path: Path) -> Samples:
    """Read a short recording all at once."""
    with Recording(path) as recording:
        return joined(recording)
