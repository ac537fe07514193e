#include "layer.hpp"

namespace kd = kdispatch;

void layer(kd::View<const float, 2> x, kd::View<const float, 2> weights, kd::View<float, 2> y) {
  kd::matmul(x, weights, y, {.activation = kd::Activation::Relu});
}
