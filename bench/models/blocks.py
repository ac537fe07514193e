"""Random blocks of a GGUF type and their values, for harness/gguf_workload.hpp."""

import gguf
import numpy as np

from .checkpoint import Array

COUNT = 256


def random_blocks(name: str) -> tuple[Array, Array, Array]:
    """The type's number and COUNT, the blocks' bytes, and their values.

    Random bytes give scales of every size. Only blocks of a like size are kept, so that none hides
    another's error.
    """
    kind = gguf.GGMLQuantizationType[name]
    size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    rng = np.random.default_rng(1)
    blocks = np.empty((0, block_bytes), np.uint8)
    while len(blocks) < COUNT:
        drawn = rng.integers(256, size=(4096, block_bytes), dtype=np.uint8)
        with np.errstate(all="ignore"):
            values = gguf.dequantize(drawn, kind)
            largest = np.abs(values).max(axis=1)
            # The mean of a block with a minimum could otherwise drown its codes.
            varied = (values.std(axis=1) > largest / 8) | (size == 1)
        blocks = np.concatenate([blocks, drawn[varied & (largest > 0.25) & (largest <= 1)]])
    return np.array([kind.value, COUNT]), blocks[:COUNT], gguf.dequantize(blocks[:COUNT], kind)
