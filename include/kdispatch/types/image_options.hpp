// The options of pooling, group norm and resizing.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "kdispatch/base/index.hpp"
#include "kdispatch/base/names.hpp"
#include "kdispatch/types/activation.hpp"
#include "kdispatch/types/window.hpp"

namespace kdispatch {

/// The options of `max_pool2d` and `average_pool2d`.
struct PoolOptions {
  /// The size of the window, as `3` or `{3, 2}`. It is the whole image unless given.
  detail::OptionalSize window{};
  /// The step from one window to the next. It is the window's size unless given.
  detail::OptionalSize stride{};
  /// Less than the window on each side. It never wins a maximum.
  Padding padding{};
  /// Whether an average counts the padding as zeros, or leaves it out.
  bool count_padding = true;
  /// Keeps a last window that reaches past the padding, unless it would start past the image.
  bool ceil_mode = false;
};

/// The options of `group_norm`.
struct GroupNormOptions {
  /// It must divide the channels. As many groups as channels make instance norm.
  Index groups = 1;
  /// Added to the variance.
  double epsilon = 1e-5;
  /// Applied last.
  Activation activation = Activation::None;
  /// The slope of `LeakyRelu` below 0.
  float negative_slope = detail::usual_negative_slope<float>;
};

/// How `resize2d` makes an output pixel.
enum class Interpolation : std::uint8_t {
  Nearest,   ///< output i takes input floor(i * inputs / outputs)
  Bilinear,  ///< between the centres of the pixels, with no antialiasing
};

/// The options of `resize2d`.
struct ResizeOptions {
  /// How an output pixel is made.
  Interpolation mode = Interpolation::Nearest;
  /// For `Bilinear`: the centres of the corner pixels coincide, and not the images' edges.
  bool align_corners = false;
};

namespace detail {
inline constexpr std::array<std::string_view, 2> interpolation_names{"nearest", "bilinear"};
}  // namespace detail

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, Interpolation mode) {
  return out << detail::name_of(mode, detail::interpolation_names);
}

}  // namespace kdispatch
