#include "layer.hpp"

#include <kdispatch/kdispatch.hpp>

namespace kd = kdispatch;

void layer(kd::View<const float, 2> x, kd::View<const float, 2> weights, kd::View<float, 2> y) {
  // If there is a BLAS, call it: that shows that the right one is linked.
  constexpr kd::Config config{.path = KDISPATCH_WITH_BLAS ? kd::Path::Blas : kd::Path::Auto};
  kd::matmul(kd::Dispatcher<config>{}, x, weights, y, {.activation = kd::Activation::Relu});
}
