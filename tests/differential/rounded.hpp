// Rounds activations as `quantize_activations` does. A reference that starts from the rounded
// values needs no allowance for that rounding, which is often as large as the result.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "differential/bounded.hpp"
#include "support/quantized.hpp"

namespace differential {

/// Which magnitude gets the code 127 under `coarse_activations`. The CPU and the path decide.
enum class CoarseRange : std::uint8_t {
  Elements,  ///< the largest of the elements, as for all other weights
  Pairs,     ///< the largest of those and of the sums of two neighbours
};

/// The largest magnitude in a run, or a floor.
inline Bounded range_of(std::span<const Bounded> run, CoarseRange kind) {
  double low = 0x1p-119;
  double high = low;
  const auto take = [&](const Bounded& x) {
    if (!std::isfinite(x.value)) return;
    low = std::max(low, x.least());
    high = std::max(high, x.most());
  };
  for (std::size_t i = 0; i < run.size(); ++i) {
    take(run[i]);
    if (kind == CoarseRange::Pairs && i % 2 == 1) take(run[i - 1] + run[i]);
  }
  return between(low, high);
}

/// To whole 127ths of `range`. Where the errors leave open which of two codes `x` gets, as at a
/// tie, the result spans both.
inline Bounded rounded_to_byte(const Bounded& x, const Bounded& range) {
  const Bounded scale = between(range.least() / 127, range.most() / 127);
  const Bounded steps = x * between(1 / scale.most(), 1 / scale.least());
  const double doubt = steps.error + rounding(2, steps.most());
  return between(std::round(steps.value - doubt), std::round(steps.value + doubt)) * scale;
}

inline Bounded rounded_to_half(const Bounded& x) {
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
      const Bounded range = range_of(run, how.coarse ? coarse_range : CoarseRange::Elements);
      for (Bounded& x : run) {
        if (!std::isfinite(x.value)) continue;
        x = how == rounded_to_bfloat16 ? rounded_to_half(x) : rounded_to_byte(x, range);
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
