// Plans `attention_block`: whether its steps share one fork and join, and in how many slices it
// takes a long batch. The projections and the attention have plans of their own.
#pragma once

#include <algorithm>
#include <ostream>

#include "kdispatch/plan/kept_scratch.hpp"
#include "kdispatch/plan/matmul_plan.hpp"
#include "kdispatch/plan/sdpa_plan.hpp"

namespace kdispatch {

/// `batch` sequences of `seq` new tokens, each of which sees up to `keys` keys.
struct AttentionBlockProblem {
  Index batch = 1;         ///< the sequences
  Index seq = 0;           ///< the new tokens of each sequence
  Index model_dim = 0;     ///< the width of the input
  Index heads = 1;         ///< the heads of Q
  Index kv_heads = heads;  ///< the heads of K and of V
  Index head_dim = 0;      ///< the width of a head
  Index keys = seq;        ///< with a cache, its capacity
  bool has_gate = false;   ///< true if the QKV projection also gives a gate for the output

  /// The heads that the QKV projection gives.
  constexpr Index projected_heads() const { return (has_gate ? 2 : 1) * heads + 2 * kv_heads; }

  /// True if all fields are equal.
  friend constexpr bool operator==(const AttentionBlockProblem&,
                                   const AttentionBlockProblem&) = default;
};

/// How `attention_block` runs. `path` is that of the projections, or `Common` where the config
/// forces the block into its parts.
struct AttentionBlockPlan : Plan {
  /// True if all the steps share one fork and join.
  bool fused = false;
  /// A long batch without a cache runs in so many slices of its sequences, to bound the scratch.
  Index slices = 1;
};

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const AttentionBlockProblem& problem) {
  return out << "attention_block batch=" << problem.batch << " seq=" << problem.seq
             << " model_dim=" << problem.model_dim << " heads=" << problem.heads
             << " kv_heads=" << problem.kv_heads << " head_dim=" << problem.head_dim
             << " keys=" << problem.keys << (problem.has_gate ? " has_gate=true" : "");
}

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const AttentionBlockPlan& plan) {
  detail::print_choice(out, plan) << (plan.fused ? " fused" : " separate");
  if (plan.slices > 1) out << " slices=" << plan.slices;
  return detail::print_reason(out, plan);
}

namespace detail {

constexpr void check_problem(const AttentionBlockProblem& problem) {
  check_not_negative(problem, {problem.batch, problem.seq, problem.model_dim, problem.heads,
                               problem.kv_heads, problem.head_dim, problem.keys});
}

/// What a call knows beyond its problem.
struct BlockFacts {
  /// True if there is a KV cache. One sequence may then read what another writes, so the batch
  /// cannot run in slices.
  bool has_cache = false;
  bool raw_floats = true;  ///< true if the QKV weights are a view of floats, which a BLAS can take
  bool has_codes = false;  ///< true if any weights were packed under `Precision::Fast`
};

/// The slices of whole sequences that keep Q, K, V and the attention's output within the scratch
/// that a thread keeps between calls.
constexpr Index block_slices(const AttentionBlockProblem& problem, BlockFacts facts) {
  if (facts.has_cache || problem.keys != problem.seq || problem.batch <= 1) return 1;
  const Index most_rows = most_kept_rows(
      2 * row_bytes(bounded_volume(problem.heads + problem.kv_heads, problem.head_dim)) +
      (problem.has_gate ? row_bytes(bounded_volume(problem.heads, problem.head_dim)) : 0) +
      sizeof(Index));
  return ceil_div(problem.batch, std::max<Index>(most_rows / std::max<Index>(problem.seq, 1), 1));
}

constexpr AttentionBlockPlan plan_op(const Config& config, const AttentionBlockProblem& problem,
                                     const Machine& machine, BlockFacts facts = {}) {
  const MatmulProblem projection{.m = problem.seq,
                                 .n = problem.projected_heads() * problem.head_dim,
                                 .k = problem.model_dim,
                                 .batch = problem.batch,
                                 .b = facts.raw_floats ? Layout::RowMajor : Layout::Packed,
                                 .shared_b = true};
  const SdpaProblem attention{problem.batch, problem.heads, problem.kv_heads,
                              problem.seq,   problem.keys,  problem.head_dim};
  AttentionBlockPlan plan{settled_plan(config, OpKind::AttentionBlock, all_paths)};
  plan.slices = block_slices(problem, facts);
  const Plan for_projection = pick_path(config, projection, machine);
  const Plan for_attention = plan_op(config, attention, machine);
  MatmulProblem all_rows = projection;
  all_rows.m = bounded_volume(problem.batch, problem.seq);
  if (facts.has_codes || as_rounded(config, all_rows, machine).type == ElementType::Q16 ||
      for_attention.precision == Precision::Fast)
    plan.precision = Precision::Fast;
  if (plan.path == Path::Common) return plan;

  plan.path = for_projection.path;
  plan.threads = std::max(for_projection.threads, for_attention.threads);
  if (volume(problem.batch, problem.seq) > volume(config.kernel.fuse_attn_threshold)) {
    plan.reason = "more rows than fuse_attn_threshold";
  } else if (for_projection.path == Path::Blas || for_attention.path == Path::Blas) {
    plan.reason = "the BLAS has threads of its own";
  } else {
    plan.fused = true;
    plan.reason = "no more rows than fuse_attn_threshold";
  }
  return plan;
}

}  // namespace detail

}  // namespace kdispatch
