// What is found out once for the process.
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
  static const Process process{Machine::detect(), wants_log()};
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

}  // namespace kdispatch::detail

#ifndef KDISPATCH_SEPARATE_COMPILATION
#include "kdispatch/detail/runtime/detect.hpp"
#endif
