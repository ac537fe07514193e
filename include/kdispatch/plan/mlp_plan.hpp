// The plans of the gated MLP and of a mixture of experts.
#pragma once

#include <algorithm>
#include <ostream>

#include "kdispatch/plan/kept_scratch.hpp"
#include "kdispatch/plan/matmul_plan.hpp"

namespace kdispatch {

/// The shape of a call of `gated_mlp` or `ungated_mlp`.
struct GatedMlpProblem {
  Index rows = 0;                       ///< of x and y, over the whole batch
  Index inputs = 0;                     ///< the width of x
  Index inner = 0;                      ///< the outputs of gate and of up
  Index outputs = inputs;               ///< the width of y
  ElementType type = ElementType::F32;  ///< of the gate, or else of up
  bool has_gate = true;                 ///< false for `ungated_mlp`

  /// True if all fields are equal.
  friend constexpr bool operator==(const GatedMlpProblem&, const GatedMlpProblem&) = default;
};

/// Each of `tokens` goes to `slots` of the experts.
struct ExpertsProblem {
  Index tokens = 0;                     ///< the rows of x and y
  Index slots = 1;                      ///< the experts that each token goes to
  Index experts = 1;                    ///< the experts to choose from
  Index inputs = 0;                     ///< the width of x
  Index inner = 0;                      ///< the outputs of an expert's gate and up
  Index outputs = inputs;               ///< the width of y
  ElementType type = ElementType::F32;  ///< of the first expert's gate

  /// True if all fields are equal.
  friend constexpr bool operator==(const ExpertsProblem&, const ExpertsProblem&) = default;
};

/// How `gated_mlp` runs. `path` is that of the products, or `Common` where the config forces the op
/// into its parts.
struct GatedMlpPlan : Plan {
  /// Whether gate and up share their A, and are multiplied in the epilogue. For experts, their
  /// products then share the threads too.
  bool paired = false;
  /// Whether the whole call is one fork and join.
  bool fused = false;
  /// Whether the op's own step uses vectors: the gating, or the sum over experts. It does even
  /// between `Common` products, unless the op itself is forced to be common.
  bool native = false;
  /// A long batch runs in so many slices of its rows, one after another, to bound the scratch.
  Index slices = 1;
};

/// How `mixture_of_experts` runs.
struct ExpertsPlan : GatedMlpPlan {};

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const GatedMlpProblem& problem) {
  return out << (problem.has_gate ? "" : "un") << "gated_mlp rows=" << problem.rows
             << " inputs=" << problem.inputs << " inner=" << problem.inner
             << " outputs=" << problem.outputs << " type=" << problem.type;
}

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const ExpertsProblem& problem) {
  return out << "mixture_of_experts tokens=" << problem.tokens << " slots=" << problem.slots
             << " experts=" << problem.experts << " inputs=" << problem.inputs
             << " inner=" << problem.inner << " outputs=" << problem.outputs
             << " type=" << problem.type;
}

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const GatedMlpPlan& plan) {
  detail::print_choice(out, plan) << (plan.native ? " native" : "")
                                  << (plan.paired ? " paired" : "");
  out << (plan.fused ? " fused" : " separate");
  if (plan.slices > 1) out << " slices=" << plan.slices;
  return detail::print_reason(out, plan);
}

namespace detail {

/// What a call knows beyond its problem.
struct MlpFacts {
  bool alike = true;  ///< whether each gate and its up are single matrices of one layout
};

constexpr void check_problem(const GatedMlpProblem& problem) {
  check_not_negative(problem, {problem.rows, problem.inputs, problem.inner, problem.outputs});
}

constexpr void check_problem(const ExpertsProblem& problem) {
  check_not_negative(problem, {problem.tokens, problem.slots, problem.experts, problem.inputs,
                               problem.inner, problem.outputs});
}

/// `first` is the gate's product, and `rows` those of the call.
constexpr GatedMlpPlan plan_mlp(const Config& config, OpKind kind, const MatmulProblem& first,
                                Index rows, const Machine& machine, MlpFacts facts) {
  GatedMlpPlan plan{settled_plan(config, kind, all_paths)};
  const Plan product = pick_path(config, as_rounded(config, first, machine), machine);
  plan.precision = product.precision;
  if (plan.path == Path::Common) return plan;
  static_cast<Plan&>(plan) = product;
  plan.native = true;
  if (plan.path != Path::Simd && plan.path != Path::Tiled) return plan;
  plan.paired = facts.alike;
  plan.fused = rows <= config.kernel.fuse_attn_threshold;
  plan.reason =
      plan.fused ? "no more rows than fuse_attn_threshold" : "more rows than fuse_attn_threshold";
  return plan;
}

constexpr GatedMlpPlan plan_op(const Config& config, const GatedMlpProblem& problem,
                               const Machine& machine, MlpFacts facts = {}) {
  const MatmulProblem first{.m = problem.rows,
                            .n = problem.inner,
                            .k = problem.inputs,
                            .type = problem.type,
                            .b = Layout::Packed};
  facts.alike &= problem.has_gate;
  GatedMlpPlan plan = plan_mlp(config, OpKind::GatedMlp, first, problem.rows, machine, facts);
  const int matrices = problem.has_gate && !plan.paired ? 2 : 1;
  const Index most_rows = most_kept_rows(row_bytes(problem.inner) * matrices);
  plan.slices = std::max<Index>(ceil_div(problem.rows, most_rows), 1);
  return plan;
}

/// Each slice of the tokens reads the experts' weights again, which the arithmetic hides only if an
/// expert gets enough rows. Where a slice whose scratch is kept would give it too few, the slices
/// are long instead, and the call pays for fresh memory. The numbers were measured on a Zen 5.
constexpr Index tokens_in_slice(const ExpertsProblem& problem, bool paired) {
  const Index slots = std::max<Index>(problem.slots, 1);
  const double between =
      paired ? row_bytes(problem.inner) : row_bytes(problem.inputs) + 2 * row_bytes(problem.inner);
  const Index kept = most_kept_rows(volume(slots) * (between + row_bytes(problem.outputs)));
  const auto tokens_for = [&](Index rows_per_expert) {
    return bounded_volume(rows_per_expert, problem.experts) / slots;
  };
  const Index bits = bits_of(problem.type);
  const Index enough_rows = std::max<Index>(3 * bits, 32);
  const Index ample_rows = std::max<Index>(8 * bits, 32);
  return kept >= tokens_for(enough_rows) ? kept : tokens_for(ample_rows);
}

/// It assumes that the tokens spread evenly. Each product is planned for the rows that it gets.
constexpr ExpertsPlan plan_op(const Config& config, const ExpertsProblem& problem,
                              const Machine& machine, MlpFacts facts = {}) {
  const Index rows = bounded_volume(problem.tokens, problem.slots);
  const Index chosen = std::max<Index>(std::min(rows, problem.experts), 1);
  const MatmulProblem first{.m = ceil_div(rows, chosen),
                            .n = problem.inner,
                            .k = problem.inputs,
                            .batch = chosen,
                            .type = problem.type,
                            .b = Layout::Packed};
  ExpertsPlan plan{
      plan_mlp(config, OpKind::MixtureOfExperts, first, problem.tokens, machine, facts)};
  plan.slices = std::max<Index>(ceil_div(problem.tokens, tokens_in_slice(problem, plan.paired)), 1);
  return plan;
}

/// Of a product in a group. Reading its weights takes as long as multiplying a few rows.
constexpr double member_work(Index m, Index n, Index k) { return volume(m + 4, n, k + 1); }

/// A worker's, for all but extreme products of a group. What is not touched costs no memory.
inline constexpr Index usual_member_scratch = Index{6} << 20;

/// A product of a group is planned for one thread, and then cut into about so many pieces: by rows
/// while those are many, since pieces side by side each prepare their A.
constexpr MatmulPlan plan_member(Config config, const MatmulProblem& problem, Machine machine,
                                 MatmulFacts facts, double pieces) {
  config.max_threads = 1;
  machine.blas_threads = too_many_blas_threads;
  if (config.path == Path::Blas) config.path = Path::Auto;
  facts.in_composite = true;
  MatmulPlan plan = plan_op(config, problem, machine, facts);
  MatmulSchedule& schedule = plan.schedule;
  const Index wanted =
      std::max<Index>((static_cast<Index>(2 * pieces) + 1) / 2 / schedule.sites(), 1);
  schedule.down = std::clamp<Index>(schedule.rows.usual_size() / 64, 1, wanted);
  schedule.cols.align = std::max(schedule.cols.align, 4 * lowp_width);
  schedule.across = std::clamp<Index>(schedule.cols.usual_size() / schedule.cols.align, 1,
                                      wanted / schedule.down);
  plan.tasks = schedule.tasks();
  return plan;
}

}  // namespace detail

}  // namespace kdispatch
