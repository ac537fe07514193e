// The options of attention, of the rotary embedding, and of the block that joins them.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>

#include "kdispatch/types/causal.hpp"
#include "kdispatch/types/kv_cache.hpp"
#include "kdispatch/types/optional_view.hpp"

namespace kdispatch {

/// The options of `sdpa`. The scores are scaled, capped, biased and masked, in that order.
struct SdpaOptions {
  /// Multiplies the scores. It is 1 / sqrt(head_dim) unless given.
  std::optional<float> scale{};
  /// Hides from each query the keys that come after it.
  Causal causal = Causal::None;
  /// With `causal`, the keys that a query sees, its own position included. Without it, query i sees
  /// key j if abs(i - j) < window. 0 means all keys.
  Index window = 0;
  /// [batch, heads, queries, keys], where an extent of 1 broadcasts. True lets a query see a key.
  OptionalView<const bool, 4, detail::named::mask> mask{};
  /// Added to the scores; shaped like `mask`.
  OptionalView<const float, 4, detail::named::bias> bias{};
  /// Makes the scores softcap * tanh(score / softcap); 0 for none.
  float softcap = 0;
  /// [batch]: the real keys of each sequence. The rest are never read.
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> kv_lengths{};
  /// [batch]: the real queries of each sequence. The rest are never read.
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_lengths{};
  /// [batch, entries]. K and V are then [pages, kv_heads, page_size, dim], and key t of sequence b
  /// is slot t % page_size of page page_table[b, t / page_size]. It needs `kv_lengths`.
  OptionalView<const std::int64_t, 2, detail::named::page_table> page_table{};
  /// [batch + 1]. Q and the output are then [1, heads, all tokens, dim], and sequence b has the
  /// queries from q_offsets[b] up to q_offsets[b + 1].
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_offsets{};
  /// The scales of an `int8_t` K, shaped like it without `dim`. An extent of 1 broadcasts.
  OptionalView<const float, 3, detail::named::scales> k_scales{};
  /// The scales of an `int8_t` V, in the same form.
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
  /// [batch]: how many of each sequence's new tokens are real.
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_lengths{};
  /// [batch + 1]: where each sequence starts, if the tokens lie one sequence after another.
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_offsets{};
};

/// Which two elements of a head form pair i of n.
enum class RopeStyle : std::uint8_t {
  HalfSplit,    ///< i and n + i, as in GPT-NeoX and Hugging Face's Llama
  Interleaved,  ///< 2i and 2i + 1, as in GPT-J
};

/// The options of `rope`.
struct RopeOptions {
  /// Which elements form a pair.
  RopeStyle style = RopeStyle::HalfSplit;
  /// Multiplies the pairs that turn, as YaRN does.
  float magnitude = 1;
};

// The fields of the next two have the meaning of those in a model's config.json.

/// Llama 3's way to stretch the rotary embedding past the context that a model was trained on.
/// Waves that turn less than `low_freq_factor` times in the original context are slowed by
/// `factor`. Those that turn more than `high_freq_factor` times are kept, and those between are
/// blended.
struct Llama3Scaling {
  double factor = 1;            ///< how much longer the context becomes
  double original_context = 0;  ///< the tokens that the model was trained on
  double low_freq_factor = 1;   ///< the turns below which a wave is fully slowed
  double high_freq_factor = 4;  ///< the turns above which a wave is kept
};

/// YaRN's way to stretch the rotary embedding. It is like `Llama3Scaling`, but blends by the number
/// of the pair.
struct YarnScaling {
  double factor = 1;            ///< how much longer the context becomes
  double original_context = 0;  ///< the tokens that the model was trained on
  double beta_fast = 32;        ///< the turns above which a wave is kept
  double beta_slow = 1;         ///< the turns below which a wave is fully slowed
  bool truncate = true;         ///< whether the blend starts and ends at whole pairs

  /// For `RopeOptions`, unless the model states its own.
  float magnitude() const { return factor > 1 ? static_cast<float>(1 + std::log(factor) / 10) : 1; }
};

/// Where the QKV projection has a gate for attention's output, with `head_dim` columns for each
/// head of Q. The output is multiplied by the sigmoid of the gate before it is projected.
enum class OutputGate : std::uint8_t {
  None,        ///< there is no gate
  AfterV,      ///< the columns are Q, K, V and then the gate
  AfterEachQ,  ///< each head of Q is followed by its gate, as in Qwen 3.5
};

/// The options of `attention_block`.
struct AttentionBlockOptions {
  /// The heads of Q. It must be given.
  Index heads = 0;
  /// The heads of K and of V. 0 means `heads`.
  Index kv_heads = 0;
  /// One value for each column of the QKV projection.
  OptionalView<const float, 1, detail::named::bias> qkv_bias{};
  /// One value for each column of the output projection.
  OptionalView<const float, 1, detail::named::bias> out_bias{};
  /// Turns on the rotary embedding of Q and K, as in `rope`.
  OptionalView<const float, 1, detail::named::frequencies> frequencies{};
  /// [batch, seq]. Unless given, a token's place in its sequence, the cached tokens included.
  OptionalView<const std::int64_t, 2, detail::named::positions> positions{};
  /// The options of the rotary embedding.
  RopeOptions rope{};
  /// The new keys and values are appended to it, and attention runs over all that it then holds.
  /// A decoder also sets `sdpa.causal` to `BottomRight`.
  std::optional<KvCache> cache{};
  /// The options of the attention step. Tokens past `q_lengths` are neither appended nor, unless
  /// `kv_lengths` says so, seen as keys. With a cache, `kv_lengths` must not be given, and a mask
  /// or a bias spans the cache's capacity. With `q_offsets`, x and y are [1, all tokens, width]. A
  /// page table and scales belong to the cache.
  SdpaOptions sdpa{};
  /// Adds beta times what `y` held: 1 makes it a residual connection.
  float beta = 0;
  /// As in `QuantizedMatmulOptions`, for each projection with `QuantizedWeights` or `Weights`.
  bool quantize_activations = false;
  /// [head_dim]: the gamma of an `rms_norm` of each head of Q, before the rotary embedding.
  OptionalView<const float, 1, detail::named::q_norm_or_k_norm> q_norm{};
  /// [head_dim]: the gamma of such a norm of K.
  OptionalView<const float, 1, detail::named::q_norm_or_k_norm> k_norm{};
  /// The epsilon of those two norms.
  double norm_epsilon = 1e-5;
  /// Whether the QKV projection also gives a gate for the output, and in which columns.
  OutputGate output_gate = OutputGate::None;
};

}  // namespace kdispatch
