#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <optional>

#include "kdispatch/activation.hpp"
#include "kdispatch/config/window.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

struct ConvOptions {
  HeightWidth stride = 1;
  Padding padding{};
  HeightWidth dilation = 1;
  Index groups = 1;
  /// One value for each output channel.
  std::optional<View<const float, 1>> bias{};
  /// Shaped like the output, which it may be exactly. It is added before the activation.
  std::optional<View<const float, 4>> residual{};
  Activation activation = Activation::None;
};

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
