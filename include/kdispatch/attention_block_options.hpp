#pragma once

#include <cstdint>
#include <optional>

#include "kdispatch/rope_options.hpp"
#include "kdispatch/sdpa_options.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// The caller's own memory for past keys and values.
struct KvCache {
  /// [batch, kv_heads, capacity, head_dim], with any strides.
  View<float, 4> k{};
  View<float, 4> v{};
  /// The tokens that each sequence holds before the call. The caller advances them afterwards.
  View<const std::int64_t, 1> lengths{};
};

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
  SdpaOptions sdpa{};
  /// Adds beta times what `y` held: 1 makes it a residual connection.
  float beta = 0;
  /// As in `QuantizedMatmulOptions`, for each projection with `QuantizedWeights` or `Weights`.
  bool quantize_activations = false;
};

}  // namespace kdispatch
