"""The gguf package's reader, with limits. docs/examples.md lists them."""

import math
import struct
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGUFValueType
from numpy.typing import DTypeLike, NDArray

MOST_HEADER_BYTES = 100_000_000
MOST_KEYS = MOST_TENSORS = 2**16
MOST_ITEMS = 2**22  # in all lists together; the largest vocabularies have about a million
MOST_AXES = 4
MOST_ELEMENTS = 2**48

# For each type's number: its name, and the weights and bytes of a block. The package lacks Q2_0.
BLOCKS = {int(kind): (kind.name, *sizes) for kind, sizes in gguf.GGML_QUANT_SIZES.items()}
BLOCKS[42] = ("Q2_0", 64, 18)


class Tensor(NamedTuple):
    type: int
    shape: list[int]  # the inputs come last
    offset: int
    size: int


class LimitError(Exception):
    pass


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitError(f"it has {count} {what}, and the limit is {limit}")


class CheckedReader(gguf.GGUFReader):
    """The plain reader goes on past the end of a file, for ever if a count is damaged."""

    items = 0
    places: dict[str, Tensor]

    def _get(
        self, offset: int, dtype: DTypeLike, count: int = 1, override_order: str | None = None
    ) -> NDArray[Any]:
        if self.byte_order == "S":
            raise ValueError("it is big-endian")
        if offset + int(count) * np.dtype(dtype).itemsize > len(self.data):
            raise EOFError
        return np.frombuffer(self.data, dtype, int(count), offset)

    def _get_str(self, offset: int) -> tuple[NDArray[np.uint64], NDArray[np.uint8]]:
        length, text = super()._get_str(offset)
        check_limit(offset + text.size, MOST_HEADER_BYTES, "bytes of header or more")
        return length, text

    def _build_fields(self, offs: int, count: int) -> int:
        check_limit(count, MOST_KEYS, "keys")
        return super()._build_fields(offs, count)

    def _build_tensor_info(self, offs: int, count: int) -> tuple[int, list[gguf.ReaderField]]:
        check_limit(count, MOST_TENSORS, "tensors")
        return super()._build_tensor_info(offs, count)

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> tuple[Any, Any, Any, Any]:
        """A list is one array. The plain reader takes hundreds of bytes for each of its items."""
        if GGUFValueType(int(raw_type)) != GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, int(raw_type))
        kind = GGUFValueType(int(self._get(orig_offs, np.uint32)[0]))
        length = int(self._get(orig_offs + 4, np.uint64)[0])
        self.items += length
        check_limit(self.items, MOST_ITEMS, "items in its lists")
        end = orig_offs + 12
        if kind == GGUFValueType.ARRAY:
            raise ValueError("it has a list of lists")
        if kind == GGUFValueType.STRING:
            texts, end = self._get_texts(end, length)
            values = np.array(texts, object)
        else:
            values = self._get(end, self.gguf_scalar_to_np[kind], length)
            end += values.nbytes
        return end - orig_offs, [values], [0], [GGUFValueType.ARRAY]

    def _get_texts(self, offset: int, count: int) -> tuple[list[str], int]:
        """Return them, and where they end. A vocabulary is too long to make arrays for each."""
        data, texts = self.data.data, []
        for _ in range(count):
            start = offset + 8
            if start > len(data):
                raise EOFError
            offset = start + struct.unpack_from("<Q", data, offset)[0]
            if offset > len(data):
                raise EOFError
            check_limit(offset, MOST_HEADER_BYTES, "bytes of header or more")
            texts.append(str(data[start:offset], "utf-8"))
        return texts, offset

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        """Only notes where each lies, which also works for a type that the package lacks."""
        self.places = {}
        for field in fields:
            *_, extents, (number,), (offset,) = field.parts
            kind, weights, block_bytes = BLOCKS[int(number)]
            shape = extents.tolist()[::-1]
            if field.name in self.places:
                raise ValueError(f"there are two tensors named {field.name}")
            if math.prod(shape[-1:]) % weights:
                raise ValueError(f"the rows of {field.name} are not whole blocks of {kind}")
            start, size = int(start_offs) + int(offset), math.prod(shape) // weights * block_bytes
            if start + size > len(self.data):
                raise EOFError
            self.places[field.name] = Tensor(int(number), shape, start, size)

    def _get_tensor_info_field(self, orig_offs: int) -> gguf.ReaderField:
        field = super()._get_tensor_info_field(orig_offs)
        *_, shape, (number,), _ = field.parts
        if int(number) not in BLOCKS:
            raise ValueError(f"tensor {field.name} has the unknown type {number}")
        check_limit(len(shape), MOST_AXES, f"axes in tensor {field.name}")
        elements = math.prod(max(extent, 1) for extent in shape.tolist())
        check_limit(elements, MOST_ELEMENTS, f"elements in tensor {field.name}")
        return field
