// Gives each oneTBB thread a CPU of its own, as OMP_PROC_BIND does for the peers. Otherwise a
// worker that wakes up can share the caller's CPU for longer than a case is timed.
#pragma once

#include <kdispatch/par_for.hpp>

#if defined(__linux__) && KDISPATCH_WITH_TBB
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_scheduler_observer.h>
#include <sched.h>
#endif

namespace bench {

#if defined(__linux__) && KDISPATCH_WITH_TBB
class Pinning : public tbb::task_scheduler_observer {
 public:
  Pinning() {
    // Both libraries count the CPUs in their first call, so that comes before any pinning.
    kdispatch::par_for(2, 1, [](std::size_t /*first*/, std::size_t /*count*/) {});
    if (sched_getaffinity(0, sizeof(allowed_), &allowed_) == 0) observe(true);
  }

  void on_scheduler_entry(bool /*is_worker*/) override {
    int place = tbb::this_task_arena::current_thread_index();
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed_) || place-- != 0) continue;
      cpu_set_t one;
      CPU_ZERO(&one);
      CPU_SET(cpu, &one);
      sched_setaffinity(0, sizeof(one), &one);
    }
  }

 private:
  cpu_set_t allowed_{};
};

// The observer is never destroyed, since workers may outlive the statics.
inline void pin_threads() { [[maybe_unused]] static const auto* const pinning = new Pinning; }
#else
inline void pin_threads() {}
#endif

}  // namespace bench
