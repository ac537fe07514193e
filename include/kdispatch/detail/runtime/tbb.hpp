// Runs a call's workers on oneTBB, the default thread pool. No other file uses oneTBB, so a build
// can leave it out. The file also handles two cases in which oneTBB would fail: an OpenMP runtime
// that has pinned the main thread, and the child of a `fork`, which has lost oneTBB's threads.
#pragma once

#include "kdispatch/config/path.hpp"

#if KDISPATCH_WITH_TBB
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>

#if !defined(_WIN32)
#include <pthread.h>
#include <sys/stat.h>
#endif

#include "kdispatch/base/linkage.hpp"
#include "kdispatch/detail/runtime/affinity.hpp"
#include "kdispatch/detail/runtime/blas.hpp"
#include "kdispatch/detail/runtime/placement.hpp"
#include "kdispatch/detail/runtime/process.hpp"
#include "kdispatch/detail/runtime/stay_loaded.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// True once a call of ours has run on oneTBB.
inline std::atomic<bool> tbb_has_run{false};

/// oneTBB reads the main thread's affinity mask once, for the number of its workers and for their
/// CPUs. Where OpenMP has narrowed that mask, this makes oneTBB read it while it is wide again.
[[gnu::cold, gnu::noinline]] inline void show_tbb_all_cpus() {
#if defined(__linux__)
  const auto narrow = main_thread_cpus();
  const auto wide = narrow ? cpus_before_openmp(*narrow) : std::nullopt;
  if (!narrow || !wide || sched_setaffinity(getpid(), sizeof(*wide), &*wide) != 0) return;
  (void)tbb::this_task_arena::max_concurrency();
  sched_setaffinity(getpid(), sizeof(*narrow), &*narrow);
#endif
}

#if !defined(_WIN32)
/// Sets `tbb_is_lost` in the child of a `fork` if oneTBB may have had workers in the parent.
///
/// The program may have started workers itself, and oneTBB only reports whether the asking thread
/// has used it. So on Linux every other thread counts as a worker, except those that OpenBLAS
/// starts when it is loaded.
class ForkWatch {
 public:
  static bool start() {
#if defined(__linux__)
    blas_workers_ = std::clamp<Index>(blas_threads() - 1, 0, other_threads());
#endif
    return pthread_atfork(before_fork, after_fork, in_child) == 0;
  }

 private:
  /// Counts the process's other threads. On Linux, /proc/self/task has two links plus one for each
  /// thread. On other systems the result is 0.
  static Index other_threads() {
    struct stat folder {};
    if (stat("/proc/self/task", &folder) != 0) return 0;
    return std::max<Index>(static_cast<Index>(folder.st_nlink) - 3, 0);
  }

  static void before_fork() {
    may_have_workers_ =
        tbb_has_run || other_threads() > blas_workers_ ||
        tbb::this_task_arena::current_thread_index() != tbb::task_arena::not_initialized;
  }
  /// OpenBLAS ends its threads at a `fork`.
  static void after_fork() { blas_workers_ = 0; }
  static void in_child() {
    if (may_have_workers_) tbb_is_lost = true;
    after_fork();
  }

  static inline std::atomic<Index> blas_workers_{0};
  static inline std::atomic<bool> may_have_workers_{false};
};
#endif

// NOLINTBEGIN(misc-definitions-in-headers)
KDISPATCH_BUILT_ONCE bool prepare_for_tbb() {
  show_tbb_all_cpus();
#if defined(_WIN32)
  return true;
#else
  return ForkWatch::start();
#endif
}

/// A `ForkJoin` in the caller's arena.
KDISPATCH_BUILT_ONCE void fork_on_tbb(void* /*threads*/, int count, WorkerBody body) {
  stay_loaded();
  if (!tbb_has_run.load(std::memory_order_acquire)) {
    show_tbb_all_cpus();  // LLVM's OpenMP binds the main thread only after the program has started
    tbb_has_run = true;
  }
  const Placement caller;
  const auto apart = [&](int worker) {
    caller.keep_apart();
    body(worker);
  };
  // While it waits, this thread must not start another call's task, and so hold up this one.
  tbb::this_task_arena::isolate([&] {
    // An outer cancellation must not leave the output half written, and the workers take on the
    // caller's floating-point mode.
    using Context = tbb::task_group_context;
    Context context(Context::isolated, Context::fp_settings);
    tbb::parallel_for(0, count, apart, tbb::simple_partitioner(), context);
  });
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace kdispatch::detail
#endif
