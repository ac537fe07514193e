// The only file that touches oneTBB.
#pragma once

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include "kdispatch/detail/linkage.hpp"
#include "kdispatch/detail/workers.hpp"

namespace kdispatch::detail {

/// Runs in the caller's arena.
KDISPATCH_BUILT_ONCE void fork_join(int workers,
                                    WorkerBody body) {  // NOLINT(misc-definitions-in-headers)
  // While it waits, this thread must not start another call's task: its scratch is in use.
  tbb::this_task_arena::isolate([&] {
    // An outer cancellation must not leave the output half written, and the workers take on the
    // caller's floating-point mode.
    using Context = tbb::task_group_context;
    Context context(Context::isolated, Context::fp_settings);
    tbb::parallel_for(0, workers, body, tbb::simple_partitioner(), context);
  });
}

}  // namespace kdispatch::detail
