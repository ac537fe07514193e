// The weights by which Winograd's guard (conv/winograd_guard.hpp) sums a pixel's channels into one
// magnitude. They are called gains.
//
// Scaling all the weights of an output does not change its relative error. So each weight is first
// divided by the largest of its output, which gives its share. The gain of an input channel is in
// proportion to its largest share in any output.
//
// A large value under the filter makes an output's terms large, and so excuses a large rounding
// error. That does not hold if the output all but ignores the value's channel, as in a pruned or
// block-diagonal filter. The gains of such channels are listed apart, as `ignored`: the guard
// counts those channels as a source of errors, and never as an excuse.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <vector>

#include "kdispatch/detail/weights/filter.hpp"

namespace kdispatch::detail {

/// For the direct form of a 3x3 filter of one group. Saved weights do not hold the gains, so
/// loading runs this too.
class GainFinder {
 public:
  GainFinder(const FilterMatrices& direct, const FilterShape& filter)
      : direct_(direct),
        filter_(filter),
        factors_(filter.outputs),
        most_(filter.inputs),
        least_(filter.inputs, infinity) {}

  std::shared_ptr<const WinogradGains> find() {
    const auto gains = std::make_shared<WinogradGains>();
    gains->read.resize(filter_.inputs);
    const float largest = scale_outputs();
    if (largest >= largest_weight) {  // then the guard refuses every patch
      gains->ignored.assign(filter_.inputs, infinity);
      return gains;
    }
    for_each_panel([&](Range outputs) { bound_shares(outputs); });
    bool ignores_a_tap = false;
    for_each_panel([&](Range outputs) { ignores_a_tap |= any_ignores_a_tap(outputs); });
    for (Index input = 0; input < filter_.inputs; ++input) {
      const float gain = most_[input] * largest * gain_per_weight;
      const bool apart =
          ignores_a_tap || least_[input] < most_[input] * ignored_part || gain < least_gain;
      if (apart) gains->ignored.resize(filter_.inputs);
      (apart ? gains->ignored : gains->read)[input] = std::max(gain, least_gain);
    }
    return gains;
  }

 private:
  static constexpr Index taps = 9;
  static constexpr float infinity = std::numeric_limits<float>::infinity();
  /// An output ignores a channel if its shares there are all below this part of the channel's
  /// largest. It ignores a tap if that holds at the tap in every channel.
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

  /// The least of `shares`, leaving out the outputs whose weights are all 0.
  float least_of(const PerOutput& shares, Range outputs) const {
    float least = infinity;
    for (Index i = 0; i < outputs.size(); ++i)
      least = std::min(least, factors_[outputs.begin + i] != 0 ? shares[i] : infinity);
    return least;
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

  /// Updates `most_` and `least_` with the shares of these outputs.
  void bound_shares(Range outputs) {
    for (Index input = 0; input < filter_.inputs; ++input) {
      PerOutput shares{};
      for (Index tap = 0; tap < taps; ++tap) raise(shares, outputs, input, tap);
      most_[input] = std::max(most_[input], *std::max_element(shares.begin(), shares.end()));
      least_[input] = std::min(least_[input], least_of(shares, outputs));
    }
  }

  bool any_ignores_a_tap(Range outputs) const {
    for (Index tap = 0; tap < taps; ++tap) {
      PerOutput shares{};
      for (Index input = 0; input < filter_.inputs; ++input) {
        if (most_[input] >= least_weight) raise(shares, outputs, input, tap, 1 / most_[input]);
      }
      if (least_of(shares, outputs) < ignored_part) return true;
    }
    return false;
  }

  const FilterMatrices& direct_;
  const FilterShape& filter_;
  std::vector<float> factors_;  ///< for each output, what turns its weights into shares
  /// Each output has a largest share in each input channel. These are the extremes of those.
  std::vector<float> most_;
  std::vector<float> least_;
};

}  // namespace kdispatch::detail
