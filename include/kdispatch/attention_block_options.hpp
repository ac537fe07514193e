#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cstdint>
#include <optional>

#include "kdispatch/kv_cache.hpp"
#include "kdispatch/rope_options.hpp"
#include "kdispatch/sdpa_options.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

struct AttentionBlockOptions {
  Index heads = 0;
  /// 0 means `heads`.
  Index kv_heads = 0;
  std::optional<View<const float, 1>> qkv_bias{};
  std::optional<View<const float, 1>> out_bias{};
  /// Turns on the rotary embedding of Q and K, as in `rope`.
  std::optional<View<const float, 1>> frequencies{};
  /// [batch, seq]. Unless given, a token's place in its sequence, the cached tokens included.
  std::optional<View<const std::int64_t, 2>> positions{};
  RopeOptions rope{};
  /// The new keys and values are appended to it, and attention runs over all that it then holds.
  /// A decoder also sets `sdpa.causal` to `BottomRight`.
  std::optional<KvCache> cache{};
  /// Tokens past `q_lengths` are neither appended nor, unless `kv_lengths` says so, seen as keys.
  /// With a cache, `kv_lengths` must not be given, and a mask or a bias spans the cache's capacity.
  /// With `q_offsets`, x and y are [1, all tokens, width]. A page table and scales belong to the
  /// cache.
  SdpaOptions sdpa{};
  /// Adds beta times what `y` held: 1 makes it a residual connection.
  float beta = 0;
  /// As in `QuantizedMatmulOptions`, for each projection with `QuantizedWeights` or `Weights`.
  bool quantize_activations = false;
  /// [head_dim]: the gammas of an `rms_norm` of each head of Q and of K, before the rotary
  /// embedding.
  std::optional<View<const float, 1>> q_norm{};
  std::optional<View<const float, 1>> k_norm{};
  double norm_epsilon = 1e-5;
};

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
