// Searches for the fastest way to run one problem. It screens the candidates with a few timings
// each, confirms the best against the default with many, and tries the BLAS last. A candidate is
// timed only after it has given the default's result.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>
#include <variant>

#include "kdispatch/tune/candidates.hpp"
#include "kdispatch/tune/forecast.hpp"
#include "kdispatch/tune/timing.hpp"
#include "kdispatch/tune/workload.hpp"

namespace kdispatch {

/// What `tune` found for one problem.
struct TuneResult {
  /// Its choice is `TunedChoice{}` if nothing beat the default by more than the noise.
  TuningEntry entry;
  /// Of one call; an estimate if the budget was too short for a few calls.
  double default_seconds = 0;
  /// The time of one call with the entry's choice.
  double tuned_seconds = 0;
  /// How many were timed; 0 if the budget was too short for a verdict.
  int candidates = 0;
};

namespace detail {

template <Tunable Problem>
class Search {
 public:
  Search(const Problem& problem, const Config& config, Workload workload)
      : problem_(problem),
        config_(config),
        machine_(default_machine()),
        workload_(std::move(workload)) {
    machine_.threads = thread_limit(config, machine_);
    machine_.blas_threads = blas_threads();
  }

  TuneResult run(double deadline) {
    const double start = seconds_now();
    expected_ = workload_.result(dispatcher_for({}));
    const double first_call = seconds_now() - start;
    if (seconds_now() + 4 * first_call > deadline) return {{problem_}, first_call, first_call, 0};

    // The winner is confirmed with fresh timings, since those that picked it are biased in its
    // favour.
    const double blas_time = tries_blas(deadline - start) ? blas_spin_seconds + 4 * first_call : 0;
    const double final_time =
        std::min(std::max(0.25 * (deadline - start), 20 * first_call), 0.7 * (deadline - start));
    screen(deadline - blas_time - final_time);
    TuneResult result = confirm(deadline - blas_time);
    if (blas_time > 0 && !undecided_) try_blas(result);
    result.candidates = undecided_ ? 0 : static_cast<int>(tried_.size());
    return result;
  }

 private:
  /// OpenBLAS's threads spin this long after a call, which would slow whatever is timed next.
  static constexpr double blas_spin_seconds = 0.15;

  RuntimeDispatcher dispatcher_for(const TunedChoice& choice) const {
    return RuntimeDispatcher{with_choice<Problem>(config_, choice, machine_)};
  }

  TimedCall timed_call(const TunedChoice& choice) const {
    return [this, dispatcher = dispatcher_for(choice)] { workload_.run(dispatcher); };
  }

  /// Records a candidate as tried. True if it is new, the config allows it, and its result is
  /// right.
  bool admit(const TunedChoice& choice) {
    const RuntimeDispatcher dispatcher = dispatcher_for(choice);
    if (std::count(tried_.begin(), tried_.end(), choice) > 0 || dispatcher.config() == config_)
      return false;
    tried_.push_back(choice);
    return agree(workload_.result(dispatcher), expected_);
  }

  /// Times each candidate against the best so far. A clear win or loss ends after fewer pairs.
  void screen(double deadline) {
    Candidates queue = first_candidates(problem_, machine_);
    TunedChoice center = queue.empty() ? TunedChoice{} : queue.front();
    for (std::size_t next = 0; next < queue.size() && seconds_now() < deadline; ++next) {
      const TunedChoice choice = queue[next];
      if (admit(choice)) {
        const PairedTimes trial = time_in_pairs(
            timed_call(best_), timed_call(choice), deadline, [](const PairedTimes& so_far) {
              return so_far.pairs() < 7 && so_far.ratio() < (so_far.pairs() < 3 ? 1.15 : 1) &&
                     so_far.ratio() > 0.6;
            });
        if (trial.ratio() < 0.99) center = best_ = choice;
      }
      if constexpr (std::same_as<Problem, MatmulProblem>) {
        if (next + 1 == queue.size()) {
          for (const TunedChoice& beside : neighbours(center, problem_)) {
            if (std::count(queue.begin(), queue.end(), beside) == 0) queue.push_back(beside);
          }
        }
      }
    }
  }

  /// Times the best candidate against the default, and returns it only if it clearly wins.
  TuneResult confirm(double deadline) {
    const bool challenged = best_ != TunedChoice{};
    const PairedTimes last = time_in_pairs(
        timed_call({}), timed_call(best_), deadline,
        [&](const PairedTimes& so_far) { return so_far.pairs() < (challenged ? 400 : 7); });
    const double seconds = last.incumbent_seconds();
    undecided_ = last.pairs() < 7 && last.ratio() >= 0.5;
    // Twice as fast wins without statistics, for which a slow default may leave no time.
    if (!challenged || !(last.challenger_won(0.015) || last.ratio() < 0.5))
      return {{problem_}, seconds, seconds};
    return {{problem_, best_}, seconds, seconds * last.ratio()};
  }

  bool tries_blas(double seconds) const {
    if constexpr (std::same_as<Problem, MatmulProblem>) {
      if (!paths_of(problem_).blas) return false;
    }
    return seconds >= 4 * blas_spin_seconds && !first_candidates(problem_, machine_).empty() &&
           dispatcher_for({Path::Blas}).config() != config_;
  }

  /// The BLAS's spinning threads rule out alternating with our kernels. So it is timed on its own,
  /// and must win by more than the machine drifts.
  void try_blas(TuneResult& result) {
    const auto fastest = [](const TimedCall& one) {
      return std::min(seconds_per_call(one), seconds_per_call(one));
    };
    const double ours =
        std::min(result.tuned_seconds, seconds_per_call(timed_call(result.entry.choice)));
    if (admit({Path::Blas})) {
      const double seconds = fastest(timed_call({Path::Blas}));
      if (seconds < 0.7 * ours)
        result = {{problem_, {Path::Blas}}, result.default_seconds, seconds};
    }
    std::this_thread::sleep_for(std::chrono::duration<double>(blas_spin_seconds));
  }

  Problem problem_;
  Config config_;
  Machine machine_;
  Workload workload_;
  std::vector<double> expected_;
  Candidates tried_;
  TunedChoice best_{};
  bool undecided_ = false;
};

inline void check_budget(const char* op, double seconds, const Config& config) {
  if (!(seconds > 0) || std::isinf(seconds))
    fail(op, ": seconds is ", seconds, ", expected a finite positive number");
  check_config(config);
}

struct Attempt {
  TuneResult result;
  /// Roughly the budget that would be enough to confirm a winner.
  double needed_seconds;
};

/// Tunes a problem, unless the forecast says that `seconds` is too short.
inline Attempt attempt(const TunableProblem& problem, double seconds, Config config) {
  check_budget("tune", seconds, config);
  check_tunable(problem);
  check_not_too_large(problem);
  const double deadline = seconds_now() + seconds;
  TunableProblem called = as_called(problem);
  if (auto* const product = std::get_if<MatmulProblem>(&called)) {
    const Machine machine = default_machine();
    *product = as_rounded(config, as_packed(config, *product, machine), machine);
    if (product->type == ElementType::Q16) config.precision = Precision::Fast;
  }
  if (const TuningCost cost = forecast(called, seconds, config); cost.least_seconds() > seconds)
    return {{{called}, cost.call, cost.call, 0}, cost.needed_seconds()};
  const auto measure = [&](const auto& one) -> Attempt {
    const double start = seconds_now();
    Workload workload = workload_for(one, config.precision);
    const double operands = seconds_now() - start;
    const TuneResult result = Search(one, config, std::move(workload)).run(deadline);
    return {result, TuningCost{operands, result.default_seconds}.needed_seconds()};
  };
  return std::visit(measure, called);
}

}  // namespace detail
}  // namespace kdispatch
