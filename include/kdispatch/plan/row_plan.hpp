// Plans the ops that work on rows. They have one SIMD path, so the plan only sets the threads and
// tasks, and decides whether the kernel vectorises along a row or across rows.
#pragma once

#include <algorithm>
#include <array>
#include <ostream>

#include "kdispatch/plan/choice.hpp"
#include "kdispatch/plan/formats.hpp"
#include "kdispatch/plan/register_tile.hpp"

namespace kdispatch {

/// A row kernel, such as `OpKind::Softmax`, on `rows` rows of `cols` elements.
struct RowProblem {
  OpKind op = OpKind::Softmax;          ///< which row kernel
  Index rows = 0;                       ///< the product of all axes but the last
  Index cols = 0;                       ///< the extent of the last axis
  ElementType type = ElementType::F32;  ///< the type of the elements

  /// True if all fields are equal.
  friend constexpr bool operator==(const RowProblem&, const RowProblem&) = default;
};

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const RowProblem& problem) {
  return out << problem.op << " rows=" << problem.rows << " cols=" << problem.cols
             << " type=" << problem.type;
}

/// How a row kernel runs.
struct RowPlan : Plan {
  /// Whether each vector lane takes a row of its own. It may change in any release.
  bool across = false;
};

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const RowPlan& plan) {
  detail::print_choice(out, plan) << (plan.across ? " across" : "");
  return detail::print_reason(out, plan);
}

namespace detail {

/// What the planner learns from a call's strides, which a `RowProblem` does not hold.
struct RowFacts {
  Index evenly_spaced = max_index;  ///< how many consecutive rows lie one stride apart
  bool side_by_side = false;        ///< true if that stride is 1 in both input and output
};

inline constexpr PathSet row_paths{.simd = true};

constexpr void check_problem(const RowProblem& problem) {
  check_not_negative(problem, {problem.rows, problem.cols});
}

constexpr bool is_arithmetic(OpKind op) {
  return op == OpKind::Add || op == OpKind::Subtract || op == OpKind::Multiply ||
         op == OpKind::Divide;
}

/// True if the op has no reduction, so that a row may be split between threads.
constexpr bool is_elementwise(OpKind op) {
  return op == OpKind::Activate || is_arithmetic(op) || op == OpKind::Convert || op == OpKind::Copy;
}

/// Returns one task's range along each axis of an elementwise op. Only the outermost axis that is
/// long enough is split. The last axis is split at multiples of `step`, by default a cache line of
/// floats.
template <std::size_t Axes>
constexpr std::array<Range, Axes> part_of(const std::array<Index, Axes>& extents, Index tasks,
                                          Index task, Index step = 16) {
  std::array<Range, Axes> part{};
  Index enough = std::min(*std::max_element(extents.begin(), extents.end()), 4 * tasks);
  for (std::size_t axis = 0; axis < Axes; ++axis) {
    part[axis] = {0, extents[axis]};
    if (tasks == 1 || enough == 0 || (extents[axis] < enough && extents[axis] % tasks != 0))
      continue;
    part[axis] = even_part(part[axis], tasks, task, axis + 1 == Axes ? step : 1);
    enough = 0;
  }
  return part;
}

/// Takes `Path::Simd`, unless the config has already decided the path.
constexpr Plan simd_unless_settled(const Config& config, OpKind op) {
  Plan plan = settled_plan(config, op, row_paths);
  if (plan.path == Path::Auto) {
    plan.path = Path::Simd;
    plan.reason = "the only native path";
  }
  return plan;
}

/// True if each vector lane should take a row of its own. That pays for rows that start one element
/// apart, and for short rows, where the horizontal reduction would take most of the time.
constexpr bool goes_across(const Config& config, const RowProblem& problem, Isa isa,
                           RowFacts facts) {
  const Index lanes = lanes_of(isa, accumulator_bytes(problem.type));
  const bool reduces = problem.op == OpKind::Softmax || problem.op == OpKind::LayerNorm ||
                       problem.op == OpKind::RmsNorm || problem.op == OpKind::L2Norm ||
                       (problem.op == OpKind::Reduce && facts.side_by_side);
  const Index rows = std::min(problem.rows, facts.evenly_spaced);
  return reduces && !config.reproducible && lanes > 1 && problem.cols > 1 &&
         (facts.side_by_side ? rows >= lanes / 4 + 1 : rows >= lanes && problem.cols <= lanes + 24);
}

constexpr RowPlan plan_op(const Config& config, const RowProblem& problem, const Machine& machine,
                          RowFacts facts = {}) {
  RowPlan plan{simd_unless_settled(config, problem.op)};
  if (plan.path == Path::Simd) {
    share_work(config, machine, volume(problem.rows, problem.cols), plan);
    plan.across = goes_across(config, problem, machine.isa, facts);
    if (!is_elementwise(problem.op))
      set_tasks(std::min(plan.across ? problem.rows / 16 : problem.rows, plan.tasks), plan);
  }
  return plan;
}

}  // namespace detail

}  // namespace kdispatch
