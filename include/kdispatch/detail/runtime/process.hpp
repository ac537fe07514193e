// The state that all calls in a process share: the detected machine, whether to log, and whether
// oneTBB is usable. Detection asks the operating system, so it runs once, at the first call.
#pragma once

#include <atomic>

#include "kdispatch/config/path.hpp"
#include "kdispatch/plan/machine.hpp"

namespace kdispatch::detail {

struct Process {
  Machine machine;
  bool verbose = false;
};

// Defined in detect.hpp, which kdispatch::compiled builds once.
bool wants_log();
double steady_microseconds();

[[gnu::always_inline]] inline const Process& this_process() {
  static Process process{Machine::detect(), wants_log()};
  return process;
}

/// True in the child of a `fork` that left oneTBB's workers behind, with any locks that they held.
inline std::atomic<bool> tbb_is_lost{false};

/// True if a call without a pool may run on oneTBB.
[[gnu::always_inline]] inline bool has_tbb() {
  return KDISPATCH_WITH_TBB != 0 && !tbb_is_lost.load(std::memory_order_relaxed);
}

/// Returns the detected machine, with one thread if oneTBB is not usable.
inline Machine default_machine() {
  Machine machine = this_process().machine;
  if (!has_tbb()) machine.threads = 1;
  return machine;
}

}  // namespace kdispatch::detail

#ifndef KDISPATCH_SEPARATE_COMPILATION
#include "kdispatch/detail/runtime/detect.hpp"
#endif
