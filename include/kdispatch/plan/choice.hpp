// What the planner of every op decides first: whether the config settles the path, how many threads
// the work is worth, and how many tasks they should share. Work is counted in "elements", the unit
// of `KernelConfig::par_threshold`.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <ostream>

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/base/fail.hpp"
#include "kdispatch/config/config.hpp"
#include "kdispatch/config/rules.hpp"
#include "kdispatch/plan/machine.hpp"

namespace kdispatch {

/// What the plan of every op holds.
struct Plan {
  /// The family of kernels that runs.
  Path path = Path::Auto;
  /// The threads that share the work, the caller's included.
  int threads = 1;
  /// Why the path was picked, for people to read.
  const char* reason = "";
  /// Whether `Config::path` named a path that this op lacks.
  bool lacks_forced_path = false;
  /// The pieces that the work is cut into. Threads claim them as they come free.
  Index tasks = 1;
  /// `Fast` if the products are rounded to 16 bits, which `Config::precision` only permits.
  Precision precision = Precision::Full;
};

namespace detail {

inline std::ostream& print_choice(std::ostream& out, const Plan& plan) {
  out << plan.path << " threads=" << plan.threads;
  if (plan.tasks > 1) out << " tasks=" << plan.tasks;
  return plan.precision == Precision::Fast ? out << " precision=fast" : out;
}

inline std::ostream& print_reason(std::ostream& out, const Plan& plan) {
  return out << " (" << (plan.lacks_forced_path ? "this op lacks the forced path; " : "")
             << plan.reason << ')';
}

/// The paths that an op has, or those of them that a dispatcher can take.
struct PathSet {
  bool simd = false;
  bool blas = false;
  bool tiled = false;
  bool common = true;

  constexpr bool contains(Path path) const {
    return (path == Path::Simd && simd) || (path == Path::Blas && blas) ||
           (path == Path::Tiled && tiled) || (path == Path::Common && common);
  }
};

inline constexpr PathSet all_paths{.simd = true, .blas = true, .tiled = true};
inline constexpr PathSet low_precision_paths{.simd = true, .tiled = true};

constexpr KernelDispatchPolicy policy_for(const KernelDispatchConfig& dispatch, OpKind kind) {
  if (dispatch.force_native_kinds.contains(kind)) return KernelDispatchPolicy::ForceNative;
  if (dispatch.force_common_kinds.contains(kind)) return KernelDispatchPolicy::ForceCommon;
  return dispatch.policy;
}

/// The path as far as the config settles it. `Auto` leaves the op to pick a native one.
[[gnu::always_inline]] constexpr Plan settled_plan(const Config& config, OpKind kind,
                                                   PathSet paths) {
  if (paths.contains(config.path)) {
    return {.path = config.path, .reason = "forced by the config"};
  }
  Plan plan{.lacks_forced_path = config.path != Path::Auto};
  if (policy_for(config.dispatch, kind) == KernelDispatchPolicy::ForceCommon) {
    plan.path = Path::Common;
    plan.reason = "forced by the dispatch policy";
  }
  return plan;
}

/// True if any problem on any machine can take `path` under `config`.
constexpr bool may_take(const Config& config, OpKind kind, PathSet paths, Path path) {
  const Path settled = settled_plan(config, kind, paths).path;
  if (settled != Path::Auto) return path == settled;
  return path != Path::Common && paths.contains(path) &&
         (path != Path::Blas || (has_blas && !config.reproducible));
}

constexpr int thread_limit(const Config& config, const Machine& machine) {
  const int available = std::max(machine.threads, 1);
  return config.max_threads > 0 ? std::min(config.max_threads, available) : available;
}

/// Two threads from `par_threshold` elements on, and one more for each further half of it.
constexpr int threads_for(const Config& config, const Machine& machine, double elements) {
  const auto threshold = static_cast<double>(config.kernel.par_threshold);
  if (elements < threshold || elements == 0) return 1;
  const int limit = thread_limit(config, machine);
  // Clang divides before it compares, so a threshold of 0 would raise a floating-point flag.
  const double wanted = 2 * elements / std::max(threshold, 1.0);
  return static_cast<int>(2 * elements >= limit * threshold ? limit : wanted);
}

/// With this many tasks for each thread, one that starts late or stalls holds little back.
inline constexpr Index tasks_per_thread = 8;

/// How long a call expects to wait for its slowest thread, as a share of one task. The more threads
/// there are, the likelier a slow one.
constexpr double expected_wait(Index threads) { return std::min(0.1 * volume(threads - 1), 0.7); }

/// Sets the threads for so much work, and the tasks that it is worth: a whole number for each
/// thread, and none so small that starting it shows.
constexpr void share_work(const Config& config, const Machine& machine, double elements,
                          Plan& plan) {
  plan.threads = threads_for(config, machine, elements);
  if (plan.threads == 1) return;
  const Index threshold = config.kernel.par_threshold;
  // Tasks are four thresholds long on two threads, and shrink to one as the wait grows.
  constexpr double longest_wait = 0.4;
  const double each = elements / volume(plan.threads, threshold > 0 ? threshold : 10000) *
                      std::min(expected_wait(plan.threads) / longest_wait, 1.0);
  plan.tasks = plan.threads * static_cast<Index>(std::clamp(each, 1.0, volume(tasks_per_thread)));
}

/// A large call has at least this many tasks for each thread, even if they repeat some work. On two
/// threads, no task is then as much as a fifth of the whole.
inline constexpr Index least_pieces = 3;

/// The time of `work`, with the wait for a slow thread's last task. Smaller tasks shorten that
/// wait, but repeat more work.
constexpr double cost_of_pieces(double work, double pieces_per_thread, Index threads, bool large) {
  const double wait = large && pieces_per_thread < least_pieces ? 1 : expected_wait(threads);
  return work * (1 + wait / pieces_per_thread);
}

/// Records the tasks that the work was cut into. There are never more threads than tasks.
constexpr void set_tasks(Index tasks, Plan& plan) {
  plan.tasks = std::max<Index>(tasks, 1);
  plan.threads = static_cast<int>(std::min<Index>(plan.threads, plan.tasks));
}

constexpr int blas_pool(const Machine& machine) {
  return machine.blas_threads > 0 ? machine.blas_threads : machine.threads;
}

/// As `Machine::blas_threads`, it keeps a call that has threads of its own off the BLAS's.
inline constexpr int too_many_blas_threads = std::numeric_limits<int>::max();

/// The BLAS's thread count is global, so it is left alone when that is more than the config allows.
constexpr bool blas_pool_fits(const Config& config, const Machine& machine) {
  return blas_pool(machine) != too_many_blas_threads &&
         (config.max_threads == 0 || blas_pool(machine) <= config.max_threads);
}

/// True if the config lets `Auto` take the BLAS, where the CPU's row prefers it.
constexpr bool allows_blas(const Config& config, const Machine& machine) {
  return has_blas && !config.reproducible && blas_pool_fits(config, machine);
}

/// For attention and convolution.
constexpr bool prefers_blas(const Config& config, const Machine& machine) {
  return machine.cpu->blas_for_all_ops && allows_blas(config, machine);
}

template <class Problem>
constexpr void check_not_negative(const Problem& problem, std::initializer_list<Index> extents) {
  for (const Index extent : extents) {
    if (extent < 0) fail("plan: extents must not be negative, in ", problem);
  }
}

}  // namespace detail

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const Plan& plan) {
  return detail::print_reason(detail::print_choice(out, plan), plan);
}

}  // namespace kdispatch
