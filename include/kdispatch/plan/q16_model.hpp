// Decides where `Precision::Fast` rounds floats to 16-bit codes. Rounding an operand costs as much
// as a dozen multiply-adds for each element, so it pays only where each element is used many times.
#pragma once

#include "kdispatch/plan/register_tile.hpp"

namespace kdispatch::detail {

/// The expected time of a product in 16 bits, over its time in floats. Each rounded element of A is
/// used `a_uses` times and each of B `b_uses` times, in blocks of that `depth`.
constexpr double q16_time_ratio(const Machine& machine, double a_uses, double b_uses,
                                double depth) {
  const MatmulTuning& tuning = machine.cpu->matmul;
  return (machine.features.byte_dot ? tuning.q16_vnni_product_cost : tuning.q16_product_cost) +
         tuning.q16_a_cost / a_uses + tuning.q16_b_cost / b_uses + tuning.q16_block_cost / depth;
}

/// The model is rough, so it must promise a clear gain.
constexpr bool q16_pays(const Machine& machine, double time_ratio) {
  return multiplies_pairs(machine.isa) && time_ratio < 0.95;
}

/// Rows of A are rounded for all of K at once, and may take 3 MB.
constexpr Index most_q16_rows(Index k) {
  return std::clamp<Index>((Index{3} << 20) / (2 * bounded_volume(k) + 4 * cache_line), 1, 1020);
}

}  // namespace kdispatch::detail
