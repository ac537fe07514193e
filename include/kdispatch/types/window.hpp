// How a window moves over an image.
#pragma once

#include <concepts>
#include <optional>
#include <ostream>

#include "kdispatch/base/index.hpp"

namespace kdispatch {

/// One value for both axes, or {height, width}.
struct HeightWidth {
  /// The same value for both axes.
  constexpr HeightWidth(std::integral auto both) : HeightWidth(both, both) {}
  /// A height and a width.
  constexpr HeightWidth(std::integral auto down, std::integral auto across)
      : height(static_cast<Index>(down)), width(static_cast<Index>(across)) {}

  /// True if all fields are equal.
  friend constexpr bool operator==(const HeightWidth&, const HeightWidth&) = default;

  Index height;  ///< down the image
  Index width;   ///< across the image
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
  /// No padding.
  constexpr Padding() = default;
  /// The same padding on all four sides.
  constexpr Padding(std::integral auto all) : Padding(all, all) {}
  /// `height` at the top and the bottom, and `width` on the left and the right.
  constexpr Padding(std::integral auto height, std::integral auto width)
      : Padding(height, width, height, width) {}
  /// The padding at the top, the left, the bottom and the right.
  constexpr Padding(std::integral auto above, std::integral auto before, std::integral auto below,
                    std::integral auto after)
      : top(static_cast<Index>(above)),
        left(static_cast<Index>(before)),
        bottom(static_cast<Index>(below)),
        right(static_cast<Index>(after)) {}

  /// True if all fields are equal.
  friend constexpr bool operator==(const Padding&, const Padding&) = default;

  Index top = 0;     ///< rows above the image
  Index left = 0;    ///< columns before it
  Index bottom = 0;  ///< rows below it
  Index right = 0;   ///< columns after it
};

/// Prints the height and the width, as in `3x2`.
inline std::ostream& operator<<(std::ostream& out, const HeightWidth& size) {
  return out << size.height << 'x' << size.width;
}

/// Prints `top:left:bottom:right`.
inline std::ostream& operator<<(std::ostream& out, const Padding& padding) {
  return out << padding.top << ':' << padding.left << ':' << padding.bottom << ':' << padding.right;
}

}  // namespace kdispatch
