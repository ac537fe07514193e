// Conv, ConvTranspose, MaxPool and AveragePool. Convolutions write their images channels-last.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "onnx/ops/elementwise.hpp"
#include "onnx/ops/resample.hpp"
#include "onnx/ops/window.hpp"

namespace examples::onnx {

/// The extents of a filter's taps, or none if they are not known before a run.
inline Shape kernel_of(const Node& convolution) {
  const Shape& filter = convolution.input(weights_input)->shape;
  const Shape taps = filter.size() > 2 ? part(filter, 2, std::ssize(filter)) : Shape{};
  return convolution.input(weights_input)->is_constant ? taps
                                                       : convolution.get("kernel_shape", taps);
}

inline bool understands_conv(const Node& node) {
  return on_floats<4>(node) && Window::understands(node, kernel_of(node));
}

inline bool understands_conv_transpose(const Node& node) {
  if (!understands_conv(node) || node.has("output_shape")) return false;
  const Window window(node, kernel_of(node));
  return !window.pads_to_same() && window.output_padding.height < window.stride.height &&
         window.output_padding.width < window.stride.width;
}

template <bool Transposed>
class Convolution {
 public:
  Convolution(Node& node, Packer& packer)
      : window_(node, kernel_of(node)),
        activate_(node),
        options_{.stride = window_.stride,
                 .dilation = window_.dilation,
                 .groups = node.get<Index>("group", 1),
                 .negative_slope = activate_.slope,
                 .residual_after_activation = node.get<Index>("residual_last") != 0} {
    if (!node.input(weights_input)->is_constant) return;
    const Shape form{options_.groups, options_.stride.height, options_.stride.width,
                     options_.dilation.height, options_.dilation.width};
    packed_ = packer.take_weights(node, form, [&](const auto& on, const Tensor& weights) {
      const kd::View<const float, 4> filter = window_.as_image(weights).view<4>();
      if constexpr (Transposed)
        return kd::pack_conv_transpose_weights(on, filter, options_);
      else
        return kd::pack_conv_weights(on, filter, options_);
    });
  }

  Tensor operator()(const Context& context, Inputs& in) const {
    if (packed_) return run(context, in, *packed_);
    return run(context, in, window_.as_image(in[weights_input]).template view<4, const float>());
  }

 private:
  template <class Filter>
  Tensor run(const Context& context, Inputs& in, const Filter& filter) const {
    Tensor image = window_.as_image(in[x_input]);
    kd::ConvOptions options = options_;
    options.padding = window_.padding(image.shape);
    // Near the ends of a signal each output has taps of its own, so kdispatch computes it alone.
    // Where a long filter makes many such outputs, multiplying zeros is faster.
    if (const kd::Padding pad = options.padding; !Transposed && window_.is_flat &&
                                                 window_.size.width >= 16 &&
                                                 8 * (pad.left + pad.right) > image.shape[3]) {
      image = padded(context.inner(), image, {0, 0, 0, pad.left, 0, 0, 0, pad.right}, 0);
      options.padding = 0;
    }
    const kd::View<float, 4> x = image.view<4>();
    if (in[bias_input]) options.bias = in[bias_input].view<1>();
    const Shape shape = window_.shape_of(
        Transposed ? kd::conv_transpose2d_output_extents(x.extents(), filter.extents(), options,
                                                         window_.output_padding)
                   : kd::conv2d_output_extents(x.extents(), filter.extents(), options));

    Tensor& residual = in[residual_input];
    const Shape order = window_.channels_last();
    const bool absorbs = !residual || residual.shape == shape;
    const bool activates = absorbs || options.residual_after_activation;
    const bool in_place =
        residual && absorbs && residual.lies_in(order) && context.may_overwrite(residual);
    Tensor y = in_place ? residual : (absorbs ? context : context.inner()).allocate(shape, order);
    if (residual && absorbs) options.residual = window_.as_image(residual).view<4>();
    if (activates) options.activation = activate_.kind;
    const kd::View<float, 4> out = window_.as_image(y).view<4>();
    if constexpr (Transposed)
      kd::conv_transpose2d(context.on, x, filter, out, options);
    else
      kd::conv2d(context.on, x, filter, out, options);
    if (absorbs) return y;
    y = combine(context.inner(), Arithmetic::Add, std::move(y), residual);
    return activates ? y : activate_(context, std::move(y));
  }

  Window window_;
  Activator activate_;
  kd::ConvOptions options_;
  std::optional<
      std::conditional_t<Transposed, kd::PackedConvTransposeWeights, kd::PackedConvWeights>>
      packed_;
};

template <bool Transposed>
Step make_convolution(Node& node, Packer& packer) {
  return Convolution<Transposed>(node, packer);
}

inline bool understands_pool(const Node& node) {
  const auto kernel = node.get<Shape>("kernel_shape");
  if (!on_floats<1>(node) || !Window::understands(node, kernel)) return false;
  const Window window(node, kernel);
  const auto [height, width] = window.size;
  const bool pads_plainly = std::max(window.pads[0], window.pads[2]) < height &&
                            std::max(window.pads[1], window.pads[3]) < width;
  // Its versions disagree wherever two of these three come together.
  const int oddities = (node.get<Index>("ceil_mode") != 0) +
                       (node.get<Index>("count_include_pad") != 0) +
                       (node.get<std::string>("auto_pad", "NOTSET") != "NOTSET");
  return window.dilation == 1 && pads_plainly && oddities < 2;
}

inline Step make_pool(Node& node, Packer& /*packer*/) {
  const Window window(node, node.get<Shape>("kernel_shape"));
  const kd::PoolOptions fixed{.stride = window.stride,
                              .count_padding = node.get<Index>("count_include_pad") != 0,
                              .ceil_mode = node.get<Index>("ceil_mode") != 0};
  return [window, fixed, is_max = node.op == "MaxPool",
          counts_overhang = node.get<Index>("counts_overhang") != 0](const Context& context,
                                                                     Inputs& in) {
    const Tensor image = window.as_image(in[0]);
    const kd::View<float, 4> x = image.view<4>();
    kd::PoolOptions options = fixed;
    const kd::Padding pad = options.padding = window.padding(image.shape);
    const Index height = x.extent(2) + pad.top + pad.bottom,
                width = x.extent(3) + pad.left + pad.right;
    // A window that overhangs the image by less than a stride is cut. One that overhangs by more
    // gives no pixels.
    const kd::HeightWidth cut{std::min(window.size.height, height),
                              std::min(window.size.width, width)};
    options.window = cut;
    std::array<Index, 4> extents = kd::pool2d_output_extents(x.extents(), options);
    if (window.size.height - height >= window.stride.height) extents[2] = 0;
    if (window.size.width - width >= window.stride.width) extents[3] = 0;
    Tensor y = context.allocate(window.shape_of(extents), in[0].layout());
    if (y.size() == 0) return y;
    const kd::View<float, 4> out = window.as_image(y).view<4>();
    is_max ? kd::max_pool2d(context.on, x, out, options)
           : kd::average_pool2d(context.on, x, out, options);
    if (counts_overhang && cut != window.size) {
      const auto area = [](kd::HeightWidth size) {
        return static_cast<float>(size.height * size.width);
      };
      kd::multiply(context.on, out, area(cut) / area(window.size), out);
    }
    return y;
  };
}

}  // namespace examples::onnx
