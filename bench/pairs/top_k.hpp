#pragma once

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "pairs/pair.hpp"

namespace bench {

inline void race_top_k(Index rows, Index k, Index cols) {
  // Each call gets new scores, or the branch predictor would learn them.
  const Index batches = std::max<Index>((1 << 19) / (rows * cols), 2);
  const Buffer<float> scores(batches * rows * cols, 0), values(rows * k, 1);
  std::vector<std::int64_t> indices(rows * k), order(cols);
  Index turn = 0;
  const auto next_batch = [&] { return scores.data() + turn++ % batches * rows * cols; };
  const auto ours = [&] {
    kd::top_k(serial, kd::view(next_batch(), {rows, cols}), kd::view(values.data(), {rows, k}),
              kd::view(indices, {rows, k}));
  };
  const auto sorting = [&] {
    const float* row = next_batch();
    for (Index i = 0; i < rows; ++i, row += cols) {
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + k, order.end(),
                        [row](Index left, Index right) { return row[left] > row[right]; });
      std::copy_n(order.begin(), k, indices.begin() + i * k);
    }
  };
  race_pair(text("top_k, ", k, " of ", rows, 'x', cols), "std::partial_sort", 1, ours, sorting);
}

// `score(col, random)` gives each score from its place and a random value.
template <class Score>
void race_top_k_on(const std::string& pattern, Index k, Index cols, const Score& score) {
  const Index batches = std::max<Index>((1 << 19) / cols, 2);
  const Buffer<float> random(batches * cols, 0), values(k, 1);
  const Buffer<float> patterned(batches * cols, 2,
                                [&](Index at) { return score(at % cols, random.data()[at]); });
  std::vector<std::int64_t> indices(k);
  Index turn = 0;
  const auto on = [&](const Buffer<float>& scores) {
    return [&] {
      kd::top_k(serial, kd::view(scores.data() + turn++ % batches * cols, {cols}),
                kd::view(values.data(), {k}), kd::view(indices, {k}));
    };
  };
  race_pair(text("top_k, ", k, " of ", cols, ", ", pattern), "random scores", 2, on(patterned),
            on(random));
}

inline void race_top_k_patterns(Index k, Index cols) {
  const auto masked = [&](const char* pattern, const auto& is_allowed) {
    race_top_k_on(pattern, k, cols, [&](Index col, float random) {
      return is_allowed(col, random) ? random : -std::numeric_limits<float>::infinity();
    });
  };
  masked("all -inf but the last 3", [&](Index col, float) { return col >= cols - 3; });
  masked("all -inf but every 100th", [](Index col, float) { return col % 100 == 0; });
  masked("all -inf but a random 1%", [](Index, float random) { return random > 0.98F; });
  masked("all -inf but the first tenth", [&](Index col, float) { return col < cols / 10; });
  race_top_k_on("rising", k, cols, [](Index col, float) { return static_cast<float>(col); });
  race_top_k_on("falling", k, cols, [](Index col, float) { return static_cast<float>(-col); });
  race_top_k_on("equal", k, cols, [](Index, float) { return 1.0F; });
}

inline void report_top_k() {
  start_pairs("The largest few");
  race_top_k(1, 8, 256);
  race_top_k(512, 8, 256);
  race_top_k(1, 40, 150'000);
  race_top_k_patterns(8, 256);
  race_top_k_patterns(1, 32'000);
  race_top_k_patterns(40, 150'000);
  race_top_k_patterns(1000, 150'000);
}

}  // namespace bench
