#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/activation.hpp"
#include "kdispatch/index.hpp"

namespace kdispatch {

struct GroupNormOptions {
  /// It must divide the channels. As many groups as channels make instance norm.
  Index groups = 1;
  /// Added to the variance.
  double epsilon = 1e-5;
  Activation activation = Activation::None;
  float negative_slope = detail::usual_negative_slope<float>;
};

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
