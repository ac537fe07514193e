#include <algorithm>
#include <cmath>
#include <iostream>
#include <vector>

#include "layer.hpp"

#if KDISPATCH_VERSION_MAJOR == 0 && KDISPATCH_VERSION_MINOR < 2
#error "kdispatch.hpp must define the version"
#endif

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

  std::vector<float> means(6);
  running_mean(kd::view(x, {1, 1, 3, 2}), kd::view(means, {1, 1, 3, 2}));
  const auto near = [](float a, float b) { return std::abs(a - b) < 1e-5F; };
  if (!std::ranges::equal(means, std::vector<float>{1, 2, 2, 3, 3, 4}, near)) {
    std::cerr << "wrong attention\n";
    return 1;
  }
}
