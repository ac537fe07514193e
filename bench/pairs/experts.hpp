// Choosing experts, and running them.
#pragma once

#include <algorithm>
#include <numeric>

#include "pairs/gguf_blocks.hpp"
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

inline std::vector<kd::GatedMlp> make_experts(Index count, Index width, Index inner) {
  constexpr kd::GgufType type = kd::GgufType::Q4_K;
  const std::vector<std::byte> bytes = random_tensor(type, {.inputs = width, .outputs = inner});
  const auto matrix = [&](Index inputs, Index outputs) {
    return kd::import_gguf_weights(serial, type, bytes, {inputs, outputs});
  };
  std::vector<kd::GatedMlp> experts;
  while (std::ssize(experts) < count) {
    experts.push_back(
        {.gate = matrix(width, inner), .up = matrix(width, inner), .down = matrix(inner, width)});
  }
  return experts;
}

// One token in `period` takes the next experts in turn. The rest all take the first.
inline std::vector<std::int64_t> routing(Index tokens, Index slots, Index experts, Index period) {
  std::vector<std::int64_t> chosen;
  for (Index token = 0, next = 0; token < tokens; ++token) {
    for (Index slot = 0; slot < slots; ++slot)
      chosen.push_back(token % period == 0 ? next++ % experts : slot);
  }
  return chosen;
}

inline void report_experts() {
  constexpr Index count = 32, width = 1024, inner = 512;
  start_pairs("Uneven routing among 32 experts of 1024x512 in Q4_K", "on the threads shown");
  const std::vector<kd::GatedMlp> experts = make_experts(count, width, inner);
  for (const auto& shape : {std::pair<Index, Index>{64, 1}, {512, 1}, {512, 8}}) {
    const Index tokens = shape.first, slots = shape.second;
    const Buffer<float> x(tokens * width, 0), y(tokens * width, 1), shares(tokens * slots, 2);
    for (const int threads : one_thread_and_all()) {
      const kd::RuntimeDispatcher dispatcher{{.max_threads = threads}};
      const auto routed = [&](Index period) {
        return [&, chosen = routing(tokens, slots, count, period)] {
          kd::mixture_of_experts(
              dispatcher, kd::view(x.data(), {tokens, width}), experts,
              kd::view(chosen, {tokens, slots}), kd::view(shares.data(), {tokens, slots}),
              kd::view(y.data(), {tokens, width}), {.quantize_activations = true});
        };
      };
      race_pair(text(tokens, " tokens, 15 in 16 to the same ", slots, ", threads: ", threads),
                "even routing", 1.1, routed(16), routed(1), threads);
    }
  }
}

}  // namespace bench
