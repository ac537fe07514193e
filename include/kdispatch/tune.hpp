// Measures which way of running a problem is the fastest on this machine. Live calls never tune.
#pragma once

#include "kdispatch/base/hide_macros.hpp"

#include "kdispatch/kdispatch.hpp"
#include "kdispatch/tune/calibrate.hpp"
#include "kdispatch/tune/search.hpp"

namespace kdispatch {

/// The options of `tune` and `calibrate`.
struct TuneOptions {
  /// The budget. A problem whose operands and first few calls would outlast it is not run.
  double seconds = 2;
  /// What a winner has to beat. Its path, policy, `max_threads`, `reproducible` and `precision`
  /// bind the candidates.
  Config config{};
};

/// Tunes a matmul, an attention or a convolution. Nothing else should run meanwhile.
inline TuneResult tune(const TunableProblem& problem, const TuneOptions& options = {}) {
  return detail::attempt(problem, options.seconds, options.config).result;
}

/// Measures the four thresholds, on the config's threads.
inline KernelConfig calibrate(const TuneOptions& options = {}) {
  detail::check_budget("calibrate", options.seconds, options.config);
  return detail::Calibration(options.config.max_threads, options.seconds).run();
}

}  // namespace kdispatch

#include "kdispatch/base/restore_macros.hpp"
