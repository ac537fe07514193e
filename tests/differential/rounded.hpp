// Rounds activations as `quantize_activations` does. A reference that starts from the rounded
// values needs no allowance for that rounding, which is often as large as the result.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "differential/bounded.hpp"
#include "support/quantized.hpp"

namespace differential {

/// Which magnitude gets the code 127 under `coarse_activations`. The CPU and the path decide.
enum class CoarseRange : std::uint8_t {
  Elements,  ///< the largest of the elements, as for all other weights
  Pairs,     ///< the largest of those and of the sums of two neighbours
};

/// The least and the most that the magnitude with the code 127 may be.
struct RunRange {
  double low = 0x1p-119;
  double high = low;
};

inline RunRange range_of(std::span<const Bounded> run, CoarseRange kind) {
  RunRange range;
  const auto take = [&](const Bounded& x) {
    if (!std::isfinite(x.value)) return;
    range = {std::max(range.low, x.least()), std::max(range.high, x.most())};
  };
  for (std::size_t i = 0; i < run.size(); ++i) {
    take(run[i]);
    if (kind == CoarseRange::Pairs && i % 2 == 1) take(run[i - 1] + run[i]);
  }
  return range;
}

/// To whole 127ths of `range`. Where the errors leave open which of two codes `x` gets, as at a
/// tie, the result spans both.
inline Bounded rounded_to_byte(const Bounded& x, const RunRange& range) {
  const auto code = [](double steps) { return std::round(std::clamp(steps, -127.0, 127.0)); };
  const double doubt = x.error + rounding(3, x.most());
  const double below = std::abs(x.value) - doubt;
  const double above = std::abs(x.value) + doubt;
  const double lowest = code(127 * below / (below > 0 ? range.high : range.low));
  const double highest = code(127 * above / range.low);
  return between(lowest, highest) * between(range.low / 127, range.high / 127) *
         Bounded{std::copysign(1.0, x.value)};
}

inline Bounded rounded_to_bfloat(const Bounded& x) {
  const auto nearest = [](double value) {
    const double step = 2 * half_step<kd::bfloat16>(value);
    return std::nearbyint(value / step) * step;
  };
  // The instructions for bfloat16 take a denormal as 0.
  if (x.most() < 0x1p-126)
    return between(std::min(nearest(x.value - x.error), 0.0),
                   std::max(nearest(x.value + x.error), 0.0));
  return between(nearest(x.value - x.error), nearest(x.value + x.error));
}

/// `a` has rows of `k`. What is not finite stays as it is.
inline BoundedRows rounded(BoundedRows a, Index k, Rounding how,
                           CoarseRange coarse_range = CoarseRange::Elements) {
  if (how == never_rounded) return a;
  const Index length = how == rounded_to_bfloat16 ? k : how.run;
  for (auto row = a.begin(); row != a.end(); row += k) {
    for (Index first = 0; first < k; first += length) {
      const std::span run(&row[first], static_cast<std::size_t>(std::min(length, k - first)));
      const RunRange range = range_of(run, how.coarse ? coarse_range : CoarseRange::Elements);
      for (Bounded& x : run) {
        if (!std::isfinite(x.value)) continue;
        x = how == rounded_to_bfloat16 ? rounded_to_bfloat(x) : rounded_to_byte(x, range);
      }
    }
  }
  return a;
}

/// Spans `result(range)` for both ranges, if any of the weights in it are `coarse`.
template <class Result>
BoundedRows for_either_range(bool coarse, const Result& result) {
  BoundedRows rows = result(CoarseRange::Elements);
  if (!coarse) return rows;
  const BoundedRows others = result(CoarseRange::Pairs);
  std::transform(rows.begin(), rows.end(), others.begin(), rows.begin(), either);
  return rows;
}

}  // namespace differential
