// A few rows against GGUF's weights in memory, as in speculative decoding and small batches.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "pairs/gguf_blocks.hpp"

namespace bench {

// One row's time stands for that of reading the weights.
inline void report_gguf_rows() {
  using enum kd::GgufType;
  start_pairs("A few rows against GGUF's weights in memory");
  constexpr kd::GgufExtents extents{.inputs = 2048, .outputs = 2048};
  constexpr auto rows = std::to_array<Index>({1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 64});
  const std::vector<float> a(rows.back() * extents.inputs, 1);
  std::vector<float> c(rows.back() * extents.outputs);
  for (const kd::GgufType type : {Q4_0, Q8_0, Q2_K, Q4_K, Q5_K, Q6_K, IQ3_S, IQ2_XXS}) {
    const std::vector<std::byte> bytes = random_tensor(type, extents);
    std::vector<kd::Weights> copies(copies_beyond_caches(std::ssize(bytes)));
    for (kd::Weights& weights : copies) weights = kd::import_gguf_weights(type, bytes, extents);
    std::size_t turn = 0;
    std::vector<Variant> variants;
    variants.reserve(rows.size());
    for (const Index m : rows) {
      variants.emplace_back(1, [&, m] {
        kd::matmul(serial, kd::view(a.data(), {m, extents.inputs}), copies[turn++ % copies.size()],
                   kd::view(c.data(), {m, extents.outputs}), {.quantize_activations = true});
      });
    }
    const std::vector<double> times = race(variants, {.rounds = 5, .seconds = 0.5});
    for (std::size_t i = 1; i + 1 < rows.size(); ++i) {
      const double multiplying = times.back() * double(rows[i]) / double(rows.back());
      print_pair(text(rows[i], "x2048x2048 ", type),
                 times[0] > multiplying ? "one row" : "the rate of 64 rows", times[i],
                 times[i] / std::max(times[0], multiplying), 1.3);
    }
  }
}

}  // namespace bench
