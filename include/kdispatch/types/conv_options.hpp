#pragma once

#include "kdispatch/types/activation.hpp"
#include "kdispatch/types/optional_view.hpp"
#include "kdispatch/types/window.hpp"

namespace kdispatch {

/// The options of `conv2d` and `conv_transpose2d`, and of packing their weights.
struct ConvOptions {
  /// The step from one position of the filter to the next.
  HeightWidth stride = 1;
  /// The zeros around the input. `conv_transpose2d` cuts as much off its output.
  Padding padding{};
  /// The step from one tap of the filter to the next.
  HeightWidth dilation = 1;
  /// The channels form this many groups, and an output reads only the inputs of its own group.
  Index groups = 1;
  /// One value for each output channel.
  OptionalView<const float, 1, detail::named::bias> bias{};
  /// Added to the output. Shaped like the output, which it may be exactly.
  OptionalView<const float, 4, detail::named::residual> residual{};
  /// Applied after the bias.
  Activation activation = Activation::None;
  /// The slope of `LeakyRelu` below 0.
  float negative_slope = detail::usual_negative_slope<float>;
  /// The residual is added before the activation, unless this is set.
  bool residual_after_activation = false;
  /// Against `QuantizedConvWeights`, rounds x to 8 bits, with a scale for each pixel and group, and
  /// multiplies integers. Other weights, and groups with few channels, leave x as it is.
  bool quantize_activations = false;
};

}  // namespace kdispatch
