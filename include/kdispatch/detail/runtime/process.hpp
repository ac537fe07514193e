// What is found out once for the process, and the log of calls.
#pragma once

#include <atomic>
#include <cstdio>
#include <sstream>

#include "kdispatch/config/machine.hpp"
#include "kdispatch/config/path.hpp"

namespace kdispatch::detail {

struct Process {
  Machine machine;
  bool verbose = false;
};

// Defined in detect.hpp, which kdispatch::compiled builds once.
bool wants_log();
double steady_microseconds();

/// The machine as this build can use it, which is what a tuning file is made for.
inline Machine usable_machine() {
  Machine machine = Machine::detect();
  if (KDISPATCH_WITH_TBB == 0) machine.threads = 1;
  return machine;
}

[[gnu::always_inline]] inline const Process& this_process() {
  static const Process process{usable_machine(), wants_log()};
  return process;
}

/// True in the child of a `fork` that left oneTBB's workers behind, with any locks that they held.
inline std::atomic<bool> tbb_is_lost{false};

/// Whether a call without a pool may run on oneTBB.
[[gnu::always_inline]] inline bool has_tbb() {
  return KDISPATCH_WITH_TBB != 0 && !tbb_is_lost.load(std::memory_order_relaxed);
}

/// The machine with the threads that a call without a pool has now.
inline Machine default_machine() {
  Machine machine = this_process().machine;
  if (!has_tbb()) machine.threads = 1;
  return machine;
}

/// Times a call and, under KDISPATCH_VERBOSE, writes its line to standard error.
class CallLog {
 public:
  explicit CallLog(bool dry_run = false) : verbose_(this_process().verbose && !dry_run) {
    if (verbose_) start_ = steady_microseconds();
  }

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

  bool verbose_;
  double start_ = 0;
};

}  // namespace kdispatch::detail

#ifndef KDISPATCH_SEPARATE_COMPILATION
#include "kdispatch/detail/runtime/detect.hpp"
#endif
