#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "kdispatch/config/config.hpp"
#include "kdispatch/config/rules.hpp"
#include "kdispatch/detail/runtime/blas.hpp"
#include "kdispatch/detail/runtime/process.hpp"
#include "kdispatch/detail/runtime/workers.hpp"
#include "kdispatch/plan/plan.hpp"
#include "kdispatch/tuning_table.hpp"

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__
#error \
    "kdispatch: masks and rounding need infinities and exact arithmetic. Build the files that include it without -ffast-math, -Ofast, -fassociative-math and -ffinite-math-only (add -fno-fast-math)."
#endif

namespace kdispatch {

template <Config config_value = Config{}, auto table = nullptr>
class Dispatcher;
class RuntimeDispatcher;

namespace detail {

/// A dispatcher for the parts of a fused op, whose threads are already there.
template <class D>
struct InTeam : D {
  Team* team = nullptr;  ///< if null, the parts fork for themselves
  int threads = 1;
};

template <class D>
inline constexpr bool has_static_config = false;
template <Config config, auto table>
inline constexpr bool has_static_config<Dispatcher<config, table>> = true;
template <class D>
inline constexpr bool has_static_config<InTeam<D>> = has_static_config<D>;

template <class D>
concept AnyDispatcher = has_static_config<D> || std::derived_from<D, RuntimeDispatcher>;

/// A call without a dispatcher is a template only so that it is compiled only when called.
template <class D>
concept DefaultDispatcher = std::same_as<D, Dispatcher<Config{}>>;
using Serial = Dispatcher<Config{.max_threads = 1}>;

/// The paths of an op that a dispatcher can take. The others are not instantiated.
struct Reach {
  bool simd = true;
  bool blas = has_blas;
  bool tiled = true;
  bool common = true;
};

template <class D>
constexpr Reach reach_of(OpKind kind, NativePaths paths) {
  if constexpr (has_static_config<D>) {
    const auto takes = [&](Path path) { return may_take(D::config(), kind, paths, path); };
    return {takes(Path::Simd), takes(Path::Blas), takes(Path::Tiled), takes(Path::Common)};
  } else {
    return {};
  }
}

template <class D>
constexpr bool may_fork() {
  if constexpr (has_static_config<D>) {
    return D::config().max_threads != 1;
  } else {
    return true;
  }
}

template <class D>
Workers workers_for([[maybe_unused]] const D& dispatcher, [[maybe_unused]] int threads) {
  if constexpr (!may_fork<D>()) {
    return {};
  } else if constexpr (requires { dispatcher.team; }) {
    return {threads, fork_join, dispatcher.team};
  } else {
    return {threads, fork_join};
  }
}

template <class D>
constexpr bool may_call_blas() {
  if constexpr (has_static_config<D>) {
    constexpr Config config = D::config();
    return has_blas && !config.reproducible &&
           (config.path == Path::Auto || config.path == Path::Blas);
  } else {
    return has_blas;
  }
}

/// The plan for this process's machine, of a config and a problem that are known to be good.
template <class D, class Problem>
[[gnu::always_inline]] inline auto plan_here(const D& dispatcher, const Problem& problem) {
  Machine machine = this_process().machine;
  const TunedChoice* choice = nullptr;
  if constexpr (Tunable<Problem> && requires { dispatcher.tuning(); })
    choice = dispatcher.tuning().find(problem);
  if constexpr (may_call_blas<D>()) {
    // The user may resize the pool at any time, so ask whenever it can matter.
    if (machine.isa == Isa::Scalar || dispatcher.config().path == Path::Blas ||
        (choice != nullptr && choice->path == Path::Blas)) {
      machine.blas_threads = blas_threads();
    }
  }
  if constexpr (Tunable<Problem>) {
    if (choice != nullptr && choice->path != Path::Auto) {
      const Config tuned = with_choice<Problem>(dispatcher.config(), *choice, machine);
      auto plan = plan_op(tuned, problem, machine);
      if (tuned.path == choice->path) plan.reason = "from the tuning table";
      return plan;
    }
  }
  // A matmul keeps its plan in a team, since its threads may change how it rounds.
  if constexpr (requires { dispatcher.team; } && !std::same_as<Problem, MatmulProblem>) {
    if (dispatcher.team != nullptr) {
      // A step of a team costs about a quarter of a fork and join, so smaller parts pay too.
      Config config = dispatcher.config();
      config.kernel.par_threshold /= 4;
      config.max_threads = dispatcher.threads;
      return plan_op(config, problem, machine);
    }
  }
  return plan_op(dispatcher.config(), problem, machine);
}

}  // namespace detail

/// Decides when compiling: a bad config does not compile, and a path that it rules out is not
/// instantiated. It goes first in a call, like an execution policy. `table` is the address of a
/// constexpr `StaticTuningTable`.
template <Config config_value, auto table>
class Dispatcher {
#define KDISPATCH_ASSERT(condition, message) static_assert(condition, "kdispatch: " message);
  KDISPATCH_CONFIG_RULES(KDISPATCH_ASSERT, config_value)
#undef KDISPATCH_ASSERT

 public:
  static constexpr const Config& config() { return config_value; }
  static constexpr const auto& tuning() requires(!std::is_null_pointer_v<decltype(table)>) {
    return *table;
  }

  /// What a call would do on this machine.
  template <class Problem>
  auto plan(const Problem& problem) const {
    detail::check_problem(problem);
    return detail::plan_here(*this, problem);
  }
};

/// The same planner, for a config that is known only when running.
class RuntimeDispatcher {
 public:
  RuntimeDispatcher() = default;

  /// Throws `Error` for a bad config.
  explicit RuntimeDispatcher(const Config& config, TuningTable table = {})
      : config_(config), table_(std::move(table)) {
    detail::check_config(config);
  }

  const Config& config() const { return config_; }
  const TuningTable& tuning() const { return table_; }

  /// What a call would do on this machine.
  template <class Problem>
  auto plan(const Problem& problem) const {
    detail::check_problem(problem);
    return detail::plan_here(*this, problem);
  }

 private:
  Config config_;
  TuningTable table_;
};

}  // namespace kdispatch
