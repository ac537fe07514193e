// How a window moves over an image.
#pragma once

#include <concepts>
#include <optional>
#include <ostream>

#include "kdispatch/base/index.hpp"

namespace kdispatch {

/// One value for both axes, or {height, width}.
struct HeightWidth {
  constexpr HeightWidth(std::integral auto both) : HeightWidth(both, both) {}
  constexpr HeightWidth(std::integral auto down, std::integral auto across)
      : height(static_cast<Index>(down)), width(static_cast<Index>(across)) {}

  friend constexpr bool operator==(const HeightWidth&, const HeightWidth&) = default;

  Index height;
  Index width;
};

namespace detail {

/// Takes `3` or `{3, 2}`, which a plain `std::optional` would not.
struct OptionalSize {
  constexpr OptionalSize() = default;
  template <class... Values>
  requires std::constructible_from<HeightWidth, Values...>
  constexpr OptionalSize(Values... values) : size(std::in_place, values...) {}

  std::optional<HeightWidth> size;
};

}  // namespace detail

/// One value for all sides, {height, width} for both ends of each axis, or {top, left, bottom,
/// right}.
struct Padding {
  constexpr Padding() = default;
  constexpr Padding(std::integral auto all) : Padding(all, all) {}
  constexpr Padding(std::integral auto height, std::integral auto width)
      : Padding(height, width, height, width) {}
  constexpr Padding(std::integral auto above, std::integral auto before, std::integral auto below,
                    std::integral auto after)
      : top(static_cast<Index>(above)),
        left(static_cast<Index>(before)),
        bottom(static_cast<Index>(below)),
        right(static_cast<Index>(after)) {}

  friend constexpr bool operator==(const Padding&, const Padding&) = default;

  Index top = 0;
  Index left = 0;
  Index bottom = 0;
  Index right = 0;
};

inline std::ostream& operator<<(std::ostream& out, const HeightWidth& size) {
  return out << size.height << 'x' << size.width;
}

inline std::ostream& operator<<(std::ostream& out, const Padding& padding) {
  return out << padding.top << ':' << padding.left << ':' << padding.bottom << ':' << padding.right;
}

}  // namespace kdispatch
