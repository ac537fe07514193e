// Convolution and pooling.
#pragma once

#include <optional>

#include "differential/draw.hpp"

namespace differential {

/// How a window moves over an image.
struct Slide {
  kd::HeightWidth window = 1;
  kd::HeightWidth stride = 1;
  kd::HeightWidth dilation = 1;
  kd::Padding padding{};

  Index rows_spanned() const { return (window.height - 1) * dilation.height + 1; }
  Index cols_spanned() const { return (window.width - 1) * dilation.width + 1; }

  /// An image that holds at least one window.
  kd::HeightWidth draw_image(Draw& draw, Index spare) const {
    draw.note("window", window);
    draw.note("stride", stride);
    draw.note("dilation", dilation);
    draw.note("padding", padding);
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
        const Index row = at[2] * stride.height + i * dilation.height - padding.top;
        const Index col = at[3] * stride.width + j * dilation.width - padding.left;
        if (row < 0 || row >= x[2] || col < 0 || col >= x[3]) continue;
        body(i * window.width + j, row * x[3] + col);
      }
    }
  }
};

inline Extents<4> place_of(Index i, const Extents<4>& y) {
  return {i / y[3] / y[2] / y[1], i / y[3] / y[2] % y[1], i / y[3] % y[2], i % y[3]};
}

/// With k products for each output: k + 8 roundings of the sum of |x w|, |bias| and |residual|.
/// Winograd mixes the pixels of a tile, so for it max |x| of the ordinary pixels counts for each
/// tap as well, padding too.
inline void expect_convolution(Draw& draw, const kd::View<float, 4>& x, const kd::View<float, 4>& w,
                               const kd::View<float, 4>& y, const Slide& slide,
                               const kd::ConvOptions& options, bool winograd) {
  const Values pixels = values_of(x.permuted({0, 2, 3, 1}));
  const Values weights = values_of(w.permuted({0, 2, 3, 1}));
  const Values residual = options.residual ? values_of(*options.residual) : Values(y.size());
  const double largest = std::min(largest_magnitude(pixels), 1.0);
  const Index inputs = w.extent(1);
  const Index taps = w.extent(2) * w.extent(3);
  Values expected(y.size());
  Values bound(y.size());
  for (Index i = 0; i < y.size(); ++i) {
    const Extents<4> at = place_of(i, y.extents());
    const Index first_input = at[1] / (y.extent(1) / options.groups) * inputs;
    const double bias = options.bias ? (*options.bias)(at[1]) : 0;
    double sum = bias + residual[i];
    double magnitude = std::abs(bias) + std::abs(residual[i]);
    slide.for_each_tap(x.extents(), at, [&](Index tap, Index pixel) {
      const Index from = (at[0] * x.extent(2) * x.extent(3) + pixel) * x.extent(1) + first_input;
      for (Index input = 0; input < inputs; ++input) {
        const double weight = weights[(at[1] * taps + tap) * inputs + input];
        sum += pixels[from + input] * weight;
        if (!winograd || std::abs(pixels[from + input]) > 1)
          magnitude += std::abs(pixels[from + input] * weight);
      }
    });
    expected[i] = sum;
    for (Index j = 0; winograd && j < taps * inputs; ++j) {
      magnitude += largest * std::abs(weights[at[1] * taps * inputs + j]);
    }
    bound[i] = rounding(inputs * taps + 8, magnitude);
  }
  draw.expect(y, activated(expected, options.activation), bound);
}

inline Problem draw_conv(Draw& draw) {
  Random& random = draw.random;
  const auto pair = [&](Index most) {
    return kd::HeightWidth{random.between(1, most), random.between(1, most)};
  };
  const auto pad = [&] { return random.between(0, 3); };
  Slide slide;
  Index groups = 1;
  Index inputs = draw.extent(40);
  Index outputs = draw.extent(70);
  bool packed = random.one_in(2);
  Index spare = 12;
  const bool may_transform = draw.flavour != Flavour::Denormal;  // its transforms scale denormals
  if (random.one_in(draw.flavour == Flavour::Extreme ? 2
                                                     : 8)) {  // large enough for Winograd to pay
    slide = {.window = 3, .padding = random.between(0, 1)};
    inputs = random.between(16, 40), outputs = random.between(16, 40), spare = 20, packed = true;
  } else if (!random.one_in(5)) {
    slide.window = random.one_in(2) ? 3 : pair(5);
    if (random.one_in(2)) slide.stride = pair(3);
    if (random.one_in(4)) slide.dilation = pair(3);
    if (!random.one_in(3)) slide.padding = {pad(), pad(), pad(), pad()};
    if (random.one_in(4)) {  // depthwise, or nearly
      groups = random.between(2, 40), inputs = random.among({1, 1, 1, 4});
      outputs = random.among({1, 1, 2, 4});
      if (inputs == 1 && random.one_in(3)) groups = random.between(2, 5), spare = 70;
    } else if (random.one_in(4)) {
      groups = random.between(2, 3), inputs = draw.extent(12), outputs = draw.extent(20);
    }
  }
  const bool winograd = packed && may_transform && slide.window == 3 && slide.stride == 1 &&
                        slide.dilation == 1 && groups == 1 && std::min(inputs, outputs) >= 8;

  const kd::HeightWidth size = slide.draw_image(draw, spare);
  const auto x = draw.image("x", {random.between(1, 2), groups * inputs, size.height, size.width});
  const auto w = draw.input<float, 4>(
      "w", {groups * outputs, inputs, slide.window.height, slide.window.width});
  const auto y = draw.image("y", slide.output(x.extents(), groups * outputs));
  draw.season(x);
  if (draw.flavour == Flavour::Extreme && !x.empty()) {  // as rasters mark a pixel with no data
    const auto anywhere = [&](Index axis) { return random.between(0, x.extent(axis) - 1); };
    x(anywhere(0), anywhere(1), anywhere(2), anywhere(3)) =
        random.among({std::numeric_limits<float>::lowest(), 9.97e36F, 1e20F, -999.0F});
  }
  kd::ConvOptions options{slide.stride, slide.padding, slide.dilation, groups};
  options.activation = draw.activation();
  if (random.one_in(2)) options.bias = draw.input<float, 1>("bias", {groups * outputs});
  if (random.one_in(3))
    options.residual = random.one_in(2) ? y : draw.image("residual", y.extents());
  draw.note("groups", groups);
  draw.note("packed", packed);
  draw.note("has_residual", options.residual.has_value());
  expect_convolution(draw, x, w, y, slide, options, winograd);

  std::optional<kd::PackedConvWeights> weights;
  const kd::RuntimeDispatcher packer{{.reproducible = !winograd}};
  if (packed) weights = kd::pack_conv_weights(packer, w, options);
  return draw.finish(winograd ? "conv2d, Winograd allowed" : "conv2d", [=](const auto& on) {
    weights ? kd::conv2d(on, x, *weights, y, options) : kd::conv2d(on, x, w, y, options);
  });
}

/// A maximum is exact. An average of k values is within k + 2 roundings of the average of |x|.
template <bool Averages>
Problem draw_pool(Draw& draw) {
  Random& random = draw.random;
  Slide slide{.window = {random.between(1, 5), random.between(1, 5)},
              .stride = {random.between(1, 3), random.between(1, 3)}};
  const bool large = random.one_in(10);
  if (large) slide.window = {random.between(8, 40), random.between(130, 140)};
  const auto pad = [&](Index window) { return random.between(0, std::min<Index>(window - 1, 4)); };
  if (random.one_in(2)) {
    slide.padding = {pad(slide.window.height), pad(slide.window.width), pad(slide.window.height),
                     pad(slide.window.width)};
  }
  const kd::HeightWidth size = slide.draw_image(draw, large ? 1 : 12);
  const auto x = draw.image("x", {random.between(1, 2), draw.extent(70), size.height, size.width});
  const auto y = draw.image("y", slide.output(x.extents(), x.extent(1)));
  draw.season(x);
  if (const double factor = draw.extreme_size<float>(); factor > 1)
    for_each_element(x,
                     [&](float& value) { value = static_cast<float>(factor * std::abs(value)); });
  const kd::PoolOptions options{slide.window, slide.stride, slide.padding, random.one_in(2)};
  draw.note("count_padding", options.count_padding);

  Values expected(y.size());
  Values bound(y.size());
  for (Index i = 0; i < y.size(); ++i) {
    const Extents<4> at = place_of(i, y.extents());
    double sum = 0;
    double magnitude = 0;
    double top = -infinity;
    Index count = 0;
    slide.for_each_tap(x.extents(), at, [&](Index /*tap*/, Index pixel) {
      const double value = x(at[0], at[1], pixel / size.width, pixel % size.width);
      sum += value, magnitude += std::abs(value), ++count;
      if (value > top || std::isnan(value)) top = value;
    });
    if (options.count_padding) count = slide.window.height * slide.window.width;
    expected[i] = Averages ? sum / count : top;
    bound[i] = Averages ? rounding(count + 2, magnitude / count) : 0;
  }
  draw.expect(y, expected, bound);
  return draw.finish(Averages ? "average_pool2d" : "max_pool2d", [=](const auto& on) {
    Averages ? kd::average_pool2d(on, x, y, options) : kd::max_pool2d(on, x, y, options);
  });
}

}  // namespace differential
