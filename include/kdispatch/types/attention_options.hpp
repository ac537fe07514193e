// The options of attention, of the rotary embedding, and of the block that joins them.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>

#include "kdispatch/types/causal.hpp"
#include "kdispatch/types/kv_cache.hpp"
#include "kdispatch/types/optional_view.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// The scores are scaled, capped, biased and masked, in that order.
struct SdpaOptions {
  /// 1 / sqrt(head_dim) unless given.
  std::optional<float> scale{};
  Causal causal = Causal::None;
  /// The keys that a query sees, its own position included; 0 for all. It needs `causal`.
  Index window = 0;
  /// [batch, heads, queries, keys], where an extent of 1 broadcasts. True lets a query see a key.
  OptionalView<const bool, 4, detail::named::mask> mask{};
  /// Added to the scores; shaped like `mask`.
  OptionalView<const float, 4, detail::named::bias> bias{};
  /// Makes the scores softcap * tanh(score / softcap); 0 for none.
  float softcap = 0;
  /// The real keys and queries of each item of the batch. The rest are never read.
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> kv_lengths{};
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_lengths{};
  /// [batch, entries]. K and V are then [pages, kv_heads, page_size, dim], and key t of sequence b
  /// is slot t % page_size of page page_table[b, t / page_size]. It needs `kv_lengths`.
  OptionalView<const std::int64_t, 2, detail::named::page_table> page_table{};
  /// [batch + 1]. Q and the output are then [1, heads, all tokens, dim], and sequence b has the
  /// queries from q_offsets[b] up to q_offsets[b + 1].
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_offsets{};
  /// For `int8_t` K and V, and shaped like them without `dim`. An extent of 1 broadcasts.
  OptionalView<const float, 3, detail::named::scales> k_scales{};
  OptionalView<const float, 3, detail::named::scales> v_scales{};
  /// [heads]: one more score for each query, with no value. It is not scaled, capped or biased.
  OptionalView<const float, 1, detail::named::sinks> sinks{};
  /// An output, shaped like Q without `dim`: the log of the sum of exp(score), for
  /// `merge_attention`.
  OptionalView<float, 3, detail::named::log_sum_exp> log_sum_exp{};
  /// Lets both products round their operands, where that is faster.
  bool quantize_activations = false;
};

/// Which of the new tokens belong to each sequence, as in `SdpaOptions`. By default all do.
struct AppendOptions {
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_lengths{};
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_offsets{};
};

/// Which two elements of a head form pair i of n.
enum class RopeStyle : std::uint8_t {
  HalfSplit,    ///< i and n + i, as in GPT-NeoX and Hugging Face's Llama
  Interleaved,  ///< 2i and 2i + 1, as in GPT-J
};

struct RopeOptions {
  RopeStyle style = RopeStyle::HalfSplit;
  /// Multiplies the pairs that turn, as YaRN does.
  float magnitude = 1;
};

// The next two are ways in which models stretch their rotary embedding past the context that they
// were trained on. The fields have the meaning of those in a model's config.json.

/// Waves that turn less than `low_freq_factor` times in the original context are slowed by
/// `factor`. Those that turn more than `high_freq_factor` times are kept, and those between are
/// blended.
struct Llama3Scaling {
  double factor = 1;
  double original_context = 0;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
};

/// The same between `beta_slow` and `beta_fast` turns, but blended by the number of the pair.
struct YarnScaling {
  double factor = 1;
  double original_context = 0;
  double beta_fast = 32;
  double beta_slow = 1;
  bool truncate = true;  ///< whether the blend starts and ends at whole pairs

  /// For `RopeOptions`, unless the model states its own.
  float magnitude() const { return factor > 1 ? static_cast<float>(1 + std::log(factor) / 10) : 1; }
};

struct AttentionBlockOptions {
  Index heads = 0;
  /// 0 means `heads`.
  Index kv_heads = 0;
  OptionalView<const float, 1, detail::named::bias> qkv_bias{};
  OptionalView<const float, 1, detail::named::bias> out_bias{};
  /// Turns on the rotary embedding of Q and K, as in `rope`.
  OptionalView<const float, 1, detail::named::frequencies> frequencies{};
  /// [batch, seq]. Unless given, a token's place in its sequence, the cached tokens included.
  OptionalView<const std::int64_t, 2, detail::named::positions> positions{};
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
  OptionalView<const float, 1, detail::named::q_norm_or_k_norm> q_norm{};
  OptionalView<const float, 1, detail::named::q_norm_or_k_norm> k_norm{};
  double norm_epsilon = 1e-5;
};

}  // namespace kdispatch
