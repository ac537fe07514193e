// Choosing experts, and running them.
#pragma once

#include <algorithm>

#include "pairs/gguf_blocks.hpp"
#include "pairs/pair.hpp"

namespace bench {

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
