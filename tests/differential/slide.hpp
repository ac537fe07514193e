// The geometry that convolution and pooling share.
#pragma once

#include "differential/draw.hpp"

namespace differential {

/// How a window moves over an image.
struct Slide {
  kd::HeightWidth window = 1;
  kd::HeightWidth stride = 1;
  kd::HeightWidth dilation = 1;
  kd::Padding padding{};
  /// Whether it moves over the output, a stride for each pixel of the input.
  bool transposed = false;

  Index rows_spanned() const { return (window.height - 1) * dilation.height + 1; }
  Index cols_spanned() const { return (window.width - 1) * dilation.width + 1; }

  void describe(Draw& draw) const {
    draw.note("window", window);
    draw.note("stride", stride);
    draw.note("dilation", dilation);
    draw.note("padding", padding);
  }

  /// An image that holds at least one window.
  kd::HeightWidth draw_image(Draw& draw, Index spare) const {
    describe(draw);
    return {std::max<Index>(rows_spanned() - padding.top - padding.bottom, 1) +
                draw.random.between(0, spare),
            std::max<Index>(cols_spanned() - padding.left - padding.right, 1) +
                draw.random.between(0, spare)};
  }

  Extents<4> output(const Extents<4>& x, Index channels) const {
    return {x[0], channels,
            (x[2] + padding.top + padding.bottom - rows_spanned()) / stride.height + 1,
            (x[3] + padding.left + padding.right - cols_spanned()) / stride.width + 1};
  }

  /// Calls `body(tap, pixel)`, both in row-major order, for the taps of output `at` that lie in
  /// `x`.
  template <class Body>
  void for_each_tap(const Extents<4>& x, const Extents<4>& at, const Body& body) const {
    for (Index i = 0; i < window.height; ++i) {
      for (Index j = 0; j < window.width; ++j) {
        const Index row = source(at[2], stride.height, i * dilation.height - padding.top);
        const Index col = source(at[3], stride.width, j * dilation.width - padding.left);
        if (row < 0 || row >= x[2] || col < 0 || col >= x[3]) continue;
        body(i * window.width + j, row * x[3] + col);
      }
    }
  }

  /// Negative if there is none.
  Index source(Index at, Index step, Index offset) const {
    if (!transposed) return at * step + offset;
    return (at - offset) % step == 0 ? (at - offset) / step : -1;
  }
};

inline Extents<4> place_of(Index i, const Extents<4>& y) {
  return {i / y[3] / y[2] / y[1], i / y[3] / y[2] % y[1], i / y[3] % y[2], i % y[3]};
}

}  // namespace differential
