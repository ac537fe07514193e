// A user's file: the vector kernels of a few ops against their plain forms.
#include <cmath>
#include <kdispatch/kdispatch.hpp>
#include <vector>

namespace kd = kdispatch;

std::vector<float> layer_on(kd::Path path) {
  std::vector<float> x(70 * 70);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i * 7 % 23) / 100 - 0.1F;
  std::vector<float> hidden(x.size());
  std::vector<float> y(x.size());
  const kd::RuntimeDispatcher dispatcher{{.path = path}};
  kd::matmul(dispatcher, kd::view(x, {70, 70}), kd::view(x, {70, 70}), kd::view(hidden, {70, 70}),
             {.activation = kd::Activation::Gelu});
  const auto heads = kd::view(hidden, {1, 2, 35, 70});
  kd::sdpa(dispatcher, heads, heads, heads, kd::view(y, {1, 2, 35, 70}));
  return y;
}

int main() {
  const std::vector<float> expected = layer_on(kd::Path::Common);
  for (const kd::Path path : {kd::Path::Simd, kd::Path::Tiled}) {
    const std::vector<float> found = layer_on(path);
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (!(std::abs(found[i] - expected[i]) < 1e-5F)) return 1;
    }
  }
}
