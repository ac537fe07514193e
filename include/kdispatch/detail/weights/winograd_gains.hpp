// How much each input channel counts in the magnitude of a pixel, for Winograd's guard
// (conv/winograd_guard.hpp).
//
// A channel's gain is in proportion to its largest weight. A large value in a channel may only
// excuse rounding errors if every output really has that value among its terms. So a channel that
// some output all but ignores, as in a block-diagonal or pruned filter, is kept apart: it counts as
// a source of errors, and never as a term.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "kdispatch/detail/weights/filter.hpp"

namespace kdispatch::detail {

/// An output ignores a channel or a tap whose weights are below this share of its others.
inline constexpr float ignored_share = 0x1p-8F;
/// With it, a sum over 2048 channels overflows no sooner than one of its terms.
inline constexpr float gain_per_weight = 0x1p-11F;
/// Even without weights, a channel may overflow in the transforms. With this gain the guard sees
/// it.
inline constexpr float least_gain = 0x1p-58F;
/// Larger weights may overflow in Winograd's form. Their gain is infinite, so no patch passes.
inline constexpr float largest_winograd_weight = 0x1p100F;

/// The largest magnitude among each input channel's weights, or infinity if one is too large.
inline std::vector<float> largest_weights(const FilterMatrices& direct, const FilterShape& filter) {
  std::vector<float> largest(filter.inputs);
  for_each_range(filter.outputs, direct.first.row, [&](Range cols) {
    for (Index k = 0; k < filter.depth(); ++k) {
      const float* const row = direct.from(0, k, cols.begin).data;
      std::int32_t bits = std::bit_cast<std::int32_t>(largest[k % filter.inputs]);
      for (Index i = 0; i < cols.size(); ++i)  // as integers, NaN comes last
        bits = std::max(bits, std::bit_cast<std::int32_t>(std::abs(row[i])));
      largest[k % filter.inputs] = std::bit_cast<float>(bits) < largest_winograd_weight
                                       ? std::bit_cast<float>(bits)
                                       : std::numeric_limits<float>::infinity();
    }
  });
  return largest;
}

/// For the largest weight of a channel.
inline bool is_ordinary_weight(float largest) {
  return largest * gain_per_weight >= least_gain && std::isfinite(largest);
}

/// Clears `is_read` for each channel that one of those outputs ignores, and for all channels if one
/// ignores a tap. Each weight counts as a share of the `largest` of its channel.
inline void find_ignored(const FilterMatrices& direct, const FilterShape& filter, Range outputs,
                         const std::vector<float>& largest, std::vector<bool>& is_read) {
  using PerOutput = std::array<float, panel_width(Isa::Avx512, sizeof(float))>;
  const auto raise = [&](PerOutput& shares, Index input, Index tap) {
    const float* const row = direct.from(0, tap * filter.inputs + input, outputs.begin).data;
    const float factor = 1 / largest[input];
    for (Index i = 0; i < outputs.size(); ++i)
      shares[i] = std::max(shares[i], std::abs(row[i]) * factor);
  };
  std::array<PerOutput, 9> of_taps{};
  PerOutput of_all{};
  for (Index tap = 0; tap < 9; ++tap) {
    for (Index input = 0; input < filter.inputs; ++input) {
      if (is_ordinary_weight(largest[input])) raise(of_taps[tap], input, tap);
    }
    for (Index i = 0; i < outputs.size(); ++i) of_all[i] = std::max(of_all[i], of_taps[tap][i]);
  }
  const auto is_ignored = [&](const PerOutput& shares) {
    return !std::equal(shares.begin(), shares.end(), of_all.begin(),
                       [](float share, float all) { return share >= all * ignored_share; });
  };
  const bool ignores_a_tap = std::any_of(of_taps.begin(), of_taps.end(), is_ignored);
  for (Index input = 0; input < filter.inputs; ++input) {
    if (!is_read[input]) continue;
    PerOutput of_input{};
    for (Index tap = 0; tap < 9; ++tap) raise(of_input, input, tap);
    is_read[input] = !ignores_a_tap && !is_ignored(of_input);
  }
}

/// For a 3x3 filter of one group.
inline std::shared_ptr<const WinogradGains> winograd_gains(const FilterMatrices& direct,
                                                           const FilterShape& filter) {
  const std::vector<float> largest = largest_weights(direct, filter);
  std::vector<bool> read_by_all(filter.inputs);
  std::transform(largest.begin(), largest.end(), read_by_all.begin(), is_ordinary_weight);
  for_each_range(filter.outputs, direct.first.row, [&](Range outputs) {
    find_ignored(direct, filter, outputs, largest, read_by_all);
  });

  const auto gains = std::make_shared<WinogradGains>();
  gains->read.resize(filter.inputs);
  for (Index input = 0; input < filter.inputs; ++input) {
    if (!read_by_all[input]) gains->ignored.resize(filter.inputs);
    (read_by_all[input] ? gains->read : gains->ignored)[input] =
        std::max(largest[input] * gain_per_weight, least_gain);
  }
  return gains;
}

}  // namespace kdispatch::detail
