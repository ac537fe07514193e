#include "harness/measure.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>

#include "harness/stopwatch.hpp"

namespace bench {
namespace {

constexpr int max_repetitions = 8;
constexpr double warm_up_share = 0.2;  // of a case's time

class Collector : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context&) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      best = std::min(best, run.real_accumulated_time / static_cast<double>(run.iterations));
    }
  }

  double best = INFINITY;  // seconds a call
};

double elapsed_seconds(const Calls& calls, Index count) {
  const Stopwatch spent;
  calls(count);
  return spent.seconds();
}

// Touches every copy and wakes the thread pools. Returns the latest time of a call.
double warm_up(const Calls& calls, double first_call, Index copies, double seconds) {
  // One call may be slow for a cause that won't come back, such as generating code.
  const bool first_call_is_typical = first_call > 0.1;
  double estimate = first_call;
  double spent = first_call_is_typical ? first_call : 0;
  for (Index count = 1, made = 1; spent < seconds || made < copies; made += count, count *= 2) {
    const double elapsed = elapsed_seconds(calls, count);
    estimate = elapsed / static_cast<double>(count);
    spent += elapsed;
  }
  return estimate;
}

// A contestant that may round its operands is given a limit on the root mean square of its errors,
// in place of the workload's tolerance for each output.
double share_of_tolerance(const Case& spec, const Errors& errors) {
  if (spec.has("rms_tolerance")) return errors.relative_rms() / spec.real("rms_tolerance");
  return errors.worst();
}

}  // namespace

double time_calls(const Calls& calls, double estimate, double seconds) {
  const auto total = static_cast<Index>(std::ceil(seconds / estimate));
  const Index repetitions = std::clamp<Index>(total, 1, max_repetitions);
  const Index count = std::max<Index>(total / repetitions, 1);
  const auto body = [&](benchmark::State& state) {
    while (state.KeepRunningBatch(count)) calls(count);
  };
  benchmark::RegisterBenchmark("case", body)
      ->Iterations(count)
      ->Repetitions(static_cast<int>(repetitions))
      ->UseRealTime();
  Collector collector;
  benchmark::RunSpecifiedBenchmarks(&collector, "case");
  benchmark::ClearRegisteredBenchmarks();
  return collector.best;
}

double measure_calls(const Case& spec, const std::string& method, Workload& workload,
                     const Calls& calls, const std::function<void()>& fetch_output) {
  workload.poison_output();
  const double first_call = elapsed_seconds(calls, 1);
  if (fetch_output) fetch_output();
  const Errors errors = workload.errors();
  if (const double share = share_of_tolerance(spec, errors); !(share <= 1)) {
    spec.report_failure(method, "wrong result: " + std::to_string(share) + " times the tolerance");
    return INFINITY;
  }
  if (errors.has_samples()) spec.report_error(method, errors.relative_rms());
  double best = first_call;
  if (!spec.has("once")) {  // a call of several seconds needs no warming up or repeating
    const double seconds = spec.real("seconds");
    const double estimate = warm_up(calls, first_call, workload.copies(), seconds * warm_up_share);
    best = time_calls(calls, estimate, seconds);
  }
  spec.report_time(method, best);
  return best;
}

}  // namespace bench
