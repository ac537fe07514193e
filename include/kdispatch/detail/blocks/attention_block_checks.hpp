// The block checks all that its parts would, before the first of them writes.
#pragma once

#include "kdispatch/base/access.hpp"
#include "kdispatch/detail/attention/cache_checks.hpp"
#include "kdispatch/detail/attention/checks.hpp"
#include "kdispatch/detail/rows/rope.hpp"
#include "kdispatch/detail/weights/usable.hpp"
#include "kdispatch/plan/attention_block_plan.hpp"
#include "kdispatch/types/attention_options.hpp"

namespace kdispatch::detail {

inline constexpr const char* block_op = "attention_block";

template <class W, class T>
concept WeightsOf = std::same_as<W, PackedWeights<T>> || std::convertible_to<W, View<const T, 2>>;

template <class W>
concept MayBeQuantized = std::same_as<W, QuantizedWeights> || std::same_as<W, Weights>;

template <class W>
concept BlockWeights =
    WeightsOf<W, float> || WeightsOf<W, bfloat16> || WeightsOf<W, float16> || MayBeQuantized<W>;

struct CheckedBlock {
  AttentionBlockProblem problem;
  Sequences sequences;
};

inline AttentionBlockProblem checked_block_sizes(const View<const float, 3>& x,
                                                 const Indices<2>& qkv, const Indices<2>& out,
                                                 const View<float, 3>& y,
                                                 const AttentionBlockOptions& options) {
  const auto [batch, seq, model_dim] = x.extents();
  const Index heads = options.heads;
  const Index kv_heads = options.kv_heads == 0 ? heads : options.kv_heads;
  if (heads < 1 || kv_heads < 1) {
    fail(block_op, ": heads is ", heads, " and kv_heads ", options.kv_heads,
         ", expected at least 1 head");
  }
  check_head_counts(block_op, heads, kv_heads);
  if (options.output_gate > OutputGate::AfterEachQ)
    fail(block_op, ": output_gate ", static_cast<int>(options.output_gate),
         " is not an OutputGate");
  AttentionBlockProblem problem{batch, seq, model_dim, heads, kv_heads};
  problem.has_gate = options.output_gate != OutputGate::None;
  if (qkv[0] != model_dim || heads > max_index / 4 || qkv[1] % problem.projected_heads() != 0) {
    fail(block_op, ": qkv_weights has extents ", listed(qkv), ", expected ", model_dim,
         " rows, and columns that ", problem.has_gate ? "2 * " : "", heads, " + 2 * ", kv_heads,
         " heads divide");
  }
  problem.head_dim = qkv[1] / problem.projected_heads();
  if (out[0] != heads * problem.head_dim) {
    fail(block_op, ": out_weights has extents ", listed(out), ", expected ",
         heads * problem.head_dim, " rows");
  }
  check_extents(block_op, "y", y, {batch, seq, out[1]});
  if (options.qkv_bias) check_extents(block_op, "qkv_bias", *options.qkv_bias, {qkv[1]});
  if (options.out_bias) check_extents(block_op, "out_bias", *options.out_bias, {out[1]});
  return problem;
}

/// Those of the norms and of the rotary embedding.
inline void check_head_options(const AttentionBlockProblem& problem,
                               const AttentionBlockOptions& options) {
  if (options.q_norm) check_extents(block_op, "q_norm", *options.q_norm, {problem.head_dim});
  if (options.k_norm) check_extents(block_op, "k_norm", *options.k_norm, {problem.head_dim});
  check_epsilon(block_op, "norm_epsilon", options.norm_epsilon);
  if (options.frequencies)
    checked_rotation(block_op, *options.frequencies, options.rope, problem.head_dim);
  if (options.positions) {
    if (!options.frequencies) fail(block_op, ": positions are given, but no frequencies");
    broadcast(block_op, "positions", *options.positions, Indices<2>{problem.batch, problem.seq});
  }
}

template <class T>
Sequences checked_block_sequences(const AttentionBlockProblem& problem, const KvCacheOf<T>* cache,
                                  const SdpaOptions& options) {
  if (options.page_table || options.k_scales || options.v_scales)
    fail(block_op, ": a page table and scales are given in a KvCacheOf, not in the sdpa options");
  if (options.kv_lengths && cache != nullptr)
    fail(block_op, ": kv_lengths must not be given with a cache, which has its own");
  if (options.kv_lengths && options.q_offsets)
    fail(block_op, ": kv_lengths must not be given with q_offsets, which give the keys too");
  if (options.window > 0 && options.causal == Causal::None && cache != nullptr)
    fail(block_op,
         ": with a cache, a window needs `causal`, which places the queries among the keys");
  Sequences sequences = checked_queries(block_op, "x", problem.batch, problem.seq,
                                        options.q_lengths, options.q_offsets);
  if (cache != nullptr) {
    set_cache(block_op, *cache, problem.kv_heads, problem.head_dim, problem.head_dim, sequences);
  } else {
    sequences.capacity = problem.seq;
    sequences.packs_keys = sequences.is_ragged();
    sequences.adds_queries = !options.kv_lengths;  // padding is no key
    if (options.kv_lengths) set_kv_lengths(block_op, "kv_lengths", *options.kv_lengths, sequences);
  }
  set_score_options(block_op, options, problem.heads, sequences);
  if (cache != nullptr)
    check_pages(block_op, "cache.page_table", sequences, cache->k.extent(0), &Sequence::read);
  return sequences;
}

template <class Output, class QkvWeights, class OutWeights>
void check_block_output(const char* name, const Output& output, const QkvWeights& qkv_weights,
                        const OutWeights& out_weights, const AttentionBlockOptions& options) {
  check_writable(block_op, name, output);
  const auto apart = [&](const char* input_name, const auto& input) {
    // Packed weights own their memory.
    if constexpr (
        requires { input.has_value(); } || requires { input.data(); })
      check_apart(block_op, name, output, input_name, input);
  };
  apart("qkv_weights", qkv_weights);
  apart("out_weights", out_weights);
  apart("qkv_bias", options.qkv_bias);
  apart("out_bias", options.out_bias);
  apart("frequencies", options.frequencies);
  apart("positions", options.positions);
  apart("q_norm", options.q_norm);
  apart("k_norm", options.k_norm);
  for_each_input(options.sdpa, apart);
}

/// `cache` may be null.
template <class QkvWeights, class OutWeights, class T>
CheckedBlock checked_block(const Config& config, const View<const float, 3>& x,
                           const QkvWeights& qkv_weights, const OutWeights& out_weights,
                           const KvCacheOf<T>* cache, const View<float, 3>& y,
                           const AttentionBlockOptions& options) {
  AttentionBlockProblem problem =
      checked_block_sizes(x, {qkv_weights.extent(0), qkv_weights.extent(1)},
                          {out_weights.extent(0), out_weights.extent(1)}, y, options);
  if (options.quantize_activations && !MayBeQuantized<QkvWeights> && !MayBeQuantized<OutWeights>) {
    fail(block_op, ": quantize_activations is set, but neither of the weights is quantized");
  }
  if constexpr (!AnyView<QkvWeights>) check_usable(block_op, config, Access::contents(qkv_weights));
  if constexpr (!AnyView<OutWeights>) check_usable(block_op, config, Access::contents(out_weights));
  if (options.cache && static_cast<const void*>(cache) != &*options.cache)
    fail(block_op, ": a cache is given both as an argument and in the options");
  check_head_options(problem, options);
  const Sequences sequences = checked_block_sequences(problem, cache, options.sdpa);
  problem.keys = sequences.capacity;

  const auto check_output = [&](const char* name, const auto& output) {
    check_block_output(name, output, qkv_weights, out_weights, options);
    if (cache == nullptr) return;
    check_apart(block_op, name, output, "cache.lengths", cache->lengths);
    check_apart(block_op, name, output, "cache.page_table", cache->page_table);
  };
  const auto check_beside_y = [&](const char* name, const auto& output) {
    check_output(name, output);
    check_apart(block_op, name, output, "x", x);
    check_apart(block_op, name, output, "y", y);
  };
  check_output("y", y);
  check_apart_or_same(block_op, "y", y, "x", x);
  if (options.sdpa.log_sum_exp) check_beside_y("log_sum_exp", *options.sdpa.log_sum_exp);
  if (cache != nullptr) {
    for_each_output(*cache, [&](const char* name, const auto& output) {
      check_beside_y(name, output);
      check_apart(block_op, name, output, "log_sum_exp", options.sdpa.log_sum_exp);
    });
  }
  return {problem, sequences};
}

}  // namespace kdispatch::detail
