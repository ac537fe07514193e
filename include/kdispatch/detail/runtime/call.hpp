// The state of one call, which every driver is given.
//
// A dispatcher comes down to a `Context`: a config, a machine, a way to fork, and perhaps a BLAS. A
// `Call<D>` adds what the dispatcher's type rules out when compiling, so that a header-only build
// instantiates only the paths that can run. With separate compilation every dispatcher gives the
// same type, `Call<AnyConfig>`, for which implementation.hpp compiles the planner and the drivers
// once.
#pragma once

#include <concepts>
#include <cstdio>
#include <sstream>

#include "kdispatch/base/access.hpp"
#include "kdispatch/base/exact_math.hpp"
#include "kdispatch/detail/runtime/blas.hpp"
#include "kdispatch/detail/runtime/process.hpp"
#include "kdispatch/detail/runtime/user_pool.hpp"
#include "kdispatch/plan/plan.hpp"
#include "kdispatch/plan/tuning_index.hpp"

namespace kdispatch::detail {

// Defined in tbb.hpp, which kdispatch::compiled builds once.
void fork_on_tbb(void* threads, int count, WorkerBody body);
bool prepare_for_tbb();

/// Runs `prepare_for_tbb` before `main`, since the program may use oneTBB and `fork` before its
/// first call of ours. It is a template so that only programs with such a call link oneTBB.
/// `Dependent` is always true, but a caller must compute it from its own template arguments.
/// Otherwise Clang instantiates this in every file that parses the caller.
template <bool Dependent>
inline const bool prepared_for_tbb = prepare_for_tbb();

/// Clang 14 writes broken code for `-flto` where the address of a template's argument is taken.
template <Config value>
inline constexpr Config stored_config = value;

/// Stands for a dispatcher whose config is known when compiling.
template <Config value>
struct FixedConfig {
  static constexpr const Config& config() { return stored_config<value>; }
  NoPool pool_{};
};

template <class D>
concept HasFixedConfig = requires {
  typename FixedConfig<D::config()>;
};

/// The part of a call that does not depend on the dispatcher's type.
struct Context {
  const Config* settings;
  Machine machine;  ///< its threads are those that `fork` has
  ForkJoin fork{};
  TuningIndex tuning{};
  const Blas* blas = nullptr;  ///< null if the dispatcher rules it out
  bool may_use_blas_threads = false;
  int team_threads = 0;  ///< if positive, `fork` is a team's
  /// In a dry run, a call takes all the scratch that it needs, but writes no output and no log.
  /// Its workers run nothing, so an op that `write_in_steps` or the attention block calls must do
  /// all of its writing through them.
  bool dry_run = false;

  const Config& config() const { return *settings; }
  Workers workers(const Plan& plan) const { return {plan.threads, fork, dry_run}; }
  /// For work that stays on the caller's thread.
  Workers caller() const { return {.dry_run = dry_run}; }
  /// For work that has no plan, such as packing.
  Workers workers(double elements) const {
    return {threads_for(config(), machine, elements), fork, dry_run};
  }

  /// A step of a team costs about a quarter of a fork and join, so smaller parts pay too.
  Config for_step(Config config) const {
    config.kernel.par_threshold /= 4;
    config.max_threads = team_threads;
    return config;
  }
};

/// Times a call and, under KDISPATCH_VERBOSE, writes its line to standard error.
class CallLog {
 public:
  /// For an op of the user's own, which has no context.
  CallLog() = default;
  explicit CallLog(const Context& call) : verbose_(this_process().verbose && !call.dry_run) {}

  template <class Problem, class AnyPlan>
  void finish(const Problem& problem, const AnyPlan& plan) const {
    if (verbose_) write(problem, plan, start_);
  }

 private:
  template <class Problem, class AnyPlan>
  [[gnu::cold, gnu::noinline]] static void write(Problem problem, AnyPlan plan, double start) {
    const double elapsed = steady_microseconds() - start;
    std::ostringstream line;
    line.imbue(std::locale::classic());
    line.precision(1);
    line << "kdispatch: " << problem << " | " << plan << " | " << std::fixed << elapsed << " us\n";
    (void)std::fputs(line.str().c_str(), stderr);  // one write, so that threads' lines stay whole
  }

  bool verbose_ = this_process().verbose;
  double start_ = verbose_ ? steady_microseconds() : 0;
};

template <class Problem>
using PlanOf = decltype(plan(Config{}, std::declval<Problem>(), Machine{}));

/// The plan of an op that the BLAS or a tuning table may take.
template <class Result, class Problem, class... Facts>
[[gnu::noinline]] Result plan_call(const Context& context, const Problem& problem,
                                   const Facts&... facts) {
  Config config = context.config();
  Machine machine = context.machine;
  const TunedChoice* choice = nullptr;
  if constexpr (std::same_as<Problem, MatmulProblem>) {
    if (!context.tuning.entries.empty())
      choice = context.tuning.find(as_rounded(config, problem, machine));
  } else if constexpr (Tunable<Problem>) {
    choice = context.tuning.find(problem);
  }
  const Path tuned_path = choice != nullptr ? choice->path : Path::Auto;
  // The user may resize the BLAS's pool at any time, so ask whenever it can matter.
  if (machine.cpu->matmul.blas_is_faster || config.path == Path::Blas || tuned_path == Path::Blas) {
    const bool allowed =
        (context.may_use_blas_threads && context.team_threads == 0) || config.path == Path::Blas;
    machine.blas_threads =
        allowed && context.blas != nullptr ? context.blas->threads() : too_many_blas_threads;
  }
  if constexpr (Tunable<Problem>) {
    if (tuned_path != Path::Auto) config = with_choice<Problem>(config, *choice, machine);
  }
  // A matmul keeps its plan in a team, since its threads may change how it rounds.
  if (context.team_threads > 0 && tuned_path == Path::Auto && !std::same_as<Problem, MatmulProblem>)
    config = context.for_step(config);
  Result plan = plan_op(config, problem, machine, facts...);
  if (tuned_path != Path::Auto && config.path == tuned_path) plan.reason = "from the tuning table";
  return plan;
}

template <class D>
constexpr bool may_fork() {
  if constexpr (HasFixedConfig<D>) return D::config().max_threads != 1;
  return true;
}

/// Under `Auto`, only a tuning table or the platform's row of the table of CPUs can pick the BLAS.
template <class D>
constexpr bool may_call_blas() {
  if constexpr (HasFixedConfig<D>) {
    const Config& config = D::config();
    const bool may_pick = platform_cpu.matmul.blas_is_faster || requires { D::tuning(); };
    return has_blas && !config.reproducible &&
           (config.path == Path::Blas || (config.path == Path::Auto && may_pick));
  }
  return has_blas;
}

/// A context, and what the type of `D` rules out. That is not instantiated.
template <class D>
struct Call : Context {
  static constexpr bool may_be_fast = [] {
    if constexpr (HasFixedConfig<D>) return D::config().precision == Precision::Fast;
    return true;
  }();

  explicit Call(const Context& context) : Context(context) {}

  /// Asks the dispatcher's pool for its threads, once for the whole call.
  template <class Source>
  [[gnu::always_inline]] explicit Call(const Source& dispatcher) {
    settings = &dispatcher.config();
    machine = this_process().machine;
    if constexpr (requires { dispatcher.tuning(); }) tuning = Access::index(dispatcher.tuning());
    if constexpr (may_call_blas<Source>()) blas = &system_blas;
    const auto& pool = Access::pool(dispatcher);
    if constexpr (requires { pool.fork(); }) {
      if (const int threads = pool.threads(); threads > 0) {
        machine.threads = threads;
        if constexpr (may_fork<Source>()) fork = pool.fork();
        return;
      }
    }
    // The type that `Dispatcher::on` returns links no oneTBB, so it is serial until it has a pool.
    constexpr bool made_for_pool = HasFixedConfig<Source> && requires { pool.fork(); };
    if constexpr (KDISPATCH_WITH_TBB != 0 && !made_for_pool) {
      if constexpr (may_fork<Source>()) (void)&prepared_for_tbb<sizeof(Source) != 0>;
      if (has_tbb()) {
        may_use_blas_threads = true;
        if constexpr (may_fork<Source>()) fork = {fork_on_tbb};
        return;
      }
    }
    machine.threads = 1;
  }

  Call as_dry_run() const {
    Call dry = *this;
    dry.dry_run = true;
    return dry;
  }

  /// Those of an op's paths that any problem can take.
  static constexpr PathSet paths(OpKind kind, PathSet all) {
    if constexpr (HasFixedConfig<D>) {
      const auto takes = [&](Path path) { return may_take(D::config(), kind, all, path); };
      return {takes(Path::Simd), takes(Path::Blas) && may_call_blas<D>(), takes(Path::Tiled),
              takes(Path::Common)};
    }
    return {all.simd, all.blas && has_blas, all.tiled, true};
  }

  /// For a problem that is known to be good. `facts` are what a call knows beyond its problem.
  template <class Problem, class... Facts>
  [[gnu::always_inline]] auto plan(const Problem& problem, const Facts&... facts) const {
    if constexpr (std::same_as<PlanOf<Problem>, RowPlan>) {
      if (team_threads > 0) return plan_op(for_step(config()), problem, machine, facts...);
      return plan_op(config(), problem, machine, facts...);
    } else {
      return plan_call<PlanOf<Problem>>(*this, problem, facts...);
    }
  }
};

/// Stands for every dispatcher.
struct AnyConfig {};

#ifdef KDISPATCH_SEPARATE_COMPILATION
template <class D>
using CallFor = Call<AnyConfig>;
template <class D>
Call(const D&) -> Call<AnyConfig>;
#else
template <class D>
using CallFor = Call<D>;
template <class D>
Call(const D&) -> Call<D>;
#endif
template <class D>
Call(const Call<D>&) -> Call<D>;

/// Calls `step(call, index)` for each index below `count`, where each step writes a part of an
/// output. A failed allocation must leave all of it untouched, so the later steps first have a dry
/// run. The thread keeps the scratch that they took, and they then allocate nothing. The price is
/// that they are planned twice.
template <class D, class Step>
void write_in_steps(const Call<D>& call, Index count, const Step& step) {
  for (Index index = 1; index < count && !call.dry_run; ++index) step(call.as_dry_run(), index);
  for (Index index = 0; index < count; ++index) step(call, index);
}

/// For a dispatcher or a call.
template <class D>
using CallOf = decltype(Call(std::declval<const D&>()));

}  // namespace kdispatch::detail

#ifndef KDISPATCH_SEPARATE_COMPILATION
#include "kdispatch/detail/runtime/tbb.hpp"
#endif
