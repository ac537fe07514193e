// The block checks all that its parts would, before the first of them writes.
#pragma once

#include <algorithm>

#include "kdispatch/attention_block_options.hpp"
#include "kdispatch/detail/attention/checks.hpp"
#include "kdispatch/detail/base/access.hpp"
#include "kdispatch/detail/rows/rope.hpp"
#include "kdispatch/plan/attention_block_plan.hpp"

namespace kdispatch::detail {

inline constexpr const char* block_op = "attention_block";

template <class W, class T>
concept WeightsOf = std::same_as<W, PackedWeights<T>> || std::convertible_to<W, View<const T, 2>>;

template <class W>
concept MayBeQuantized = std::same_as<W, QuantizedWeights> || std::same_as<W, Weights>;

template <class W>
concept BlockWeights =
    WeightsOf<W, float> || WeightsOf<W, bfloat16> || WeightsOf<W, float16> || MayBeQuantized<W>;

inline Index real_tokens(const AttentionBlockOptions& options, Index batch, Index seq) {
  return options.sdpa.q_lengths ? (*options.sdpa.q_lengths)(batch) : seq;
}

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
  if (qkv[0] != model_dim || heads > max_index / 4 || qkv[1] % (heads + 2 * kv_heads) != 0) {
    fail(block_op, ": qkv_weights has extents ", listed(qkv), ", expected ", model_dim,
         " rows, and columns that ", heads, " + 2 * ", kv_heads, " heads divide");
  }
  const Index head_dim = qkv[1] / (heads + 2 * kv_heads);
  if (out[0] != heads * head_dim) {
    fail(block_op, ": out_weights has extents ", listed(out), ", expected ", heads * head_dim,
         " rows");
  }
  check_extents(block_op, "y", y, {batch, seq, out[1]});
  if (options.qkv_bias) check_extents(block_op, "qkv_bias", *options.qkv_bias, {qkv[1]});
  if (options.out_bias) check_extents(block_op, "out_bias", *options.out_bias, {out[1]});
  return {batch,
          seq,
          model_dim,
          heads,
          kv_heads,
          head_dim,
          options.cache ? options.cache->k.extent(2) : seq};
}

inline void check_cache(const AttentionBlockProblem& problem,
                        const AttentionBlockOptions& options) {
  const KvCache& cache = *options.cache;
  const Index capacity = cache.k.extent(2);
  const Indices<4> extents{problem.batch, problem.kv_heads, capacity, problem.head_dim};
  check_extents(block_op, "cache.k", cache.k, extents);
  check_extents(block_op, "cache.v", cache.v, extents);
  check_lengths(block_op, "cache.lengths", cache.lengths, problem.batch, capacity);
  if (options.sdpa.kv_lengths)
    fail(block_op, ": kv_lengths must not be given with a cache, which has its own");

  for (Index batch = 0; batch < problem.batch; ++batch) {
    const Index added = real_tokens(options, batch, problem.seq);
    if (added > capacity - cache.lengths(batch)) {
      fail(block_op, ": the cache is full: sequence ", batch, " holds ", cache.lengths(batch),
           " of ", capacity, " tokens, and the call adds ", added);
    }
  }
}

template <class Output, class QkvWeights, class OutWeights>
void check_block_output(const char* name, const Output& output, const QkvWeights& qkv_weights,
                        const OutWeights& out_weights, const AttentionBlockOptions& options) {
  check_writable(block_op, name, output);
  const auto apart = [&](const char* input_name, const auto& input) {
    if constexpr (requires { input.has_value(); }) {
      if (input) check_apart(block_op, name, output, input_name, *input);
    } else if constexpr (requires { input.data(); }) {  // packed weights own their memory
      check_apart(block_op, name, output, input_name, input);
    }
  };
  apart("qkv_weights", qkv_weights);
  apart("out_weights", out_weights);
  apart("qkv_bias", options.qkv_bias);
  apart("out_bias", options.out_bias);
  apart("frequencies", options.frequencies);
  apart("positions", options.positions);
  apart("mask", options.sdpa.mask);
  apart("bias", options.sdpa.bias);
  apart("kv_lengths", options.sdpa.kv_lengths);
  apart("q_lengths", options.sdpa.q_lengths);
  if (options.cache) apart("cache.lengths", options.cache->lengths);
}

template <class QkvWeights, class OutWeights>
AttentionBlockProblem checked_block(const View<const float, 3>& x, const QkvWeights& qkv_weights,
                                    const OutWeights& out_weights, const View<float, 3>& y,
                                    const AttentionBlockOptions& options) {
  AttentionBlockProblem problem =
      checked_block_sizes(x, {qkv_weights.extent(0), qkv_weights.extent(1)},
                          {out_weights.extent(0), out_weights.extent(1)}, y, options);
  if (options.quantize_activations && !MayBeQuantized<QkvWeights> && !MayBeQuantized<OutWeights>) {
    fail(block_op, ": quantize_activations is set, but neither of the weights is quantized");
  }
  if (options.frequencies)
    checked_rotation(block_op, *options.frequencies, options.rope, problem.head_dim);
  if (options.positions) {
    if (!options.frequencies) fail(block_op, ": positions are given, but no frequencies");
    broadcast(block_op, "positions", *options.positions, Indices<2>{problem.batch, problem.seq});
  }
  check_sdpa_options(block_op, options.sdpa,
                     {problem.batch, problem.heads, problem.seq, problem.keys});
  if (options.cache) check_cache(problem, options);

  check_block_output("y", y, qkv_weights, out_weights, options);
  check_apart_or_same(block_op, "y", y, "x", x);
  if (options.cache) {
    for (const auto& [name, part] :
         {std::pair{"cache.k", options.cache->k}, {"cache.v", options.cache->v}}) {
      check_block_output(name, part, qkv_weights, out_weights, options);
      check_apart(block_op, name, part, "x", x);
      check_apart(block_op, name, part, "y", y);
    }
    check_apart(block_op, "cache.k", options.cache->k, "cache.v", options.cache->v);
  }
  return problem;
}

}  // namespace kdispatch::detail
