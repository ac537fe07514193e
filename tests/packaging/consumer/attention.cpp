// With layer.cpp, two translation units include kdispatch: a definition that is not inline fails.
#include <kdispatch/kdispatch.hpp>

#include "layer.hpp"

namespace kd = kdispatch;

void running_mean(kd::View<const float, 4> x, kd::View<float, 4> y) {
  kd::sdpa(x, x, x, y, {.scale = 0, .causal = kd::Causal::TopLeft});
}
