#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cstdint>
#include <optional>

#include "kdispatch/config/causal.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// The scores are scaled, capped, biased and masked, in that order.
struct SdpaOptions {
  /// 1 / sqrt(head_dim) unless given.
  std::optional<float> scale{};
  Causal causal = Causal::None;
  /// The keys that a query sees, its own position included; 0 for all. It needs `causal`.
  Index window = 0;
  /// [batch, heads, queries, keys], where an extent of 1 broadcasts. True lets a query see a key.
  std::optional<View<const bool, 4>> mask{};
  /// Added to the scores; shaped like `mask`.
  std::optional<View<const float, 4>> bias{};
  /// Makes the scores softcap * tanh(score / softcap); 0 for none.
  float softcap = 0;
  /// The real keys and queries of each item of the batch. The rest are never read.
  std::optional<View<const std::int64_t, 1>> kv_lengths{};
  std::optional<View<const std::int64_t, 1>> q_lengths{};
  /// [batch, entries]. K and V are then [pages, kv_heads, page_size, dim], and key t of sequence b
  /// is slot t % page_size of page page_table[b, t / page_size]. It needs `kv_lengths`.
  std::optional<View<const std::int64_t, 2>> page_table{};
  /// [batch + 1]. Q and the output are then [1, heads, all tokens, dim], and sequence b has the
  /// queries from q_offsets[b] up to q_offsets[b + 1].
  std::optional<View<const std::int64_t, 1>> q_offsets{};
  /// For `int8_t` K and V, and shaped like them without `dim`. An extent of 1 broadcasts.
  std::optional<View<const float, 3>> k_scales{};
  std::optional<View<const float, 3>> v_scales{};
  /// [heads]: one more score for each query, with no value. It is not scaled, capped or biased.
  std::optional<View<const float, 1>> sinks{};
  /// An output, shaped like Q without `dim`: the log of the sum of exp(score), for
  /// `merge_attention`.
  std::optional<View<float, 3>> log_sum_exp{};
  /// Lets both products round their operands, where that is faster.
  bool quantize_activations = false;
};

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
