#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/detail/rows/rope.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/rope_options.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// The usual frequencies for the first `dim` elements of a head: base^(-2i / dim).
inline std::vector<float> rope_frequencies(Index dim, double base = 10000) {
  if (dim < 0 || dim % 2 != 0) {
    detail::fail("rope_frequencies: dim is ", dim,
                 ", expected an even number that is not negative");
  }
  if (!(base > 0) || std::isinf(base)) {
    detail::fail("rope_frequencies: base is ", base, ", expected a finite positive number");
  }
  std::vector<float> frequencies;
  for (Index i = 0; i < dim; i += 2) {
    frequencies.push_back(
        static_cast<float>(std::pow(base, -detail::volume(i) / detail::volume(dim))));
  }
  return frequencies;
}

namespace detail {

inline Rotation checked_rotation(const char* op, const View<const float, 1>& frequencies,
                                 const RopeOptions& options, Index dim) {
  if (frequencies.extent(0) > dim / 2) {
    fail(op, ": frequencies has ", frequencies.extent(0), " elements, expected at most the ",
         dim / 2, " pairs of a head of ", dim);
  }
  if (options.style != RopeStyle::HalfSplit && options.style != RopeStyle::Interleaved) {
    fail(op, ": style ", static_cast<int>(options.style), " is not a RopeStyle");
  }
  return {frequencies, options.style == RopeStyle::Interleaved};
}

}  // namespace detail

/// Rotary embedding of [batch, heads, tokens, dim]: pair i of each head turns by the token's
/// position times `frequencies[i]`. `positions` is [batch, tokens], where an extent of 1
/// broadcasts. With fewer than dim / 2 frequencies, the rest of the head is copied. `y` may be
/// exactly `x`.
template <detail::AnyDispatcher D>
void rope(const D& dispatcher, const View<const float, 4>& x,
          const View<const std::int64_t, 2>& positions, const View<const float, 1>& frequencies,
          const View<float, 4>& y, const RopeOptions& options = {}) {
  constexpr const char* op = "rope";
  detail::check_row_op(op, x, y);
  const auto each_position =
      detail::broadcast(op, "positions", positions, detail::Indices<2>{x.extent(0), x.extent(2)});
  const detail::Rotation rotation = detail::checked_rotation(op, frequencies, options, x.extent(3));
  detail::check_apart(op, "y", y, "positions", positions);
  detail::check_apart(op, "y", y, "frequencies", frequencies);
  detail::run_rope(dispatcher, std::array{detail::RopeJob{x, y}}, rotation, each_position);
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void rope(const View<const float, 4>& x, const View<const std::int64_t, 2>& positions,
          const View<const float, 1>& frequencies, const View<float, 4>& y,
          const RopeOptions& options = {}) {
  rope(D{}, x, positions, frequencies, y, options);
}

}  // namespace kdispatch
