// With layer.cpp, two translation units include kdispatch: a definition that is not inline fails.
#include <kdispatch/kdispatch.hpp>

#include <iostream>
#include <vector>

#include "layer.hpp"

namespace kd = kdispatch;

int main() {
  const std::vector<float> x{1, 2, 3, 4, 5, 6};
  const std::vector<float> weights{1, 0, 0, 4, 1, -3};
  std::vector<float> y(4);
  layer(kd::view(x, {2, 3}), kd::view(weights, {3, 2}), kd::view(y, {2, 2}));
  if (y != std::vector<float>{4, 0, 10, 2}) {
    std::cerr << "wrong product\n";
    return 1;
  }
}
