// What the planner decides for native attention. The sequences of a batch may differ in their
// queries and keys, so the schedule holds limits, within which `cut` plans each of them.
#pragma once

#include <algorithm>

#include "kdispatch/plan/attention_tuning.hpp"
#include "kdispatch/plan/choice.hpp"
#include "kdispatch/plan/formats.hpp"
#include "kdispatch/plan/sdpa_problem.hpp"

namespace kdispatch::detail {

constexpr const AttentionTuning& attention_tuning(const Machine& /*machine*/) {
  return default_attention_tuning;
}

/// What a call knows beyond its problem.
struct SdpaFacts {
  ElementType cache = ElementType::F32;
  bool paged = false;
  /// Whether the heads see the same keys, and those lie beside each other's: in a page, or by
  /// token.
  bool interleaved = false;
  bool may_round = false;
  Index most_queries = -1;    ///< if not negative, a sequence may have any number up to this
  Index longest = max_index;  ///< of the sequences in the cache
  double work = -1;           ///< if not negative, the `sequence_work` of them all
};

inline constexpr Index most_kv_splits = 64;
inline constexpr Index least_split_keys = 512;

constexpr Index kv_splits_for(Index keys) {
  return std::clamp<Index>(ceil_div(keys, least_split_keys), 1, most_kv_splits);
}

/// Of the running softmax of some rows over one chunk.
constexpr Index partial_elements(Index rows, Index value_dim) {
  return round_up(bounded_volume(rows, value_dim) + 2 * rows, 16);
}

constexpr Index group_size(const SdpaProblem& problem) {
  return problem.heads / std::max<Index>(problem.kv_heads, 1);
}

/// The rows that so many queries make for each KV head, and at least 1.
constexpr Index rows_per_kv_head(const SdpaProblem& problem, Index queries) {
  return std::max<Index>(bounded_volume(queries, group_size(problem)), 1);
}

/// The elements of one key and its value, or of one query and its output.
constexpr double both_dims(const SdpaProblem& problem) {
  return volume(problem.head_dim) + volume(problem.value_dim);
}

/// In element equivalents: 16 multiply-adds, 4 elements of an operand, or a score count as one.
/// Each query sees `seen` of the `keys`.
constexpr double sequence_work(const SdpaProblem& problem, Index queries, Index keys, Index seen) {
  const double width = both_dims(problem);
  const double rows = volume(problem.heads, queries) + volume(problem.kv_heads, keys);
  return volume(problem.heads, queries, seen) * (width / 16 + 1) + rows * width / 4;
}

/// A sequence's queries meet each KV head in `blocks` of `block_rows`. A unit is a block for each
/// head of a `band`. It is one piece of work, or one for each of the `chunks` of its keys.
struct SequencePlan {
  bool decodes = false;
  Index block_rows = 1;
  Index blocks_per_head = 1;
  Index heads_at_once = 1;
  Index kv_splits = 1;

  constexpr Index query_blocks(const SdpaProblem& problem) const {
    return bounded_volume(ceil_div(problem.kv_heads, heads_at_once), blocks_per_head);
  }
  constexpr Index split_elements(const SdpaProblem& problem) const {
    return partial_elements(heads_at_once * block_rows, problem.value_dim);
  }
};

struct SdpaSchedule {
  const AttentionTuning* tuning = &default_attention_tuning;
  /// The most rows in a block of each kernel; 0 if no sequence takes it.
  Index decode_rows = 0;
  Index prefill_rows = 0;
  /// Of the decode kernel. Where heads lie beside each other, it takes several in turn for each
  /// block of keys, and so reads in the order of memory.
  Index decode_total_rows = 0;
  Index lanes = 1;
  Index width = 1;        ///< of a panel
  Index decode_keys = 1;  ///< in a block of each kernel
  Index prefill_keys = 1;
  /// Whether each kernel multiplies integers.
  bool rounds_decode = false;
  bool rounds_prefill = false;
  bool prefetches = false;
  bool splits_prefill = false;  ///< whether its keys may be cut too, which changes how it rounds
  /// The room for the sums of chunks. It is for a full cache, so it does not grow as that fills.
  Index partial_elements = 0;
  int threads = 1;         ///< that the real lengths are worth
  Index wanted_items = 1;  ///< pieces
  SequencePlan usual{};    ///< of a sequence with the problem's queries

  /// The prefill kernel has a query in each vector lane, so it needs enough of them. A few queries
  /// usually meet a long cache, which only the decode kernel reads while it computes.
  constexpr Index most_decoded_rows(Index queries) const {
    const Index rows = queries <= tuning->few_queries ? tuning->few_queries_vectors * lanes
                                                      : tuning->decoded_lanes_percent * lanes / 100;
    return std::max(rows, tuning->always_decoded_rows);
  }
  constexpr bool decodes(const SdpaProblem& problem, Index queries) const {
    return queries <= 1 ||
           volume(queries, group_size(problem)) <= volume(most_decoded_rows(queries));
  }

  /// More rows take longer blocks, since each row's softmax has a set-up.
  constexpr Index decode_keys_for(Index rows) const {
    if (rows <= 4) return decode_keys;
    return std::max(decode_keys,
                    rows > 8 ? tuning->decode_keys_above_8_rows : tuning->decode_keys_above_4_rows);
  }

  /// For a sequence that has that `share` of the call's work.
  constexpr SequencePlan plan_sequence(const SdpaProblem& problem, Index queries, Index keys,
                                       double share) const {
    const Index rows = rows_per_kv_head(problem, queries);
    // The call is as much work as so many of this sequence's KV heads.
    const Index groups =
        std::max<Index>(bounded_volume((volume(problem.kv_heads) + share / 2) / share), 1);
    SequencePlan plan{.decodes = decodes(problem, queries)};
    if (plan.decodes) {
      plan.block_rows = std::min(rows, decode_rows);
    } else {
      Index blocks = ceil_div(rows, prefill_rows);
      const Index in_call = std::max(wanted_items, tuning->prefill_blocks_per_thread * threads);
      if (threads > 1) blocks = std::max(blocks, ceil_div(in_call, groups));
      plan.block_rows = ceil_div(ceil_div(rows, width), blocks) * width;
    }
    plan.blocks_per_head = ceil_div(rows, plan.block_rows);
    if (plan.decodes && plan.blocks_per_head == 1) {
      const Index spare = bounded_volume(groups, kv_splits_for(keys)) / wanted_items;
      const Index most = std::max<Index>(std::min(decode_total_rows / rows, spare), 1);
      const Index heads = std::max<Index>(problem.kv_heads, 1);
      if (decode_total_rows > decode_rows)
        plan.heads_at_once = ceil_div(heads, ceil_div(heads, most));
    }
    if (splits_keys(plan, bounded_volume(groups, plan.blocks_per_head) / plan.heads_at_once))
      plan.kv_splits = kv_splits_for(keys);
    return plan;
  }

  /// The tasks that `workers` divide a list of work `items` into. Both are known only in the call.
  constexpr Index tasks_for(Index items, int workers) const {
    return workers > 1 ? std::min(2 * items, tuning->most_tasks_per_thread * workers) : 1;
  }

  /// The tasks in which `workers` scan that many `elements` of a mask or a bias.
  constexpr Index mask_scan_tasks(Index elements, int workers) const {
    return std::clamp<Index>(elements / tuning->mask_elements_per_task, 1,
                             tasks_per_thread * workers);
  }

 private:
  /// Chunks become pieces of their own where whole units would be too few.
  constexpr bool splits_keys(const SequencePlan& plan, Index query_blocks) const {
    if (!plan.decodes)
      return splits_prefill && threads > 1 && plan.block_rows == width &&
             query_blocks < least_pieces * threads;
    return threads > 1 &&
           (query_blocks < wanted_items ||
            (query_blocks % threads != 0 && query_blocks < tasks_per_thread * threads));
  }
};

}  // namespace kdispatch::detail
