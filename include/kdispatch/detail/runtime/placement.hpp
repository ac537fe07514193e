// Linux may start or wake a worker on its caller's CPU, above all while OpenBLAS's new threads spin
// on the others, and then leaves the two taking turns for tens of milliseconds.
#pragma once

#if defined(__linux__)
#include <pthread.h>
#include <sched.h>
#endif

namespace kdispatch::detail {

/// Where the thread that makes it runs.
class Placement {
 public:
#if defined(__linux__)
  /// Moves another thread off that CPU, if it may run elsewhere. Its affinity ends as it began.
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
