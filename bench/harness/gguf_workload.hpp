// C = A * B, where B is a GGUF tensor: a row of blocks for each output. The blocks are drawn from
// those of models/blocks.py, which also gives their values.
#pragma once

#include <fstream>
#include <stdexcept>

#include "harness/buffer.hpp"
#include "harness/measure.hpp"
#include "harness/prepared.hpp"

namespace bench {

class GgufWorkload final : public Workload {
 public:
  explicit GgufWorkload(const Case& spec)
      : m(spec.integer("m")), n(spec.integer("n")), k(spec.integer("k")), a(m * k, 0), c(m * n, 2) {
    const auto path = model_folder(spec) / (spec.text("weights") + ".txt");
    std::ifstream file(path);
    const std::vector<Index> header = read_line<Index>(file);  // the type, and how many blocks
    const std::vector<int> numbers = read_line<int>(file);
    values_ = read_line<float>(file);
    if (header.size() != 2 || header[1] < 1 || std::ssize(values_) < header[1]) {
      throw std::runtime_error(path.string() + " is missing or damaged");
    }
    type = static_cast<std::uint32_t>(header[0]);
    blocks_ = static_cast<std::uint32_t>(header[1]);
    block_size_ = std::ssize(values_) / blocks_;

    const Index block_bytes = std::ssize(numbers) / blocks_, count = n * k / block_size_;
    b.resize(count * block_bytes);
    for (Index place = 0; place < count; ++place) {
      std::copy_n(numbers.begin() + block_at(place) * block_bytes, block_bytes,
                  b.begin() + place * block_bytes);
    }
  }

  void poison_output() override { c.poison(); }

  Errors errors() const override {
    if (c.count_finite() != m * n) return Errors::incomplete();
    Errors errors;
    for (const Index position : sample_positions(m * n, 64)) {
      const Index row = position / n, column = position % n;
      double sum = 0, squares = 0;
      for (Index i = 0; i < k; ++i) {
        const double weight = weight_at(column * k + i);
        sum += a[row * k + i] * weight;
        squares += weight * weight;
      }
      // Rounding A to 8 bits moves each element by at most 1/254, independently. This is about
      // seven standard deviations of the sum of those moves, and 3% of a typical output.
      const double tolerance = 4 * std::sqrt(squares) / 254;
      errors.add(c[position], sum, tolerance);
    }
    return errors;
  }

  const Index m, n, k;
  std::uint32_t type = 0;  // as GGUF numbers them
  Buffer<float> a;
  std::vector<std::uint8_t> b;
  Buffer<float> c;

 private:
  Index block_at(Index place) const { return scramble(~std::uint32_t(place)) % blocks_; }
  float weight_at(Index i) const {
    return values_[block_at(i / block_size_) * block_size_ + i % block_size_];
  }

  std::vector<float> values_;
  std::uint32_t blocks_ = 0;
  Index block_size_ = 0;
};

}  // namespace bench
