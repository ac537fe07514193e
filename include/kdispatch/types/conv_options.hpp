#pragma once

#include "kdispatch/types/activation.hpp"
#include "kdispatch/types/optional_view.hpp"
#include "kdispatch/types/view.hpp"
#include "kdispatch/types/window.hpp"

namespace kdispatch {

struct ConvOptions {
  HeightWidth stride = 1;
  Padding padding{};
  HeightWidth dilation = 1;
  Index groups = 1;
  /// One value for each output channel.
  OptionalView<const float, 1, detail::named::bias> bias{};
  /// Shaped like the output, which it may be exactly.
  OptionalView<const float, 4, detail::named::residual> residual{};
  Activation activation = Activation::None;
  float negative_slope = detail::usual_negative_slope<float>;
  /// The residual is added before the activation, unless this is set.
  bool residual_after_activation = false;
  /// Against `QuantizedConvWeights`, rounds x to 8 bits, with a scale for each pixel and group, and
  /// multiplies integers. Other weights, and groups with few channels, leave x as it is.
  bool quantize_activations = false;
};

}  // namespace kdispatch
