// Conv and ConvTranspose. Both write their images channels-last.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "onnx/ops/elementwise.hpp"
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
    kd::Config config = packer.dispatcher().config();
    // Under this option, packing leaves out the Winograd form, which is four times as large.
    config.reproducible = !Transposed && !may_take_winograd(node, packer.dispatcher());
    const Shape form{options_.groups,          options_.stride.height,  options_.stride.width,
                     options_.dilation.height, options_.dilation.width, config.reproducible};
    packed_ = packer.take_weights(node, form, [&](const Tensor& weights) {
      const kd::RuntimeDispatcher on(config);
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
  /// For a plain 3x3 filter, the planner decides by the size that the model declares for the
  /// output, if it does. A dynamic batch counts as one image.
  bool may_take_winograd(const Node& node, const kd::RuntimeDispatcher& on) const {
    if (window_.size != 3 || window_.stride != 1 || window_.dilation != 1 || options_.groups != 1)
      return false;
    const Shape &filter = node.input(weights_input)->shape, &y = node.outputs[0]->shape;
    if (y.size() != 4 || std::min(y[2], y[3]) < 1 || std::ranges::max(y) > longest_extent)
      return true;
    const kd::ConvProblem problem{.batch = std::max<Index>(y[0], 1),
                                  .in_channels = filter[1],
                                  .out_channels = filter[0],
                                  .image = {y[2], y[3]},
                                  .filter = 3,
                                  .padding = 1};
    return on.plan(problem).kernel == kd::ConvKernel::Winograd;
  }

  template <class Filter>
  Tensor run(const Context& context, Inputs& in, const Filter& filter) const {
    const Tensor image = window_.as_image(in[x_input]);
    kd::ConvOptions options = options_;
    options.padding = window_.padding(image.shape);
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
    return (activates ? Activator() : activate_).after_adding(context, std::move(y), {residual});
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

}  // namespace examples::onnx
