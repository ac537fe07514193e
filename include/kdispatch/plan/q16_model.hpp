// Decides where `Precision::Fast` rounds floats to 16-bit codes. Rounding an operand costs as much
// as a dozen multiply-adds for each element, so it pays only where each element is used many times.
#pragma once

#include <algorithm>

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/plan/register_tile.hpp"

namespace kdispatch::detail {

/// What decides whether rounding pays for a product.
struct Q16Reuse {
  double a_uses;  ///< of each element of A, for each time that it is rounded
  double b_uses;
  double depth;  ///< of the sums between two scalings
  double cols;   ///< of the product
};

/// The expected time of a product in 16 bits, over its time in floats.
constexpr double q16_time_ratio(const Machine& machine, const Q16Reuse& reuse) {
  const MatmulTuning& tuning = machine.cpu->matmul;
  const bool narrow = reuse.cols < volume(tile_width(machine.isa, ElementType::Q16));
  return (machine.features.byte_dot ? tuning.q16_vnni_product_cost : tuning.q16_product_cost) *
             (narrow ? tuning.q16_narrow_factor : 1) +
         (tuning.q16_a_cost + tuning.q16_a_block_cost / reuse.depth) / reuse.a_uses +
         tuning.q16_b_cost / reuse.b_uses + tuning.q16_block_cost / reuse.depth;
}

/// The model is rough, so it must promise a clear gain.
constexpr bool q16_pays(const Machine& machine, double time_ratio) {
  return multiplies_pairs(machine.isa) && time_ratio < 0.95;
}

/// True if a matrix that is packed as codes keeps their values as floats too. It is so small,
/// narrow or shallow that many products with it would not repay rounding A.
constexpr bool keeps_floats_beside_codes(Index k, Index n) {
  return std::min(k, n) < 24 || volume(k, n) <= 128 * 256;
}

/// Rows of A are rounded for all of K at once, and may take 4.5 MB.
constexpr Index most_q16_rows(Index k) {
  return std::clamp<Index>((Index{9} << 19) / (2 * bounded_volume(k) + 4 * cache_line), 1, 1020);
}

}  // namespace kdispatch::detail
