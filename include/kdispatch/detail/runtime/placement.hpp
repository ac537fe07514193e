// Moves a worker off its caller's CPU. Linux may start or wake a worker there, above all while
// OpenBLAS's new threads spin on the other CPUs, and then lets the two share that CPU for tens of
// milliseconds.
#pragma once

#if defined(__linux__)
#include <pthread.h>
#include <sched.h>
#endif

namespace kdispatch::detail {

/// Records the thread that constructs it, and that thread's CPU.
class Placement {
 public:
#if defined(__linux__)
  /// A worker calls this. If it is on the recorded CPU and may run elsewhere, it migrates. Its
  /// affinity mask is restored afterwards.
  void keep_apart() const {
    if (cpu_ >= 0 && sched_getcpu() == cpu_ && pthread_equal(pthread_self(), thread_) == 0) leave();
  }

 private:
  [[gnu::cold, gnu::noinline]] void leave() const {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0 || CPU_COUNT(&allowed) < 2) return;
    cpu_set_t others = allowed;
    CPU_CLR(cpu_, &others);
    if (sched_setaffinity(0, sizeof(others), &others) == 0)
      sched_setaffinity(0, sizeof(allowed), &allowed);
  }

  pthread_t thread_ = pthread_self();
  int cpu_ = sched_getcpu();
#else
  void keep_apart() const {}
#endif
};

}  // namespace kdispatch::detail
