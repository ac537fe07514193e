#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/attention_block_options.hpp"
#include "kdispatch/detail/base/wrong_argument.hpp"
#include "kdispatch/detail/blocks/attention_block.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/rope.hpp"
#include "kdispatch/sdpa.hpp"

namespace kdispatch {

/// A transformer's self-attention: the QKV projection, optional norms, rotary embedding and
/// append to a KV cache, `sdpa`, and the output projection.
///
///   x            [batch, seq, model_dim]
///   qkv_weights  [model_dim, (heads + 2 * kv_heads) * head_dim]: Q's heads, then K's, then V's
///   out_weights  [heads * head_dim, out_dim]
///   y            [batch, seq, out_dim]; it may be exactly x
///
/// Each of the weights is a view or `PackedWeights` of float, `bfloat16` or `float16`, or is
/// `QuantizedWeights` or `Weights`.
template <detail::AnyDispatcher D, detail::BlockWeights QkvWeights, detail::BlockWeights OutWeights>
void attention_block(const D& dispatcher, const View<const float, 3>& x,
                     const QkvWeights& qkv_weights, const OutWeights& out_weights,
                     const View<float, 3>& y, const AttentionBlockOptions& options) {
  detail::run_attention_block(detail::Call(dispatcher), x, qkv_weights, out_weights, y, options);
}

template <detail::BlockWeights QkvWeights, detail::BlockWeights OutWeights>
void attention_block(const View<const float, 3>& x, const QkvWeights& qkv_weights,
                     const OutWeights& out_weights, const View<float, 3>& y,
                     const AttentionBlockOptions& options) {
  attention_block(Dispatcher<>{}, x, qkv_weights, out_weights, y, options);
}

/// The same with a cache of any kind, in place of `options.cache`.
template <detail::AnyDispatcher D, detail::BlockWeights QkvWeights, detail::BlockWeights OutWeights,
          class T>
void attention_block(const D& dispatcher, const View<const float, 3>& x,
                     const QkvWeights& qkv_weights, const OutWeights& out_weights,
                     const KvCacheOf<T>& cache, const View<float, 3>& y,
                     const AttentionBlockOptions& options) {
  detail::run_attention_block(detail::Call(dispatcher), x, qkv_weights, out_weights, &cache, y,
                              options);
}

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

#include "kdispatch/detail/macros/restore.hpp"
