// symbols.sh looks at what this program links, with each of three configs.
#include <kdispatch/kdispatch.hpp>

#include <cstddef>
#include <vector>

namespace kd = kdispatch;

#ifdef SERIAL_SIMD
constexpr kd::Config config{.path = kd::Path::Simd, .max_threads = 1};
#elif defined(FORCED_BLAS)
constexpr kd::Config config{.path = kd::Path::Blas};
#else
constexpr kd::Config config{};
#endif

int main(int argc, char** /*argv*/) {
  // A size unknown to the optimiser, so that only the config can rule a path out.
  const auto size = static_cast<std::size_t>(argc) * 40;
  const std::vector<float> ones(size * size, 1);
  std::vector<float> product(size * size);
  std::vector<float> mean(size * size);
  const kd::Dispatcher<config> dispatcher;

  const auto a = kd::view(ones, {size, size});
  kd::matmul(dispatcher, a, a, kd::view(product, {size, size}));

  const auto head = kd::view(product, {1, 1, size, size});
  kd::sdpa(dispatcher, head, head, head, kd::view(mean, {1, 1, size, size}));

  const auto rows = kd::view(mean, {size, size});
  kd::softmax(dispatcher, rows, rows);

  const auto expected = static_cast<float>(size);
  const float total = mean.back() * expected;
  return product.back() == expected && total > 0.999F && total < 1.001F ? 0 : 1;
}
