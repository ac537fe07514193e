// Plans `linear_attention`: which sequences take the chunked kernel, and how the heads are shared
// among the threads. A state's columns are independent of each other, so a task takes some columns
// of some heads of one sequence, through all of its tokens.
#pragma once

#include <algorithm>
#include <numeric>
#include <ostream>

#include "kdispatch/plan/choice.hpp"

namespace kdispatch {

/// The shape of a call of `linear_attention`.
struct LinearAttentionProblem {
  Index batch = 1;             ///< the sequences
  Index tokens = 0;            ///< of the longest sequence
  Index heads = 1;             ///< of V, and of the state
  Index q_heads = heads;       ///< the heads of Q
  Index k_heads = heads;       ///< the heads of K
  Index key_dim = 0;           ///< the width of a head of Q and of K
  Index value_dim = key_dim;   ///< the width of a head of V
  bool delta_rule = false;     ///< true if there is a `beta`
  bool decay_per_row = false;  ///< true if each row of the state has its own decay

  /// The heads of Q that read each head of the state.
  constexpr Index readers() const { return std::max<Index>(q_heads / heads, 1); }
  /// The heads of the state that have the same head of Q and the same head of K.
  constexpr Index sharers() const {
    return std::gcd(heads / k_heads, std::max<Index>(heads / q_heads, 1));
  }

  /// True if all fields are equal.
  friend constexpr bool operator==(const LinearAttentionProblem&,
                                   const LinearAttentionProblem&) = default;
};

/// How `linear_attention` runs. The path is `Tiled` if any sequence takes the chunked kernel, and
/// `Simd` if all take the streaming one. The fields below may change in any release.
struct LinearAttentionPlan : Plan {
  /// A sequence of at least so many tokens takes the chunked kernel.
  Index chunked_from = detail::max_index;
  /// The tokens that either kernel takes at a time.
  Index chunk = 1;
  /// The heads of a task, which all have the same queries and keys.
  Index heads_at_once = 1;
  /// The parts into which the columns of a state are cut.
  Index value_splits = 1;
};

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const LinearAttentionProblem& problem) {
  return out << "linear_attention batch=" << problem.batch << " tokens=" << problem.tokens
             << " heads=" << problem.heads << " q_heads=" << problem.q_heads
             << " k_heads=" << problem.k_heads << " key_dim=" << problem.key_dim
             << " value_dim=" << problem.value_dim << (problem.delta_rule ? " delta_rule=true" : "")
             << (problem.decay_per_row ? " decay_per_row=true" : "");
}

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const LinearAttentionPlan& plan) {
  detail::print_choice(out, plan);
  if (plan.path == Path::Simd) out << " kernel=streaming";
  if (plan.path == Path::Tiled) out << " kernel=chunked chunk=" << plan.chunk;
  if (plan.heads_at_once > 1) out << " heads_at_once=" << plan.heads_at_once;
  if (plan.value_splits > 1) out << " value_splits=" << plan.value_splits;
  return detail::print_reason(out, plan);
}

namespace detail {

/// The chunked form needs one decay for the whole state.
constexpr PathSet linear_attention_paths(bool decay_per_row) {
  return {.simd = true, .tiled = !decay_per_row};
}

/// The columns of a state are cut at multiples of this.
inline constexpr Index value_split_step = 32;

constexpr void check_problem(const LinearAttentionProblem& problem) {
  constexpr const char* op = "linear_attention";
  check_not_negative(problem, {problem.batch, problem.tokens, problem.key_dim, problem.value_dim});
  if (std::min({problem.heads, problem.q_heads, problem.k_heads}) < 1) {
    fail(op, ": q, k and v have ", problem.q_heads, ", ", problem.k_heads, " and ", problem.heads,
         " heads, expected at least 1 each");
  }
  if (problem.heads % problem.k_heads != 0)
    fail(op, ": the ", problem.k_heads, " heads of k do not divide the ", problem.heads, " of v");
  if (std::max(problem.heads, problem.q_heads) % std::min(problem.heads, problem.q_heads) != 0) {
    fail(op, ": q has ", problem.q_heads, " heads and v has ", problem.heads,
         ", expected one count to divide the other");
  }
}

constexpr void pick_linear_attention_path(const Config& config,
                                          const LinearAttentionProblem& problem,
                                          const RecurrentTuning& tuning,
                                          LinearAttentionPlan& plan) {
  if (plan.path == Path::Tiled) plan.chunked_from = 1;
  if (plan.path != Path::Auto) return;
  plan.path = Path::Simd;
  if (problem.decay_per_row) {
    plan.reason = "each row of the state has its own decay";
  } else if (config.reproducible) {
    plan.reason = "its bits do not depend on how the tokens are divided among calls";
  } else if (problem.tokens < tuning.least_chunked_tokens) {
    plan.reason = "too few tokens for a chunk";
  } else {
    plan.path = Path::Tiled;
    plan.reason = "enough tokens for a chunk";
    plan.chunked_from = tuning.least_chunked_tokens;
  }
}

/// `all_tokens` are those of all sequences, which may differ in length.
constexpr LinearAttentionPlan plan_op(const Config& config, const LinearAttentionProblem& problem,
                                      const Machine& machine, Index all_tokens) {
  const RecurrentTuning& tuning = machine.cpu->recurrent;
  LinearAttentionPlan plan{
      settled_plan(config, OpKind::LinearAttention, linear_attention_paths(problem.decay_per_row))};
  pick_linear_attention_path(config, problem, tuning, plan);
  if (plan.path == Path::Common) return plan;
  plan.chunk = std::clamp<Index>(problem.tokens, 1, tuning.chunk_tokens);
  // Each token, and each move of a state, counts as a quarter of the state's elements.
  const double state = volume(problem.heads, problem.key_dim, problem.value_dim);
  plan.threads =
      threads_for(config, machine, state * (volume(all_tokens) + volume(problem.batch)) / 4);

  // The longest sequences must give each thread a few tasks by themselves.
  const Index long_sequences = std::max<Index>(all_tokens / std::max<Index>(problem.tokens, 1), 1);
  const Index long_heads = bounded_volume(long_sequences, problem.heads);
  const Index wanted = plan.threads > 1 ? least_pieces * plan.threads : 1;
  for (Index heads = 2; heads <= tuning.most_heads_at_once; ++heads) {
    if (problem.sharers() % heads == 0 && long_heads / heads >= wanted) plan.heads_at_once = heads;
  }
  plan.value_splits = std::clamp<Index>(ceil_div(plan.threads, long_heads), 1,
                                        std::max<Index>(problem.value_dim / value_split_step, 1));
  set_tasks(bounded_volume(problem.batch, problem.heads / plan.heads_at_once, plan.value_splits),
            plan);
  return plan;
}

constexpr LinearAttentionPlan plan_op(const Config& config, const LinearAttentionProblem& problem,
                                      const Machine& machine) {
  return plan_op(config, problem, machine, bounded_volume(problem.batch, problem.tokens));
}

}  // namespace detail
}  // namespace kdispatch
