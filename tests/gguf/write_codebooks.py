"""Prints include/kdispatch/detail/weights/gguf_codebooks.hpp, from the `gguf` package's values."""

import textwrap

import numpy as np
from gguf import quants

CODEBOOKS = (
    quants.IQ1_S,
    quants.IQ2_XXS,
    quants.IQ2_XS,
    quants.IQ2_S,
    quants.IQ3_XXS,
    quants.IQ3_S,
)
HEAD = """\
// The codebooks of GGUF's IQ types, as tests/gguf/write_codebooks.py prints them. They are
// constants of the format. The values come from llama.cpp's `gguf` package (MIT licence, copyright
// the ggml authors).
//
// An entry is a 16-bit number in four hexadecimal digits. From its low bits up, it holds 8 weights
// of 2 bits, or in IQ3, 4 weights of 4 bits. Each is the rank of the weight's value among those
// that occur in the codebook. IQ1_M shares the codebook of IQ1_S.
#pragma once

namespace kdispatch::detail {
"""


def declaration(kind: type[quants.IQ1_S]) -> str:
    kind.init_grid()
    _, ranks = np.unique(kind.grid, return_inverse=True)
    entries = ranks.reshape(kind.grid_shape)
    numbers = (entries << np.arange(0, 16, 16 // entries.shape[1])).sum(axis=1)
    lines = textwrap.wrap("".join(f"{number:04x}" for number in numbers), 92)
    literal = "\n".join(f'    "{line}"' for line in lines)
    return f"inline constexpr const char* {kind.__name__.lower()}_codebook =\n{literal};\n"


def header() -> str:
    return "\n".join([HEAD, *map(declaration, CODEBOOKS), "}  // namespace kdispatch::detail\n"])


if __name__ == "__main__":
    print(header(), end="")
