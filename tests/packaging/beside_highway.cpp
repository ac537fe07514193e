// With kdispatch::compiled, one file can both call kdispatch and have Highway kernels of its own.
#include <array>
#include <kdispatch/kdispatch.hpp>

#include "own_kernels.hpp"

namespace kd = kdispatch;

namespace own {
void square_all(std::array<float, 4>& x) { HWY_DYNAMIC_DISPATCH(square)(x.data(), x.size()); }
}  // namespace own

int main() {
  std::array<float, 4> x{1, 2, 3, 4};
  std::array<float, 4> y{};
  own::square_all(x);
  kd::matmul(kd::view(x, {2, 2}), kd::view(x, {2, 2}), kd::view(y, {2, 2}));
  return y == std::array<float, 4>{37, 68, 153, 292} ? 0 : 1;
}
