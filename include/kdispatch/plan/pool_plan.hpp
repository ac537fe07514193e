// Plans max and average pooling. Small windows go through the patches of convolution. A large
// window is reduced one run of consecutive pixels at a time, which a plan prints as "by_runs".
#pragma once

#include <ostream>

#include "kdispatch/plan/patch_grid.hpp"
#include "kdispatch/plan/row_plan.hpp"

namespace kdispatch {

/// The shape of a call of `max_pool2d` or `average_pool2d`.
struct PoolProblem {
  OpKind op = OpKind::MaxPool;  ///< `MaxPool` or `AveragePool`
  Index batch = 1;              ///< the images
  Index channels = 0;           ///< of each image
  HeightWidth image = 0;        ///< the size of the input
  HeightWidth window = 1;       ///< as in `PoolOptions`
  HeightWidth stride = window;  ///< as in `PoolOptions`
  Padding padding{};            ///< as in `PoolOptions`
  bool ceil_mode = false;       ///< as in `PoolOptions`

  /// True if all fields are equal.
  friend constexpr bool operator==(const PoolProblem&, const PoolProblem&) = default;
};

/// How `max_pool2d` or `average_pool2d` runs.
struct PoolPlan : Plan {
  /// For the driver, on `Simd`. These two may change in any release.
  detail::PatchGrid grid{};
  /// If positive, a task folds one window of so many channels by runs, in place of the grid.
  Index run_channels = 0;
};

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const PoolPlan& plan) {
  detail::print_choice(out, plan);
  if (plan.run_channels > 0) out << " by_runs channels_at_once=" << plan.run_channels;
  return detail::print_reason(out, plan);
}

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const PoolProblem& problem) {
  return out << problem.op << " batch=" << problem.batch << " channels=" << problem.channels
             << " image=" << problem.image << " window=" << problem.window
             << " stride=" << problem.stride << " padding=" << problem.padding
             << (problem.ceil_mode ? " ceil_mode=true" : "");
}

namespace detail {

/// The most channels that one task takes when it pools by runs.
inline constexpr Index pool_run_channels = 64;

/// How far the last window may reach past the padding.
constexpr HeightWidth overhang_of(const PoolProblem& problem) {
  if (!problem.ceil_mode) return 0;
  const auto along = [](Index window, Index stride, Index after) {
    return std::max<Index>(std::min(stride, window - after), 1) - 1;
  };
  return {along(problem.window.height, problem.stride.height, problem.padding.bottom),
          along(problem.window.width, problem.stride.width, problem.padding.right)};
}

constexpr Sliding sliding_of(const PoolProblem& problem) {
  const HeightWidth overhang = overhang_of(problem);
  Padding padding = problem.padding;
  padding.bottom += overhang.height;
  padding.right += overhang.width;
  return sliding(problem.image, problem.window, problem.stride, padding, 1);
}

/// What an average divides by, for a window whose valid taps are `rows` by `cols`. Taps past the
/// padding never count.
constexpr double pool_divisor(const PoolProblem& problem, bool count_padding, Range rows,
                              Range cols) {
  if (!count_padding) return volume(rows.size(), cols.size());
  return volume(std::min(problem.window.height, rows.end + problem.padding.bottom),
                std::min(problem.window.width, cols.end + problem.padding.right));
}

constexpr const char* pool_name(OpKind op) {
  return op == OpKind::MaxPool ? "max_pool2d" : "average_pool2d";
}

constexpr void check_problem(const PoolProblem& problem) {
  const char* const op = pool_name(problem.op);
  const Padding& padding = problem.padding;
  check_not_negative(problem, {problem.batch, problem.channels});
  check_sliding(op, "window", problem.image, problem.window, problem.stride, padding, 1);
  check_fits(op, "window", problem.image, problem.window, padding, 1, overhang_of(problem));
  if (std::max(padding.top, padding.bottom) >= problem.window.height ||
      std::max(padding.left, padding.right) >= problem.window.width ||
      std::min(problem.image.height, problem.image.width) == 0) {
    fail(op, ": with padding ", padding, " around an image of ", problem.image, ", a window of ",
         problem.window, " would hold padding alone");
  }
}

constexpr PoolPlan plan_op(const Config& config, const PoolProblem& problem, const Machine& machine,
                           ImageFacts facts = {}) {
  PoolPlan plan{simd_unless_settled(config, problem.op)};
  const double taps = volume(problem.window.height, problem.window.width);
  if (plan.path == Path::Simd) {  // four reads count as one element
    const Sliding sliding = sliding_of(problem);
    share_work(config, machine,
               volume(problem.batch, problem.channels, sliding.rows.output, sliding.cols.output) *
                   taps / 4,
               plan);
    // A large window would leave L1 between one vector of channels and the next.
    if (taps > 1024 || taps * volume(problem.channels) > 0x1p20) {
      const Index windows = bounded_volume(problem.batch, sliding.rows.output, sliding.cols.output);
      const auto tasks = [&] {
        return bounded_volume(windows, ceil_div(problem.channels, plan.run_channels));
      };
      plan.run_channels = pool_run_channels;
      while (plan.run_channels > 16 && tasks() < plan.threads) plan.run_channels /= 2;
      set_tasks(tasks(), plan);
      return plan;
    }
    plan.grid = {sliding,
                 problem.batch,
                 {problem.channels, 1, !facts.dense_input},
                 {problem.channels, 1, !facts.dense_output}};
    plan.grid.cut(1024, 1);
    plan.grid.refine(plan.tasks, plan.threads);
    set_tasks(plan.grid.count(), plan);
  }
  return plan;
}

}  // namespace detail

}  // namespace kdispatch
