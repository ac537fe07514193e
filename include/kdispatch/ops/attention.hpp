// Attention, its KV cache, the rotary embedding, and the block that joins them.
#pragma once

#include <cstdint>
#include <vector>

#include "kdispatch/base/wrong_argument.hpp"
#include "kdispatch/detail/attention/append.hpp"
#include "kdispatch/detail/attention/merge.hpp"
#include "kdispatch/detail/attention/run.hpp"
#include "kdispatch/detail/blocks/attention_block.hpp"
#include "kdispatch/detail/rows/rope.hpp"
#include "kdispatch/detail/rows/rope_frequencies.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/ops/matmul.hpp"
#include "kdispatch/ops/rows.hpp"
#include "kdispatch/types/attention_options.hpp"
#include "kdispatch/types/kv_cache.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// Scaled dot-product attention: out = softmax(scale * Q * K') * V, on [batch, heads, sequence,
/// dim] with any strides. K and V may have fewer heads than Q, and V another width. With a batch
/// of 1 they serve all sequences. A padded query, or one that may see no key, gives zeros.
template <detail::AnyDispatcher D>
void sdpa(const D& dispatcher, const View<const float, 4>& q, const View<const float, 4>& k,
          const View<const float, 4>& v, const View<float, 4>& out,
          const SdpaOptions& options = {}) {
  detail::run_sdpa(detail::Call(dispatcher), q, k, v, out, options);
}

/// `sdpa` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void sdpa(const View<const float, 4>& q, const View<const float, 4>& k,
          const View<const float, 4>& v, const View<float, 4>& out,
          const SdpaOptions& options = {}) {
  sdpa(D{}, q, k, v, out, options);
}

/// `sdpa` with K and V both `bfloat16`, both `float16`, or both `int8_t` with their scales.
template <detail::AnyDispatcher D, class Q, class K, class V, class Out>
requires detail::NotAllFloat<Q, K, V, Out>
void sdpa(const D& dispatcher, const View<Q, 4>& q, const View<K, 4>& k, const View<V, 4>& v,
          const View<Out, 4>& out, const SdpaOptions& options = {}) {
  detail::run_sdpa(detail::Call(dispatcher), q, k, v, out, options);
}

/// `sdpa` with the default dispatcher.
template <class Q, class K, class V, class Out>
requires detail::NotAllFloat<Q, K, V, Out>
void sdpa(const View<Q, 4>& q, const View<K, 4>& k, const View<V, 4>& v, const View<Out, 4>& out,
          const SdpaOptions& options = {}) {
  sdpa(Dispatcher<>{}, q, k, v, out, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(sdpa, KDISPATCH_ARGUMENT(q, View<const float, 4>),
                               KDISPATCH_ARGUMENT(k, View<const float, 4>, detail::SomeView<4>),
                               KDISPATCH_ARGUMENT(v, View<const float, 4>, detail::SomeView<4>),
                               KDISPATCH_ARGUMENT(out, View<float, 4>), const SdpaOptions& = {});

/// From two results of `sdpa` for the same queries on different keys, each with its `log_sum_exp`,
/// gives those for all the keys. The outputs may be exactly those of either part.
template <detail::AnyDispatcher D>
void merge_attention(const D& dispatcher, const View<const float, 4>& a,
                     const View<const float, 3>& a_log_sum_exp, const View<const float, 4>& b,
                     const View<const float, 3>& b_log_sum_exp, const View<float, 4>& out,
                     const View<float, 3>& log_sum_exp) {
  detail::run_merge(detail::Call(dispatcher), {a, a_log_sum_exp}, {b, b_log_sum_exp},
                    {out, log_sum_exp});
}

/// `merge_attention` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void merge_attention(const View<const float, 4>& a, const View<const float, 3>& a_log_sum_exp,
                     const View<const float, 4>& b, const View<const float, 3>& b_log_sum_exp,
                     const View<float, 4>& out, const View<float, 3>& log_sum_exp) {
  merge_attention(D{}, a, a_log_sum_exp, b, b_log_sum_exp, out, log_sum_exp);
}

/// Writes new keys and values, [batch, kv_heads, tokens, dim], after those that each sequence
/// holds. They are rounded as by `convert` or `quantize_rows`. The caller advances the lengths
/// afterwards.
template <detail::AnyDispatcher D, class T>
void append_to_cache(const D& dispatcher, const View<const float, 4>& k,
                     const View<const float, 4>& v, const KvCacheOf<T>& cache,
                     const AppendOptions& options = {}) {
  detail::run_append(detail::Call(dispatcher), k, v, cache, options);
}

/// `append_to_cache` with the default dispatcher.
template <class T>
void append_to_cache(const View<const float, 4>& k, const View<const float, 4>& v,
                     const KvCacheOf<T>& cache, const AppendOptions& options = {}) {
  append_to_cache(Dispatcher<>{}, k, v, cache, options);
}

/// The usual frequencies for the first `dim` elements of a head: base^(-2i / dim).
inline std::vector<float> rope_frequencies(Index dim, double base = 10000) {
  return detail::frequencies_of(dim, base);
}

/// The frequencies of `rope`, stretched as in Llama 3.
inline std::vector<float> rope_frequencies(Index dim, double base, const Llama3Scaling& scaling) {
  return detail::frequencies_of(dim, base, scaling);
}

/// The frequencies of `rope`, stretched by YaRN. Also set `RopeOptions::magnitude`.
inline std::vector<float> rope_frequencies(Index dim, double base, const YarnScaling& scaling) {
  return detail::frequencies_of(dim, base, scaling);
}

/// Rotary embedding of [batch, heads, tokens, dim]: pair i of each head turns by the token's
/// position times `frequencies[i]`. `positions` is [batch, tokens], where an extent of 1
/// broadcasts. With fewer than dim / 2 frequencies, the rest of the head is copied. `y` may be
/// exactly `x`.
template <detail::AnyDispatcher D>
void rope(const D& dispatcher, const View<const float, 4>& x,
          const View<const std::int64_t, 2>& positions, const View<const float, 1>& frequencies,
          const View<float, 4>& y, const RopeOptions& options = {}) {
  detail::run_rope(detail::Call(dispatcher), x, positions, frequencies, y, options);
}

/// `rope` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void rope(const View<const float, 4>& x, const View<const std::int64_t, 2>& positions,
          const View<const float, 1>& frequencies, const View<float, 4>& y,
          const RopeOptions& options = {}) {
  rope(D{}, x, positions, frequencies, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(rope, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(positions, View<const std::int64_t, 2>),
                               KDISPATCH_ARGUMENT(frequencies, View<const float, 1>),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const RopeOptions& = {});

/// A transformer's self-attention: the QKV projection, optional norms, rotary embedding and
/// append to a KV cache, `sdpa`, and the output projection.
///
///     x            [batch, seq, model_dim]
///     qkv_weights  [model_dim, (heads + 2 * kv_heads) * head_dim]: Q's heads, then K's, then V's
///     out_weights  [heads * head_dim, out_dim]
///     y            [batch, seq, out_dim]; it may be exactly x
///
/// Each of the weights is a view or `PackedWeights` of float, `bfloat16` or `float16`, or is
/// `QuantizedWeights` or `Weights`.
template <detail::AnyDispatcher D, detail::BlockWeights QkvWeights, detail::BlockWeights OutWeights>
void attention_block(const D& dispatcher, const View<const float, 3>& x,
                     const QkvWeights& qkv_weights, const OutWeights& out_weights,
                     const View<float, 3>& y, const AttentionBlockOptions& options) {
  detail::run_attention_block(detail::Call(dispatcher), x, qkv_weights, out_weights,
                              options.cache ? &*options.cache : nullptr, y, options);
}

/// `attention_block` with the default dispatcher.
template <detail::BlockWeights QkvWeights, detail::BlockWeights OutWeights>
void attention_block(const View<const float, 3>& x, const QkvWeights& qkv_weights,
                     const OutWeights& out_weights, const View<float, 3>& y,
                     const AttentionBlockOptions& options) {
  attention_block(Dispatcher<>{}, x, qkv_weights, out_weights, y, options);
}

/// `attention_block` with a cache of any element type, in place of `options.cache`.
template <detail::AnyDispatcher D, detail::BlockWeights QkvWeights, detail::BlockWeights OutWeights,
          class T>
void attention_block(const D& dispatcher, const View<const float, 3>& x,
                     const QkvWeights& qkv_weights, const OutWeights& out_weights,
                     const KvCacheOf<T>& cache, const View<float, 3>& y,
                     const AttentionBlockOptions& options) {
  detail::run_attention_block(detail::Call(dispatcher), x, qkv_weights, out_weights, &cache, y,
                              options);
}

/// `attention_block` with the default dispatcher.
template <detail::BlockWeights QkvWeights, detail::BlockWeights OutWeights, class T>
void attention_block(const View<const float, 3>& x, const QkvWeights& qkv_weights,
                     const OutWeights& out_weights, const KvCacheOf<T>& cache,
                     const View<float, 3>& y, const AttentionBlockOptions& options) {
  attention_block(Dispatcher<>{}, x, qkv_weights, out_weights, cache, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(attention_block, KDISPATCH_ARGUMENT(x, View<const float, 3>),
                               KDISPATCH_ARGUMENT(qkv_weights, detail::SomeViewOrWeights),
                               KDISPATCH_ARGUMENT(out_weights, detail::SomeViewOrWeights),
                               KDISPATCH_ARGUMENT(y, View<float, 3>), const AttentionBlockOptions&);

}  // namespace kdispatch
