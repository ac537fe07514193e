// A batch whose scratch is too large for a thread to keep, against the same rows in calls whose
// scratch is kept.
#pragma once

#include <functional>
#include <span>

#include "pairs/experts.hpp"

namespace bench {

inline void report_long_batches() {
  constexpr Index tokens = 8192, width = 1024, part = 512, slots = 8, seq = 128;
  start_pairs("Long batches of 8,192 tokens in Q4_K", "on all threads");
  const Buffer<float> inputs(tokens * width, 0), outputs(tokens * width, 1);
  const Buffer<float> shares(tokens * slots, 2);
  const auto x = kd::view(inputs.data(), {tokens, width});
  const auto y = kd::view(outputs.data(), {tokens, width});
  // `op(rows)` runs on the part of each operand that `rows(operand)` gives.
  const auto race_op = [&](const std::string& name, const auto& op) {
    const auto in_calls_of = [&](Index count) {
      return [&, count] {
        for (Index first = 0; first < tokens; first += count)
          op([&](const auto& all) { return all.slice(0, first, count); });
      };
    };
    race_pair(name, "calls of 512 tokens", 1.05, in_calls_of(tokens), in_calls_of(part),
              all_threads());
  };

  const kd::GatedMlp mlp = make_experts(1, width, 4 * width)[0];
  race_op("gated_mlp, 4,096 wide", [&](const auto& rows) {
    kd::gated_mlp(rows(x), mlp, rows(y), {.quantize_activations = true});
  });
  const kd::GatedMlp projections = make_experts(1, width, 3 * width)[0];
  const kd::Weights out = make_experts(1, width, width)[0].down;
  race_op("attention_block, sequences of 128", [&](const auto& rows) {
    const Index batch = rows(x).extent(0) / seq;
    kd::attention_block(rows(x).reshaped({batch, seq, width}), projections.up, out,
                        rows(y).reshaped({batch, seq, width}),
                        {.heads = 16, .quantize_activations = true});
  });
  const std::vector<kd::GatedMlp> experts = make_experts(512, width, 256);
  const auto mixture_of = [&](Index count) {
    return [&, count, chosen = routing(tokens, slots, count, 1)](const auto& rows) {
      kd::mixture_of_experts(
          rows(x), std::span(experts).first(count), rows(kd::view(chosen, {tokens, slots})),
          rows(kd::view(shares.data(), {tokens, slots})), rows(y), {.quantize_activations = true});
    };
  };
  race_op("32 experts, 256 wide", mixture_of(32));
  // So many experts take slices too long to keep, and would get too few rows from 512 tokens.
  const auto at_once = [](auto op) { return [op] { op(std::identity{}); }; };
  race_pair("512 experts, 256 wide", "32 experts", 1.25, at_once(mixture_of(512)),
            at_once(mixture_of(32)), all_threads());
}

}  // namespace bench
