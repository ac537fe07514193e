"""Finds the faults that FFmpeg passes over in silence, and the links of a chained Ogg."""

import io
import mmap
import re
import struct
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

SLACK = 128  # bytes: some writers count the header in a size, and some append a short tag
UNKNOWN_SIZE = 0x7E000000  # A file that was written to a pipe claims at least this many bytes.
LONGEST_OGG_PAGE, OGG_HEADER, OGG_LAST_PAGE = 65307, 27, 4
# A stream's first page has a flag that says so, and the page number 0.
OGG_FIRST_PAGE = re.compile(rb"OggS\0\x02.{12}\0{4}", re.DOTALL)


@dataclass(frozen=True)
class Layout:
    """A format that is a row of chunks, each with a name and a size. One holds the samples."""

    size_format: str  # as `struct` writes it
    samples_name: bytes = b"data"
    first_chunk: int = 12
    name_bytes: int = 4
    alignment: int = 2
    counted_header: int = 0  # the bytes of a chunk's header that its size includes
    samples_size_at: int | None = None  # RF64 keeps that size apart, in 64 bits.


LAYOUTS = {
    b"RIFF": Layout("<I"),
    b"RIFX": Layout(">I"),
    b"RF64": Layout("<I", samples_size_at=28),
    b"BW64": Layout("<I", samples_size_at=28),
    b"riff": Layout("<Q", first_chunk=40, name_bytes=16, alignment=8, counted_header=24),
    b"FORM": Layout(">I", samples_name=b"SSND"),
    b"caff": Layout(">Q", first_chunk=8, alignment=1),
}


def ogg_page_length(page: bytes) -> int:
    """The header ends in a count, and that many lengths follow it."""
    count = sum(page[OGG_HEADER - 1 : OGG_HEADER])
    return OGG_HEADER + count + sum(page[OGG_HEADER : OGG_HEADER + count])


def links(file: BinaryIO) -> list[range]:
    """Return the bytes of each part that is a recording by itself. Only Ogg has more than one.

    FFmpeg's Ogg reader stops where the codec, the rate or the channels change.
    """
    starts, page_end = [0], 0
    file.seek(0)
    if file.read(4) == b"OggS":
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            for place in [page.start() for page in OGG_FIRST_PAGE.finditer(data)]:
                if place != page_end:  # The first pages of one link's tracks stand side by side.
                    starts.append(place)
                page_end = place + ogg_page_length(data[place : place + LONGEST_OGG_PAGE])
    return [range(*ends) for ends in pairwise([*starts, file.seek(0, io.SEEK_END)])]


class Container(io.RawIOBase):
    """One link of a seekable file, in which the size of the samples is corrected as it is read.

    A recorder writes that size last, so one that was interrupted leaves it too small or zero, and
    FFmpeg would stop there.
    """

    def __init__(self, file: BinaryIO, link: range) -> None:
        self._file, self._start = file, link.start
        self.name = file.name  # FFmpeg takes the suffix as a hint.
        self.size = len(link)
        self.was_stale = False
        self.missing_share = 0.0  # of the samples that the header declares
        self._correction = (0, b"")  # a place in the file, and the bytes to read there
        self._magic = self._bytes_at(0, 4)
        if layout := LAYOUTS.get(self._magic):
            self._find_samples(layout)
        self.lacks_last_page = self._magic == b"OggS" and not self._ends_in_last_page()
        self.seek(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR:
            return self._file.seek(offset, whence) - self._start
        origin = self.size if whence == io.SEEK_END else 0
        return self._file.seek(self._start + origin + offset) - self._start

    def read(self, size: int = -1) -> bytes:
        place, correct = self._correction
        place, left = place - self.tell(), max(0, self.size - self.tell())
        data = bytearray(self._file.read(left if size < 0 else min(size, left)))
        for index, byte in enumerate(correct, place):
            if 0 <= index < len(data):
                data[index] = byte
        return bytes(data)

    def _bytes_at(self, place: int, count: int) -> bytes:
        self.seek(min(place, self.size))
        return self.read(count).ljust(count, b"\0")

    def _number_at(self, place: int, form: str) -> int:
        return int(struct.unpack(form, self._bytes_at(place, struct.calcsize(form)))[0])

    def _chunk_at(self, place: int, layout: Layout) -> tuple[bytes, int, int] | None:
        """Return a chunk's name and the start and size of its contents, if it has a name."""
        name = self._bytes_at(place, 4)
        if not all(ord(" ") <= byte <= ord("~") for byte in name):
            return None
        size = self._number_at(place + layout.name_bytes, layout.size_format)
        start = place + layout.name_bytes + struct.calcsize(layout.size_format)
        return name, start, max(0, size - layout.counted_header)

    def _find_samples(self, layout: Layout) -> None:
        place = layout.first_chunk
        while chunk := self._chunk_at(place, layout):
            name, start, size = chunk
            if name == layout.samples_name:
                self._check_size(layout, start, size)
                return
            place = start + size + -size % layout.alignment

    def _check_size(self, layout: Layout, start: int, declared: int) -> None:
        place, form = start - struct.calcsize(layout.size_format), layout.size_format
        if layout.samples_size_at:
            place, form = layout.samples_size_at, "<Q"
            declared = self._number_at(place, form)
        held, end = max(0, self.size - start), start + declared
        if held + SLACK < declared < UNKNOWN_SIZE:
            self.missing_share = 1 - held / declared
        ends = (end, end + -declared % layout.alignment)  # Not all writers pad a chunk.
        self.was_stale = held > declared + SLACK and not any(self._is_tag(e, layout) for e in ends)
        if self.was_stale or held < declared:
            if self._magic == b"FORM":  # FFmpeg refuses an AIFF file whose pad byte is missing.
                held -= held % 2
            largest = 256 ** struct.calcsize(form) - 1  # FFmpeg takes this for "up to the end".
            self._correction = place, struct.pack(form, min(held + layout.counted_header, largest))

    def _is_tag(self, place: int, layout: Layout) -> bool:
        """Tell a tag or a further chunk from samples. A second file that was appended is no tag."""
        if self._bytes_at(place, 8).startswith((b"ID3", b"APETAGEX")):
            return True
        if not (chunk := self._chunk_at(place, layout)):
            return False
        name, start, size = chunk
        return name != self._magic and start + size <= self.size + SLACK

    def _ends_in_last_page(self) -> bool:
        """Ogg declares no length, but it marks a stream's last page."""
        tail = self._bytes_at(
            max(0, self.size - LONGEST_OGG_PAGE), min(self.size, LONGEST_OGG_PAGE)
        )
        page = tail[tail.rfind(b"OggS\0") :]
        return len(page) >= ogg_page_length(page) and bool(page[5] & OGG_LAST_PAGE)
