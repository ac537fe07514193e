#pragma once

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
};

}  // namespace kdispatch
