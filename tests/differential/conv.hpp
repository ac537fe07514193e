// Convolution: with floats, with 8 bits, and transposed.
#pragma once

#include <optional>

#include "differential/rounded.hpp"
#include "differential/slide.hpp"

namespace differential {

/// The operands of a convolution, and their values with the channels last.
struct ConvOperands {
  Slide slide;
  Index groups = 1;
  Index inputs = 0;  ///< of a group, as are the outputs
  Index outputs = 0;
  kd::View<float, 4> x{};
  kd::View<float, 4> y{};
  Values pixels{};
  Values weights{};       ///< [output channel, tap, input]
  Values pixel_errors{};  ///< optional: how far each of `pixels` may be off
  bool winograd = false;

  void draw_window(Draw& draw, Index longest_stride) {
    Random& random = draw.random;
    const auto pair = [&](Index most) {
      return kd::HeightWidth{random.between(1, most), random.between(1, most)};
    };
    const auto pad = [&] { return random.between(0, 3); };
    slide.window = random.one_in(2) ? 3 : pair(5);
    if (random.one_in(2) || slide.transposed) slide.stride = pair(longest_stride);
    if (random.one_in(4)) slide.dilation = pair(3);
    if (!random.one_in(3)) slide.padding = {pad(), pad(), pad(), pad()};
    if (random.one_in(4)) {  // depthwise, or nearly
      groups = random.between(2, 40), inputs = random.among({1, 1, 1, 4});
      outputs = random.among({1, 1, 2, 4});
    } else if (random.one_in(4)) {
      groups = random.between(2, 3), inputs = draw.extent(12), outputs = draw.extent(20);
    }
  }

  /// Mostly enough channels for `Precision::Fast` to round, by windows or by pixels.
  void widen(Draw& draw) {
    Random& random = draw.random;
    if (!draw.is_fast() || random.one_in(4)) return;
    groups = std::min<Index>(groups, 2);
    inputs = random.one_in(3) ? random.between(3, 31) : random.between(32, 80);
    outputs = random.between(16, 70);
    if (slide.window.height * slide.window.width <= 4 && random.one_in(3))
      inputs = random.between(500, 560), outputs = random.between(16, 20);
  }

  void draw_images(Draw& draw, Index spare) {
    const kd::HeightWidth size = slide.draw_image(draw, spare);
    x = draw.image("x", {draw.random.between(1, 2), groups * inputs, size.height, size.width});
    y = draw.image("y", slide.output(x.extents(), groups * outputs));
    draw.season(x);
  }

  kd::View<float, 4> draw_filter(Draw& draw) const {
    return draw.input<float, 4>(
        "w", {groups * outputs, inputs, slide.window.height, slide.window.width});
  }

  /// Also says what the call must give.
  kd::ConvOptions draw_options(Draw& draw) const {
    Random& random = draw.random;
    kd::ConvOptions options{slide.stride, slide.padding, slide.dilation, groups};
    draw.activation(options);
    if (random.one_in(2)) options.bias = draw.input<float, 1>("bias", {groups * outputs});
    if (random.one_in(2))
      options.residual = random.one_in(2) ? y : draw.image("residual", y.extents());
    options.residual_after_activation = random.one_in(2);
    draw.note("groups", groups);
    draw.note("has_residual", options.residual.has_value());
    draw.note("residual_after_activation", options.residual_after_activation);
    expect(draw, options);
    return options;
  }

  /// With k products for each output: k + 8 roundings of the sum of |x w|, |bias| and |residual|.
  /// Winograd mixes the taps, so for it each weight counts as the largest of its input channel.
  /// `Precision::Fast` adds the error of a matmul whose row of A is the window.
  void expect(Draw& draw, const kd::ConvOptions& options) const {
    const Values residual = options.residual ? values_of(*options.residual) : Values(y.size());
    Values gains(winograd ? inputs : 0);
    for (Index j = 0; winograd && j < std::ssize(weights); ++j)
      gains[j % inputs] = std::max(gains[j % inputs], std::abs(weights[j]));
    const Index taps = slide.window.height * slide.window.width;
    const Values filter_norms = norms_of(weights, groups * outputs, taps * inputs);
    Values sums(y.size());
    Values expected(y.size());
    Values bound(y.size());
    for (Index i = 0; i < y.size(); ++i) {
      const Extents<4> at = place_of(i, y.extents());
      const double bias = options.bias ? (*options.bias)(at[1]) : 0;
      const double late = options.residual_after_activation ? residual[i] : 0;
      double sum = bias + (residual[i] - late);
      double magnitude = std::abs(bias) + std::abs(residual[i]);
      double inherited = 0;
      double squares = 0;
      const double start = sum;
      slide.for_each_tap(x.extents(), at, [&](Index tap, Index pixel) {
        const Index from =
            (at[0] * x.extent(2) * x.extent(3) + pixel) * x.extent(1) + at[1] / outputs * inputs;
        for (Index input = 0; input < inputs; ++input) {
          const double weight = weights[(at[1] * taps + tap) * inputs + input];
          sum += pixels[from + input] * weight;
          squares += pixels[from + input] * pixels[from + input];
          magnitude += std::abs(pixels[from + input] * (winograd ? gains[input] : weight));
          if (!pixel_errors.empty()) inherited += pixel_errors[from + input] * std::abs(weight);
        }
      });
      sums[i] = sum;
      if (draw.is_fast()) {
        // Beside one huge pixel the errors do not cancel, so only the promise itself holds.
        const Index terms = draw.flavour == Flavour::Extreme ? 1 : inputs * taps;
        inherited += fast_error(std::sqrt(squares) * filter_norms[at[1]], terms, sum - start);
      }
      const Bounded result =
          activated({sum, inherited + rounding(inputs * taps + 8, magnitude + inherited)},
                    options.activation, options.negative_slope);
      expected[i] = result.value + late;
      bound[i] = late != 0 ? (result + Bounded{late}).error : result.error;
    }
    draw.expect(y, expected, bound);
    draw.allow_nan_for_infinities(sums);
  }
};

inline Values channels_last(const kd::View<float, 4>& view) {
  return values_of(view.permuted({0, 2, 3, 1}));
}

inline Problem draw_conv(Draw& draw) {
  Random& random = draw.random;
  ConvOperands c{.slide = {}, .inputs = draw.extent(40), .outputs = draw.extent(70)};
  bool packed = random.one_in(2) || (draw.is_fast() && random.one_in(2));
  Index spare = 12;
  if (random.one_in(draw.flavour == Flavour::Extreme ? 2
                                                     : 8)) {  // large enough for Winograd to pay
    c.slide = {.window = 3, .padding = random.between(0, 1)};
    c.inputs = random.between(16, 40), c.outputs = random.between(16, 40), spare = 20,
    packed = true;
  } else if (!random.one_in(5)) {
    c.draw_window(draw, 3);
    if (c.groups > 3 && c.inputs == 1 && random.one_in(3))
      c.groups = random.between(2, 5), spare = 70;
  }
  if (spare == 12) c.widen(draw);
  c.winograd = packed && c.slide.window == 3 && c.slide.stride == 1 && c.slide.dilation == 1 &&
               c.groups == 1 && std::min(c.inputs, c.outputs) >= 8;

  c.draw_images(draw, spare);
  if (draw.flavour == Flavour::Extreme && !c.x.empty()) {  // as rasters mark a pixel with no data
    const float scale = random.among({1.0F, 1e-6F});
    for_each_element(c.x, [&](float& value) { value *= scale; });
    const auto anywhere = [&](Index axis) { return random.between(0, c.x.extent(axis) - 1); };
    c.x(anywhere(0), anywhere(1), anywhere(2), anywhere(3)) =
        random.among({std::numeric_limits<float>::lowest(), 9.97e36F, 1e20F, -999.0F});
    if (draw.is_fast()) draw.allow_flags();  // its square overflows, in the norm of its block
  }
  const auto w = c.draw_filter(draw);
  c.pixels = channels_last(c.x);
  c.weights = channels_last(w);
  const kd::ConvOptions options = c.draw_options(draw);
  draw.note("packed", packed);

  std::optional<kd::PackedConvWeights> weights;
  const kd::RuntimeDispatcher packer{{.reproducible = !c.winograd, .precision = draw.packing()}};
  if (packed) weights = kd::pack_conv_weights(packer, w, options);
  return draw.finish(
      c.winograd ? "conv2d, Winograd allowed" : "conv2d", [=, x = c.x, y = c.y](const auto& on) {
        weights ? kd::conv2d(on, x, *weights, y, options) : kd::conv2d(on, x, w, y, options);
      });
}

/// Makes each run of channels a power of two times whole numbers up to 127, which 8 bits hold
/// exactly.
inline void put_on_the_grid(Random& random, const kd::View<float, 4>& view, Index run) {
  Index at = 0;
  Index peak = 0;
  int exponent = 0;
  for_each_element(view, [&](float& value) {
    if (at++ % run == 0)
      peak = at + random.between(0, run - 1), exponent = static_cast<int>(random.between(-10, -7));
    value = std::ldexp(
        static_cast<float>(at == peak ? random.among({-127, 127}) : random.between(-127, 127)),
        exponent);
  });
}

/// The weights lose nothing. Each pixel's group of channels is rounded with a scale of its own.
inline Problem draw_quantized_conv(Draw& draw) {
  Random& random = draw.random;
  ConvOperands c{.slide = {}, .inputs = draw.extent(40), .outputs = draw.extent(70)};
  if (!random.one_in(5)) c.draw_window(draw, 3);
  if (!random.one_in(3)) {
    c.groups = random.among({1, 1, 1, 2, 3}), c.inputs = 4 * random.between(4, 18);
    c.outputs = c.groups > 1 ? 16 * random.between(1, 2) : draw.extent(90);
  }
  const bool asks = !random.one_in(4);
  const bool rounds =
      asks && c.inputs >= 16 && c.inputs % 4 == 0 && (c.groups == 1 || c.outputs % 16 == 0);
  c.draw_images(draw, 8);
  if (draw.flavour == Flavour::Plain && random.one_in(2))
    put_on_the_grid(random, c.x.permuted({0, 2, 3, 1}), c.inputs);
  c.pixels = channels_last(c.x);
  if (rounds) {
    const BoundedRows pixels = rounded(exactly(c.pixels), c.inputs, {c.inputs});
    for (std::size_t i = 0; i < pixels.size(); ++i) {
      c.pixels[i] = pixels[i].value;
      c.pixel_errors.push_back(pixels[i].error);
    }
  }
  for (auto group = c.pixels.begin(); rounds && group != c.pixels.end(); group += c.inputs) {
    if (!std::all_of(group, group + c.inputs, [](double x) { return std::isfinite(x); }))
      std::fill_n(group, c.inputs, not_a_number);
  }
  const auto w = draw.writable<float, 4>(
      "w", {c.groups * c.outputs, c.inputs, c.slide.window.height, c.slide.window.width});
  put_on_the_grid(random, w, c.inputs * w.extent(2) * w.extent(3));
  c.weights = channels_last(w);
  kd::ConvOptions options = c.draw_options(draw);
  options.quantize_activations = asks;
  draw.note("quantize_activations", asks);
  return draw.finish(rounds ? "conv2d q8 by q8" : "conv2d q8",
                     [=, x = c.x, y = c.y,
                      weights = kd::quantize_conv_weights(kd::RuntimeDispatcher{}, w, options)](
                         const auto& on) { kd::conv2d(on, x, weights, y, options); });
}

inline Problem draw_conv_transpose(Draw& draw) {
  Random& random = draw.random;
  ConvOperands c{
      .slide = {.transposed = true}, .inputs = draw.extent(40), .outputs = draw.extent(70)};
  const Slide& slide = c.slide;
  c.draw_window(draw, 4);
  kd::HeightWidth size{random.between(1, 6), random.between(1, 9)};
  if (random.one_in(4)) {  // as in a vocoder
    const Index stride = random.among({2, 5, 8});
    c.slide = {{1, 2 * stride}, {1, stride}, 1, {0, stride / 2}, true};
    size = {1, random.between(1, 40)};
  }
  c.widen(draw);
  const auto output = [&](Index& input, Index span, Index stride, Index dilation, Index padding) {
    while ((input - 1) * stride + span <= padding) ++input;
    return (input - 1) * stride + span - padding +
           random.between(0, std::max(stride, dilation) - 1);
  };
  const Index height = output(size.height, slide.rows_spanned(), slide.stride.height,
                              slide.dilation.height, slide.padding.top + slide.padding.bottom);
  const Index width = output(size.width, slide.cols_spanned(), slide.stride.width,
                             slide.dilation.width, slide.padding.left + slide.padding.right);
  slide.describe(draw);
  c.x = draw.image("x", {random.between(1, 2), c.groups * c.inputs, size.height, size.width});
  c.y = draw.image("y", {c.x.extent(0), c.groups * c.outputs, height, width});
  draw.season(c.x);
  const auto w = draw.input<float, 4>(
      "w", {c.groups * c.inputs, c.outputs, slide.window.height, slide.window.width});
  c.pixels = channels_last(c.x);
  for (Index group = 0; group < c.groups; ++group) {
    const Values part = values_of(w.slice(0, group * c.inputs, c.inputs).permuted({1, 2, 3, 0}));
    c.weights.insert(c.weights.end(), part.begin(), part.end());
  }
  const kd::ConvOptions options = c.draw_options(draw);

  std::optional<kd::PackedConvTransposeWeights> weights;
  const kd::RuntimeDispatcher packer{{.precision = draw.packing()}};
  if (random.one_in(2) || (draw.is_fast() && random.one_in(2)))
    weights = kd::pack_conv_transpose_weights(packer, w, {.groups = c.groups});
  draw.note("packed", weights.has_value());
  return draw.finish("conv_transpose2d", [=, x = c.x, y = c.y](const auto& on) {
    weights ? kd::conv_transpose2d(on, x, *weights, y, options)
            : kd::conv_transpose2d(on, x, w, y, options);
  });
}

}  // namespace differential
