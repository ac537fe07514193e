// Measures which way of running a problem is the fastest on this machine. Live calls never tune.
#pragma once

#include <cmath>
#include <variant>

#include "kdispatch/tune/calibrate.hpp"
#include "kdispatch/tune/search.hpp"
#include "kdispatch/tuning_table.hpp"

namespace kdispatch {

struct TuneOptions {
  /// The budget. Making the operands and one call come on top if they alone take longer.
  double seconds = 2;
  /// What a winner has to beat. Its path, policy, `max_threads` and `reproducible` bind the
  /// candidates.
  Config config{};
};

namespace detail {

inline void check_tune_options(const char* op, const TuneOptions& options) {
  if (!(options.seconds > 0) || std::isinf(options.seconds)) {
    fail(op, ": seconds is ", options.seconds, ", expected a finite positive number");
  }
  check_config(options.config);
}

}  // namespace detail

/// Tunes a matmul in f32 or f64, an attention or a convolution. Nothing else should run meanwhile.
inline TuneResult tune(const TunableProblem& problem, const TuneOptions& options = {}) {
  detail::check_tune_options("tune", options);
  detail::check_tunable(problem);
  if (detail::has_narrow_weights(problem))
    detail::fail("tune: only f32 and f64 can be tuned, not ", problem);
  const double deadline = detail::seconds_now() + options.seconds;
  return std::visit(
      [&](const auto& one) {
        return detail::Search(one, options.config, detail::workload_for(one)).run(deadline);
      },
      detail::as_called(problem));
}

/// Measures the four thresholds, on the config's threads.
inline KernelConfig calibrate(const TuneOptions& options = {}) {
  detail::check_tune_options("calibrate", options);
  return detail::Calibration(options.config.max_threads, options.seconds).run();
}

}  // namespace kdispatch
