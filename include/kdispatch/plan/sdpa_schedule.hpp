// The schedule that the native attention driver follows. The sequences of a batch may differ in
// their queries and keys, so the schedule holds limits, and `plan_sequence` plans each sequence
// within them.
//
// A row is one query of one head. A query block is the rows that a kernel takes together, and a key
// block is the keys that it scores at once. Where query blocks are too few to occupy the threads,
// their keys are divided into KV splits, as in flash-decoding. A work item is one query block
// against all of its keys, or against one split.
#pragma once

#include <algorithm>

#include "kdispatch/plan/attention_tuning.hpp"
#include "kdispatch/plan/choice.hpp"
#include "kdispatch/plan/formats.hpp"
#include "kdispatch/plan/micro_kernels.hpp"
#include "kdispatch/plan/sdpa_problem.hpp"

namespace kdispatch::detail {

/// What a call knows beyond its problem.
struct SdpaFacts {
  ElementType cache = ElementType::F32;
  bool paged = false;
  /// True if all heads see the same keys, and the KV heads lie side by side in memory: within a
  /// page, or within a token.
  bool interleaved = false;
  /// True if the caller set `quantize_activations`.
  bool may_round = false;
  /// If not negative, the sequences differ, and each may have up to this many queries.
  Index most_queries = -1;
  /// The most keys that any sequence reads.
  Index longest = max_index;
  /// If not negative, the sum of `sequence_work` over the batch.
  double work = -1;
};

/// The KV splits depend on the number of keys alone, so that decode gives the same bits on any
/// number of threads.
inline constexpr Index most_kv_splits = 64;
inline constexpr Index least_split_keys = 512;

constexpr Index kv_splits_for(Index keys) {
  return std::clamp<Index>(ceil_div(keys, least_split_keys), 1, most_kv_splits);
}

/// The floats in the online softmax of `rows` rows over one KV split, in whole cache lines.
constexpr Index partial_elements(Index rows, Index value_dim) {
  return round_up(bounded_volume(rows, value_dim) + 2 * rows, 16);
}

/// The query heads that share one KV head.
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

/// The work of one sequence, in the elements that `par_threshold` counts: 16 multiply-adds, 4
/// elements of an operand, or one score count as one. Each query sees `seen` of the `keys`.
constexpr double sequence_work(const SdpaProblem& problem, Index queries, Index keys, Index seen) {
  const double width = both_dims(problem);
  const double rows = volume(problem.heads, queries) + volume(problem.kv_heads, keys);
  return volume(problem.heads, queries, seen) * (width / 16 + 1) + rows * width / 4;
}

/// How one sequence is divided into work items.
struct SequencePlan {
  /// True for the decode kernel, and false for the prefill kernel.
  bool decodes = false;
  /// The rows of one KV head in a query block.
  Index block_rows = 1;
  /// The query blocks that cover the rows of one KV head.
  Index blocks_per_head = 1;
  /// The KV heads in a query block. Only the decode kernel takes more than one.
  Index heads_at_once = 1;
  Index kv_splits = 1;

  constexpr Index query_blocks(const SdpaProblem& problem) const {
    return bounded_volume(ceil_div(problem.kv_heads, heads_at_once), blocks_per_head);
  }
  /// The floats that hold the result of one query block over one KV split.
  constexpr Index split_elements(const SdpaProblem& problem) const {
    return partial_elements(heads_at_once * block_rows, problem.value_dim);
  }
};

struct SdpaSchedule {
  const AttentionTuning* tuning = &cpus[0].attention;
  /// The most rows of one KV head in a query block of each kernel; 0 if no sequence takes it.
  Index decode_rows = 0;
  Index prefill_rows = 0;
  /// The most rows in a query block of the decode kernel, over all of its KV heads. Where heads lie
  /// side by side, it takes several in turn for each key block, and so reads in the order of
  /// memory.
  Index decode_total_rows = 0;
  /// The floats in a vector, and the rows of queries in a panel of the prefill kernel.
  Index lanes = 1;
  Index width = 1;
  /// The keys in a key block of each kernel. `decode_keys_for` may raise the first.
  Index decode_keys = 1;
  Index prefill_keys = 1;
  /// True if that kernel rounds its operands and multiplies integers.
  bool rounds_decode = false;
  bool rounds_prefill = false;
  bool scores_in_bytes = false;  ///< true if prefill's scores take 8-bit codes, and not 16
  /// The rows of the table of micro-kernels for those two kinds of code.
  KernelChoice integers{};
  KernelChoice q16{};
  bool prefetches = false;
  /// True if prefill may use KV splits too, which changes the last bits of its results.
  bool splits_prefill = false;
  /// The floats of scratch for the results of KV splits. They are counted for a full cache, so the
  /// scratch does not grow as the cache fills.
  Index partial_elements = 0;
  /// The threads, and the number of work items, that the real lengths are worth.
  int threads = 1;
  Index wanted_items = 1;
  /// The plan of a sequence with the problem's number of queries. It is the one that prints.
  SequencePlan usual{};

  /// The crossover: with more rows for each KV head, a sequence takes the prefill kernel.
  constexpr Index most_decoded_rows(Index queries) const {
    const Index rows = queries <= tuning->few_queries ? tuning->few_queries_vectors * lanes
                                                      : tuning->decoded_lanes_percent * lanes / 100;
    return std::max(rows, tuning->always_decoded_rows);
  }
  constexpr bool decodes(const SdpaProblem& problem, Index queries) const {
    return queries <= 1 ||
           volume(queries, group_size(problem)) <= volume(most_decoded_rows(queries));
  }

  /// The keys in a key block of the decode kernel, for so many rows.
  constexpr Index decode_keys_for(Index rows) const {
    if (rows <= 4) return decode_keys;
    return std::max(decode_keys,
                    rows > 8 ? tuning->decode_keys_above_8_rows : tuning->decode_keys_above_4_rows);
  }

  /// Plans a sequence that has the fraction `share` of the call's work.
  constexpr SequencePlan plan_sequence(const SdpaProblem& problem, Index queries, Index keys,
                                       double share) const {
    const Index rows = rows_per_kv_head(problem, queries);
    // The whole call is as much work as this many KV heads of this sequence.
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
      // Heads are joined only as far as that leaves the wanted number of work items.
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
  /// True if the call's `query_blocks` are too few to share evenly among the threads.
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
