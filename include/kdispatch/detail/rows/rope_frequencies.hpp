// Computes the frequencies of the rotary embedding, base^(-2 * pair / dim). Llama 3 and YaRN extend
// a model's context by dividing the low frequencies by a factor, keeping the high ones, and
// blending those in between. They differ only in the weight of that blend, so they share one loop.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/base/fail.hpp"
#include "kdispatch/types/attention_options.hpp"

namespace kdispatch::detail {

inline void check_frequency_setting(const char* name, double value, double floor = 0,
                                    const char* floor_name = "0") {
  if (!(value > floor) || std::isinf(value))
    fail("rope_frequencies: ", name, " is ", value, ", expected a finite number above ",
         floor_name);
}

/// `kept(pair, frequency)` returns the weight of the original frequency in the blend, and is
/// clamped to [0, 1]. The remaining weight goes to the frequency divided by `factor`.
template <class Kept>
std::vector<float> blended_frequencies(Index dim, double base, double factor, const Kept& kept) {
  if (dim < 0 || dim % 2 != 0) {
    fail("rope_frequencies: dim is ", dim, ", expected an even number that is not negative");
  }
  check_frequency_setting("base", base);
  check_frequency_setting("factor", factor);
  std::vector<float> frequencies;
  for (Index pair = 0; pair < dim / 2; ++pair) {
    const double frequency = std::pow(base, -volume(2, pair) / volume(dim));
    const double share = std::clamp(kept(volume(pair), frequency), 0.0, 1.0);
    frequencies.push_back(static_cast<float>(frequency * (share + (1 - share) / factor)));
  }
  return frequencies;
}

inline std::vector<float> frequencies_of(Index dim, double base) {
  return blended_frequencies(dim, base, 1,
                             [](double /*pair*/, double /*frequency*/) { return 1.0; });
}

inline std::vector<float> frequencies_of(Index dim, double base, const Llama3Scaling& scaling) {
  const double few = scaling.low_freq_factor;
  check_frequency_setting("original_context", scaling.original_context);
  check_frequency_setting("low_freq_factor", few);
  check_frequency_setting("high_freq_factor", scaling.high_freq_factor, few, "low_freq_factor");
  return blended_frequencies(dim, base, scaling.factor, [&](double /*pair*/, double frequency) {
    const double turns = scaling.original_context * frequency / (2 * std::numbers::pi);
    return (turns - few) / (scaling.high_freq_factor - few);
  });
}

inline std::vector<float> frequencies_of(Index dim, double base, const YarnScaling& scaling) {
  check_frequency_setting("base", base, 1, "1");
  check_frequency_setting("original_context", scaling.original_context);
  check_frequency_setting("beta_slow", scaling.beta_slow);
  check_frequency_setting("beta_fast", scaling.beta_fast);
  if (scaling.beta_fast < scaling.beta_slow)
    fail("rope_frequencies: beta_fast is ", scaling.beta_fast, ", which is below beta_slow");
  const auto pair_that_turns = [&](double turns) {
    const double frequency = 2 * std::numbers::pi * turns / scaling.original_context;
    return -volume(dim) / 2 * std::log(frequency) / std::log(base);
  };
  const double fast = pair_that_turns(scaling.beta_fast);
  const double slow = pair_that_turns(scaling.beta_slow);
  const double first = std::max(scaling.truncate ? std::floor(fast) : fast, 0.0);
  const double last = std::min(scaling.truncate ? std::ceil(slow) : slow, volume(dim - 1));
  return blended_frequencies(dim, base, scaling.factor, [&](double pair, double /*frequency*/) {
    return 1 - (pair - first) / (last != first ? last - first : 1e-3);
  });
}

}  // namespace kdispatch::detail
