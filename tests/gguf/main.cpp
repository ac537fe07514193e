// Shows a test in Python what the library makes of a GGUF tensor.
//
// stdin:  the tensor's bytes, and then A as [ROWS, INPUTS] floats
// stdout: as floats, the weights as [OUTPUTS, INPUTS], and A times them as [ROWS, OUTPUTS], first
//         without `quantize_activations` and then with it
#include <cstdint>
#include <iostream>
#include <kdispatch/kdispatch.hpp>
#include <numeric>
#include <string>
#include <vector>

namespace kd = kdispatch;

namespace {

template <class T>
std::vector<T> read_values(kd::Index count) {
  std::vector<T> values(count);
  std::cin.read(reinterpret_cast<char*>(values.data()), count * sizeof(T));
  return values;
}

void write_values(const std::vector<float>& values) {
  std::cout.write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 6) {
    std::cerr << "usage: kdispatch_gguf_tensor TYPE_NUMBER BYTES INPUTS OUTPUTS ROWS\n";
    return 2;
  }
  const kd::GgufType type{static_cast<std::uint32_t>(std::stoul(argv[1]))};
  const kd::Index k = std::stoll(argv[3]);
  const kd::Index n = std::stoll(argv[4]);
  const kd::Index m = std::stoll(argv[5]);
  std::cin.exceptions(std::ios::failbit);
  const auto bytes = read_values<std::byte>(std::stoll(argv[2]));
  const auto a = read_values<float>(m * k);

  const kd::RuntimeDispatcher on;
  const kd::Weights weights = kd::import_gguf_weights(on, type, bytes, {k, n});
  std::vector<kd::Index> all(n);
  std::iota(all.begin(), all.end(), 0);
  std::vector<float> table(n * k);
  kd::gather_rows(weights, kd::view(all, {n}), kd::view(table, {n, k}));
  write_values(table);
  for (const bool rounds : {false, true}) {
    std::vector<float> c(m * n);
    kd::matmul(on, kd::view(a, {m, k}), weights, kd::view(c, {m, n}),
               {.quantize_activations = rounds});
    write_values(c);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
