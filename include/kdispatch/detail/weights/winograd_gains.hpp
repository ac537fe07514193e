// How much each input channel counts in the magnitude of a pixel, for Winograd's guard
// (conv/winograd_guard.hpp).
//
// An output's relative error does not depend on the scale of its weights, so each weight is taken
// as a share of its output's largest. A channel's gain is in proportion to its largest share.
//
// A large value may only excuse rounding errors if every output really has it among its terms. So a
// channel that some output all but ignores, as in a block-diagonal or pruned filter, is kept apart:
// it counts as a source of errors, and never as a term.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <vector>

#include "kdispatch/detail/weights/filter.hpp"

namespace kdispatch::detail {

/// For the direct form of a 3x3 filter of one group.
class GainFinder {
 public:
  GainFinder(const FilterMatrices& direct, const FilterShape& filter)
      : direct_(direct), filter_(filter), factors_(filter.outputs), shares_(filter.inputs) {}

  std::shared_ptr<const WinogradGains> find() {
    const auto gains = std::make_shared<WinogradGains>();
    gains->read.resize(filter_.inputs);
    const float largest = scale_outputs();
    if (largest >= largest_weight) {  // then the guard refuses every patch
      gains->ignored.assign(filter_.inputs, infinity);
      return gains;
    }
    for_each_panel([&](Range outputs) { raise_shares(outputs); });
    std::vector<bool> is_ignored(filter_.inputs);
    for_each_panel([&](Range outputs) { find_ignored(outputs, is_ignored); });
    for (Index input = 0; input < filter_.inputs; ++input) {
      const float gain = shares_[input] * largest * gain_per_weight;
      const bool apart = is_ignored[input] || gain < least_gain;
      if (apart) gains->ignored.resize(filter_.inputs);
      (apart ? gains->ignored : gains->read)[input] = std::max(gain, least_gain);
    }
    return gains;
  }

 private:
  static constexpr Index taps = 9;
  static constexpr float infinity = std::numeric_limits<float>::infinity();
  /// An output ignores a channel or a tap where its shares are below this part of the channels'
  /// own.
  static constexpr float ignored_part = 0x1p-8F;
  /// With it, a sum over 2048 channels overflows no sooner than the largest weight times an input.
  static constexpr float gain_per_weight = 0x1p-11F;
  /// Even a channel without weights may overflow in the transforms. With this gain the guard sees
  /// it.
  static constexpr float least_gain = 0x1p-58F;
  /// Larger weights may overflow in Winograd's form, and smaller ones count as 0.
  static constexpr float largest_weight = 0x1p100F;
  static constexpr float least_weight = 0x1p-120F;

  using PerOutput = std::array<float, panel_width(Isa::Avx512, sizeof(float))>;

  template <class Body>
  void for_each_panel(const Body& body) const {
    for_each_range(filter_.outputs, direct_.first.row, body);
  }

  /// Raises each of `most` to `scale` times its output's share at that input and tap.
  void raise(PerOutput& most, Range outputs, Index input, Index tap, float scale = 1) const {
    const float* const row = direct_.from(0, tap * filter_.inputs + input, outputs.begin).data;
    const float* const factors = &factors_[outputs.begin];
    for (Index i = 0; i < outputs.size(); ++i) {
      const float share = std::abs(row[i]) * factors[i] * scale;
      most[i] = std::max(most[i], share);
    }
  }

  PerOutput shares_of(Range outputs, Index input) const {
    PerOutput most{};
    for (Index tap = 0; tap < taps; ++tap) raise(most, outputs, input, tap);
    return most;
  }

  /// Sets `factors_`, and returns the largest weight. It is infinite if one is NaN.
  float scale_outputs() {
    float largest = 0;
    for_each_panel([&](Range outputs) {
      PerOutput most{};
      for (Index k = 0; k < filter_.depth(); ++k) {
        const float* const row = direct_.from(0, k, outputs.begin).data;
        for (Index i = 0; i < outputs.size(); ++i)
          most[i] = std::max(most[i], std::isnan(row[i]) ? infinity : std::abs(row[i]));
      }
      for (Index i = 0; i < outputs.size(); ++i) {
        largest = std::max(largest, most[i]);
        factors_[outputs.begin + i] = most[i] >= least_weight ? 1 / most[i] : 0;
      }
    });
    return largest;
  }

  void raise_shares(Range outputs) {
    for (Index input = 0; input < filter_.inputs; ++input) {
      const PerOutput shares = shares_of(outputs, input);
      shares_[input] = std::max(shares_[input], *std::max_element(shares.begin(), shares.end()));
    }
  }

  /// Marks each channel that one of those outputs ignores, and all channels if one ignores a tap.
  void find_ignored(Range outputs, std::vector<bool>& is_ignored) const {
    const auto any_below = [&](const PerOutput& shares, float limit) {
      for (Index i = 0; i < outputs.size(); ++i) {
        if (shares[i] < limit && factors_[outputs.begin + i] != 0) return true;
      }
      return false;
    };
    std::array<PerOutput, taps> of_taps{};
    for (Index input = 0; input < filter_.inputs; ++input) {
      if (any_below(shares_of(outputs, input), shares_[input] * ignored_part))
        is_ignored[input] = true;
      for (Index tap = 0; tap < taps && shares_[input] >= least_weight; ++tap)
        raise(of_taps[tap], outputs, input, tap, 1 / shares_[input]);
    }
    for (const PerOutput& shares : of_taps) {
      if (any_below(shares, ignored_part)) is_ignored.assign(filter_.inputs, true);
    }
  }

  const FilterMatrices& direct_;
  const FilterShape& filter_;
  std::vector<float> factors_;  ///< for each output, what turns its weights into shares
  std::vector<float> shares_;   ///< the largest of each input channel
};

}  // namespace kdispatch::detail
