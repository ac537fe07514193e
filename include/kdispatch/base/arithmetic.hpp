// Arithmetic on indices and ranges of them.
#pragma once

#include <limits>

#include "kdispatch/base/compilers.hpp"
#include "kdispatch/base/index.hpp"

namespace kdispatch::detail {

inline constexpr Index max_index = std::numeric_limits<Index>::max();
inline constexpr Index cache_line = 64;

constexpr Index magnitude(Index value) { return value < 0 ? -value : value; }
constexpr Index ceil_div(Index value, Index step) {
  return value / step + (value % step != 0 ? 1 : 0);
}
constexpr Index round_up(Index value, Index step) { return ceil_div(value, step) * step; }
constexpr Index round_down(Index value, Index step) { return value / step * step; }

/// A stride for rows of `count` elements: an odd number of cache lines, so that they fall into
/// different cache sets.
template <class T>
constexpr Index padded_stride(Index count) {
  constexpr Index line = cache_line / Index{sizeof(T)};
  return (ceil_div(count, line) | 1) * line;
}

/// Returns the distance in rows between the starts of `streams` sequential reads that together
/// cover `count` rows. The distance is made odd where that wastes little, so that the streams do
/// not hit the same cache sets together.
constexpr Index stream_distance(Index count, Index streams) {
  const Index distance = ceil_div(count, streams);
  return distance >= 32 ? distance | 1 : distance;
}

/// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  constexpr Index size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  /// Returns the part of this range that starts at `first` and has at most `count` elements.
  constexpr Range from(Index first, Index count) const {
    return {first, end - first < count ? end : first + count};
  }

  friend constexpr bool operator==(const Range&, const Range&) = default;
};

/// Part `part` of [0, total) cut into `parts` whose sizes differ by at most one.
constexpr Range even_part(Index total, Index parts, Index part) {
  if (parts == 1) return {0, total};  // a division takes up to 90 cycles
  const Index size = total / parts;
  const Index longer = total % parts;
  const Index begin = part * size + (part < longer ? part : longer);
  return {begin, begin + size + (part < longer ? 1 : 0)};
}

/// The same with inner boundaries at multiples of `step`.
constexpr Range even_part(Index total, Index parts, Index part, Index step) {
  const Range steps = even_part(ceil_div(total, step), parts, part);
  return {steps.begin * step, steps.end * step < total ? steps.end * step : total};
}

constexpr Range even_part(Range whole, Index parts, Index part, Index step) {
  if (parts == 1) return whole;
  const Range inner = even_part(whole.size(), parts, part, step);
  return {whole.begin + inner.begin, whole.begin + inner.end};
}

/// Calls `body(range)` for consecutive ranges of `step` that cover `whole`, and once if that is
/// empty: with k = 0 the epilogue still runs.
template <class Body>
void for_each_range(Range whole, Index step, const Body& body) {
  do {
    const Range part = whole.from(whole.begin, step);
    body(part);
    whole.begin = part.end;
  } while (!whole.empty());
}

template <class Body>
void for_each_range(Index total, Index step, const Body& body) {
  for_each_range(Range{0, total}, step, body);
}

/// A product of extents as an amount of work, which cannot overflow.
template <class... Extents>
constexpr double volume(Extents... extents) {
  return (static_cast<double>(extents) * ...);
}

/// `volume` as an integer. It saturates at 2^48, far beyond any real problem and far below
/// overflow.
template <class... Extents>
constexpr Index bounded_volume(Extents... extents) {
  return static_cast<Index>(volume(extents...) < 0x1p48 ? volume(extents...) : 0x1p48);
}

}  // namespace kdispatch::detail
