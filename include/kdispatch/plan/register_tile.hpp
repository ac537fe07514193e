// The widths of panels and the depths of blocks that follow from the table of micro-kernels.
#pragma once

#include <algorithm>

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/plan/formats.hpp"
#include "kdispatch/plan/micro_kernels.hpp"

namespace kdispatch::detail {

/// The `mr` of the tile for floats, which is the same on every instruction set.
inline constexpr int tile_rows = micro_kernels[0].on(Isa::Scalar).mr;
/// The heights of two more tiles: half a panel wide, and two panels.
inline constexpr int narrow_tile_rows = 8;
inline constexpr int wide_tile_rows = 3;

constexpr Index lanes_of(Isa isa, Index element_bytes) {
  const Index lanes = element_bytes == 8 ? vector_bytes(isa) / 8 : vector_bytes(isa) / 4;
  return std::max<Index>(lanes, 1);
}

/// 6 x 2 sums, 2 vectors of B and a broadcast of A fill 15 of 16 registers; 6 x 4 fill 29 of 32.
constexpr int tile_vectors(Isa isa) {
  return micro_kernels[0].on(isa).nr / static_cast<int>(lanes_of(isa, sizeof(float)));
}

/// The columns of a register tile, and so of a packed panel.
constexpr Index panel_width(Isa isa, Index element_bytes) {
  return tile_vectors(isa) * lanes_of(isa, element_bytes);
}

/// Weights of 16 bits or fewer lie in panels of this many columns on every instruction set.
inline constexpr Index lowp_width = 16;

/// A low-precision tile may write this many sums past a row's last column.
inline constexpr Index spare_columns = 8 * lowp_width;

/// The most elements that a low-precision tile sums before it applies a scale or a factor. With
/// `coarse_activations` it is a super-block instead.
inline constexpr Index longest_run = 32;

/// The block-scaled tile takes K in super-blocks of at most this depth, which hold whole blocks.
inline constexpr Index super_block = 256;

/// The most rows of A that the sweep and the dot tile take, and the rows of B that a sweep holds.
inline constexpr Index most_stream_rows = 48;
inline constexpr int sweep_depth =
    find_kernel(KernelKind::Sweep, ElementType::F32, Isa::Scalar, {})->kr;

/// True if 16-bit integers multiply faster than floats, two in each lane.
constexpr bool multiplies_pairs(Isa isa) { return isa == Isa::Avx2 || isa == Isa::Avx512; }

/// The kernel for `Precision::Fast`. Without VNNI the fast inner product costs no more additions.
constexpr KernelChoice q16_kernel(const Machine& machine) {
  const bool fip = !machine.features.byte_dot || machine.cpu->matmul.has_idle_adders;
  return find_kernel(KernelKind::Q16, ElementType::Q16, machine.isa, machine.features,
                     fip ? LhsForm::Q16WithStarts : LhsForm::Q16);
}

/// That kernel takes this many codes along k in a step. A block of them shares a scale. Its length
/// is a multiple of `q16_block_multiple`, and at most `q16_most_block`.
inline constexpr Index q16_step = 4;
inline constexpr Index q16_block_multiple = 32;
inline constexpr Index q16_most_block = 512;

/// The block that cuts `k` most evenly into the fewest. Saved weights depend on it.
constexpr Index q16_block(Index k) {
  return k < 1 ? q16_block_multiple
               : round_up(ceil_div(k, ceil_div(k, q16_most_block)), q16_block_multiple);
}

/// The most output channels that a convolution takes as dot products.
inline constexpr Index most_dot_outputs = 4;

/// Only AVX-512 has the kernels that prefetch all of B.
constexpr bool prefetches_all_of_b(const Machine& machine) {
  return machine.isa == Isa::Avx512 && machine.cpu->matmul.prefetches_all_of_b;
}

/// The columns that a matmul's blocks are a multiple of.
constexpr Index tile_width(Isa isa, ElementType type) {
  return std::max(panel_width(isa, accumulator_bytes(type)),
                  is_low_precision(type) ? lowp_width : 1);
}

}  // namespace kdispatch::detail
