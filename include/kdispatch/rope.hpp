#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cstdint>
#include <vector>

#include "kdispatch/detail/base/wrong_argument.hpp"
#include "kdispatch/detail/rows/rope.hpp"
#include "kdispatch/detail/rows/rope_frequencies.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/rope_options.hpp"
#include "kdispatch/rope_scaling_options.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// The usual frequencies for the first `dim` elements of a head: base^(-2i / dim).
inline std::vector<float> rope_frequencies(Index dim, double base = 10000) {
  return detail::frequencies_of(dim, base);
}

inline std::vector<float> rope_frequencies(Index dim, double base, const Llama3Scaling& scaling) {
  return detail::frequencies_of(dim, base, scaling);
}

/// YaRN also sets `RopeOptions::magnitude`.
inline std::vector<float> rope_frequencies(Index dim, double base, const YarnScaling& scaling) {
  return detail::frequencies_of(dim, base, scaling);
}

/// Rotary embedding of [batch, heads, tokens, dim]: pair i of each head turns by the token's
/// position times `frequencies[i]`. `positions` is [batch, tokens], where an extent of 1
/// broadcasts. With fewer than dim / 2 frequencies, the rest of the head is copied. `y` may be
/// exactly `x`.
template <detail::AnyDispatcher D>
void rope(const D& dispatcher, const View<const float, 4>& x,
          const View<const std::int64_t, 2>& positions, const View<const float, 1>& frequencies,
          const View<float, 4>& y, const RopeOptions& options = {}) {
  detail::run_rope(detail::Call(dispatcher), x, positions, frequencies, y, options);
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void rope(const View<const float, 4>& x, const View<const std::int64_t, 2>& positions,
          const View<const float, 1>& frequencies, const View<float, 4>& y,
          const RopeOptions& options = {}) {
  rope(D{}, x, positions, frequencies, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(rope, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(positions, View<const std::int64_t, 2>),
                               KDISPATCH_ARGUMENT(frequencies, View<const float, 1>),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const RopeOptions& = {});

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
