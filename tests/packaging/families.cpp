// Calls an op that implementation.cpp has built. It needs matmul's copying kernels too, though that
// family was not asked for.
#include <array>
#include <kdispatch/kdispatch.hpp>

int main() {
  const std::array<float, 8> x{1, 7, 3, 2, -4, -1, -6, -5};
  std::array<float, 2> y{};
  kdispatch::max_pool2d(kdispatch::view(x, {1, 2, 2, 2}), kdispatch::view(y, {1, 2, 1, 1}));
  return y == std::array<float, 2>{7, -1} ? 0 : 1;
}
