// The only file that touches oneTBB.
#pragma once

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include "kdispatch/detail/base/linkage.hpp"
#include "kdispatch/detail/runtime/placement.hpp"
#include "kdispatch/detail/runtime/stay_loaded.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// A `ForkJoin` in the caller's arena.
// NOLINTNEXTLINE(misc-definitions-in-headers)
KDISPATCH_BUILT_ONCE void fork_on_tbb(void* /*threads*/, int count, WorkerBody body) {
  stay_loaded();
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

}  // namespace kdispatch::detail
