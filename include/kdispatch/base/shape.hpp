// Arithmetic on extents and strides, apart from any element type.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <optional>
#include <ostream>

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/base/fail.hpp"

namespace kdispatch {
template <class T, std::size_t Rank>
class View;
}  // namespace kdispatch

namespace kdispatch::detail {

/// Selects the constructor of `View` that skips the checks, for a view derived from a checked one.
struct Unchecked {};

template <std::size_t Rank>
using Indices = std::array<Index, Rank>;

/// Lets a braced list mix integer types without narrowing.
struct AnyInteger {
  template <std::integral Integer>
  constexpr AnyInteger(Integer integer)  // NOLINT(google-explicit-constructor)
      : value(static_cast<Index>(integer)) {
    if (integer > 0 && value < 0) fail("view: ", +integer, " overflows a signed 64-bit index");
  }

  Index value;
};

template <std::size_t Rank>
using IntegerList = AnyInteger[Rank];  // NOLINT(*-avoid-c-arrays): braces deduce only these

template <std::size_t Rank>
constexpr Indices<Rank> to_indices(const IntegerList<Rank>& list) {
  Indices<Rank> indices{};
  for (std::size_t axis = 0; axis < Rank; ++axis) indices[axis] = list[axis].value;
  return indices;
}

template <std::integral Integer, std::size_t Rank>
constexpr Indices<Rank> to_indices(const std::array<Integer, Rank>& list) {
  Indices<Rank> indices{};
  for (std::size_t axis = 0; axis < Rank; ++axis) indices[axis] = AnyInteger(list[axis]).value;
  return indices;
}

/// Prints as [2, 3] in messages.
template <std::size_t Rank>
struct Listed {
  Indices<Rank> values;

  friend std::ostream& operator<<(std::ostream& out, const Listed& listed) {
    out << '[';
    const char* separator = "";
    for (const Index value : listed.values) {
      out << separator << value;
      separator = ", ";
    }
    return out << ']';
  }
};

template <std::size_t Rank>
constexpr Listed<Rank> listed(const Indices<Rank>& values) {
  return {values};
}

/// Returns the number of elements, and fails if it overflows. An axis of extent 0 counts as 1 in
/// that test, so that the product of any of the extents is safe to compute later.
template <std::size_t Rank>
constexpr Index checked_count(const Indices<Rank>& extents) {
  Index count = 1;
  bool empty = false;
  for (const Index extent : extents) {
    if (extent < 0) fail("view: extents ", listed(extents), " must not be negative");
    empty |= extent == 0;
    if (extent > 0 && __builtin_mul_overflow(count, extent, &count)) {
      fail("view: extents ", listed(extents), " overflow a 64-bit element count");
    }
  }
  return empty ? 0 : count;
}

template <std::size_t Rank>
constexpr Indices<Rank> dense_strides(const Indices<Rank>& extents) {
  checked_count(extents);
  Indices<Rank> strides{};
  Index stride = 1;
  for (std::size_t axis = Rank; axis-- > 0;) {
    strides[axis] = stride;
    stride *= extents[axis] > 0 ? extents[axis] : 1;
  }
  return strides;
}

template <std::size_t Rank>
constexpr void check_offsets_fit(const Indices<Rank>& extents, const Indices<Rank>& strides,
                                 Index element_bytes) {
  Index span = 0;
  bool overflow = false;
  for (std::size_t axis = 0; axis < Rank; ++axis) {
    if (extents[axis] <= 1) continue;
    Index reach = 0;
    overflow |= __builtin_mul_overflow(extents[axis] - 1, strides[axis], &reach);
    overflow |= reach < 0 ? __builtin_sub_overflow(span, reach, &span)
                          : __builtin_add_overflow(span, reach, &span);
  }
  // A quarter of the range leaves room to add and subtract the spans of two views.
  if (overflow || span > max_index / 4 / element_bytes) {
    fail("view: extents ", listed(extents), " with strides ", listed(strides),
         " overflow a 64-bit offset");
  }
}

/// The element offsets that a view with no empty axis lies between.
template <std::size_t Rank>
constexpr Range offset_range(const Indices<Rank>& extents, const Indices<Rank>& strides) {
  Range range{0, 1};
  for (std::size_t axis = 0; axis < Rank; ++axis) {
    const Index reach = (extents[axis] - 1) * strides[axis];
    range.begin += reach < 0 ? reach : 0;
    range.end += reach > 0 ? reach : 0;
  }
  return range;
}

/// Strides that visit the same elements in the same order under the extents `to`, if any do.
template <std::size_t From, std::size_t To>
constexpr std::optional<Indices<To>> reshaped_strides(const Indices<From>& extents,
                                                      const Indices<From>& strides,
                                                      const Indices<To>& to) {
  Indices<To> result{};
  std::size_t source = From;
  Index run = 1;  // elements left in the evenly spaced run that is being handed out
  Index step = 1;
  for (std::size_t axis = To; axis-- > 0;) {
    while (run % to[axis] != 0) {
      --source;
      if (extents[source] == 1) continue;
      if (run == 1) step = strides[source];
      if (strides[source] != step * run) return std::nullopt;
      run *= extents[source];
    }
    result[axis] = step;
    step *= to[axis];
    run /= to[axis];
  }
  return result;
}

}  // namespace kdispatch::detail
