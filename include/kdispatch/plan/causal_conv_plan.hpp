// Plans `causal_conv1d`. A task takes a block of channels through all the tokens of some sequences,
// so no task reads what another writes, even if the output is the input.
#pragma once

#include <algorithm>
#include <ostream>

#include "kdispatch/plan/row_plan.hpp"

namespace kdispatch {

/// The shape of a call of `causal_conv1d`.
struct CausalConvProblem {
  Index batch = 1;     ///< the sequences
  Index tokens = 0;    ///< of all sequences together
  Index channels = 0;  ///< of the input and of the output
  Index taps = 1;      ///< the length of the filter
  Index dilation = 1;  ///< as in `CausalConvOptions`

  /// The earlier tokens that an output depends on, which the state holds.
  constexpr Index history() const { return (taps - 1) * dilation; }

  /// True if all fields are equal.
  friend constexpr bool operator==(const CausalConvProblem&, const CausalConvProblem&) = default;
};

/// How `causal_conv1d` runs. The fields below may change in any release.
struct CausalConvPlan : Plan {
  /// The channels of a task.
  Index channels_at_once = 1;
  /// The parts into which the sequences are divided.
  Index batch_parts = 1;
};

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const CausalConvProblem& problem) {
  return out << "causal_conv1d batch=" << problem.batch << " tokens=" << problem.tokens
             << " channels=" << problem.channels << " taps=" << problem.taps
             << " dilation=" << problem.dilation;
}

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const CausalConvPlan& plan) {
  detail::print_choice(out, plan);
  if (plan.path == Path::Simd) out << " channels_at_once=" << plan.channels_at_once;
  return detail::print_reason(out, plan);
}

namespace detail {

constexpr void check_problem(const CausalConvProblem& problem) {
  constexpr const char* op = "causal_conv1d";
  check_not_negative(problem, {problem.batch, problem.tokens, problem.channels});
  if (problem.taps < 1) fail(op, ": the filter has ", problem.taps, " taps, expected 1 or more");
  if (problem.dilation < 1 || volume(problem.taps, problem.dilation) > 0x1p48)
    fail(op, ": dilation is ", problem.dilation, ", expected 1 or more, within range");
}

constexpr CausalConvPlan plan_op(const Config& config, const CausalConvProblem& problem,
                                 const Machine& machine) {
  CausalConvPlan plan{simd_unless_settled(config, OpKind::CausalConv1d)};
  if (plan.path != Path::Simd || problem.channels == 0) return plan;
  const double rows = volume(problem.tokens) + volume(problem.batch, problem.history()) / 2;
  share_work(config, machine, rows * volume(problem.channels), plan);
  constexpr Index step = 64;  // whole groups of vectors, on any instruction set
  const Index even = round_up(ceil_div(problem.channels, plan.threads), step);
  plan.channels_at_once = std::min({even, machine.cpu->recurrent.conv_channels, problem.channels});
  const Index blocks = ceil_div(problem.channels, plan.channels_at_once);
  plan.batch_parts = std::clamp<Index>(plan.tasks / blocks, 1, std::max<Index>(problem.batch, 1));
  set_tasks(blocks * plan.batch_parts, plan);
  return plan;
}

}  // namespace detail
}  // namespace kdispatch
