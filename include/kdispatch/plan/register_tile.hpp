// The micro-kernel's shape, which the planner and the kernels must agree on.
#pragma once

#include <algorithm>

#include "kdispatch/base/index.hpp"
#include "kdispatch/plan/formats.hpp"
#include "kdispatch/plan/machine.hpp"

namespace kdispatch::detail {

inline constexpr int tile_rows = 6;
/// The heights of two more tiles: half a panel wide, and two panels.
inline constexpr int narrow_tile_rows = 8;
inline constexpr int wide_tile_rows = 3;

constexpr Index lanes_of(Isa isa, Index element_bytes) {
  const Index lanes = element_bytes == 8 ? vector_bytes(isa) / 8 : vector_bytes(isa) / 4;
  return std::max<Index>(lanes, 1);
}

/// 6 x 2 sums, 2 vectors of B and a broadcast of A fill 15 of 16 registers; 6 x 4 fill 29 of 32.
constexpr int tile_vectors(Isa isa) { return (vector_registers(isa) - 1) / (tile_rows + 1); }

/// The columns of a register tile, and so of a packed panel.
constexpr Index panel_width(Isa isa, Index element_bytes) {
  return tile_vectors(isa) * lanes_of(isa, element_bytes);
}

/// Weights of 16 bits or fewer lie in panels of this many columns on every instruction set.
inline constexpr Index lowp_width = 16;

/// A low-precision tile may write this many sums past a row's last column.
inline constexpr Index spare_columns = 8 * lowp_width;

/// The most elements that a low-precision tile sums before it applies their scale, without
/// and with `coarse_activations`.
inline constexpr Index longest_run = 32;
inline constexpr Index longest_coarse_run = 256;

/// Integer codes have products or constants of their own to hold, in two of 16 registers.
constexpr int lowp_tile_rows(Isa isa, bool integer_codes) {
  if (isa == Isa::Scalar || isa == Isa::Sse4) return 2;
  return vector_registers(isa) == 16 && integer_codes ? tile_rows - 1 : tile_rows;
}

/// GGUF's formats meet a rounded A in chunks of this depth, which are whole blocks.
inline constexpr Index chunk_depth = 256;

constexpr int gguf_tile_rows(Isa isa) {
  return isa == Isa::Scalar ? 1 : isa == Isa::Avx512 ? 6 : 4;
}

/// The most rows of A that the sweep and the dot tile take, and the rows of B that a sweep holds.
inline constexpr Index most_stream_rows = 48;
inline constexpr int sweep_depth = 6;

/// Whether 16-bit integers multiply faster than floats, two in each lane.
constexpr bool multiplies_pairs(Isa isa) { return isa == Isa::Avx2 || isa == Isa::Avx512; }

/// The most output channels that a convolution takes as dot products.
inline constexpr Index most_dot_outputs = 4;

/// Cores with more than 1 MiB of L2 are those that are slow to reach L3 and memory, as recent
/// Xeons are. One stream of reads gets them half of their bandwidth.
constexpr bool is_far_from_l3(const Machine& machine) { return machine.l2_bytes > Index{1} << 20; }

/// Zen 5 computes too fast for its own prefetchers, and reaches its bandwidth if every line is
/// asked for a few kilobytes ahead. This takes in Zen 4 and the first Xeons with AVX-512 too,
/// untimed.
constexpr bool needs_prefetches(const Machine& machine) {
  return machine.isa == Isa::Avx512 && !is_far_from_l3(machine);
}

/// The columns that a matmul's blocks are a multiple of.
constexpr Index tile_width(Isa isa, ElementType type) {
  return std::max(panel_width(isa, accumulator_bytes(type)),
                  is_low_precision(type) ? lowp_width : 1);
}

}  // namespace kdispatch::detail
