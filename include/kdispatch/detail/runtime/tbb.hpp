// The only file that touches oneTBB.
#pragma once

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include "kdispatch/detail/base/linkage.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// Calls `body(context)`, which forks in the caller's arena.
template <class Body>
void in_isolation(const Body& body) {
  // While it waits, this thread must not start another call's task: its scratch is in use.
  tbb::this_task_arena::isolate([&] {
    // An outer cancellation must not leave the output half written, and the workers take on the
    // caller's floating-point mode.
    using Context = tbb::task_group_context;
    Context context(Context::isolated, Context::fp_settings);
    body(context);
  });
}

// NOLINTBEGIN(misc-definitions-in-headers)
KDISPATCH_BUILT_ONCE void fork_join(int workers, WorkerBody body) {
  in_isolation([&](tbb::task_group_context& context) {
    tbb::parallel_for(0, workers, body, tbb::simple_partitioner(), context);
  });
}

KDISPATCH_BUILT_ONCE void lead_team(Team& team, int helpers, WorkerBody leader) {
  in_isolation([&](tbb::task_group_context& context) {
    // The leader is not a task, since oneTBB may run any task on any thread.
    tbb::task_group group(context);
    const auto finish = [&] {
      team.dismiss();
      group.wait();
    };
    try {
      for (int helper = 0; helper < helpers; ++helper) group.run([&] { team.help(); });
      leader(0);
    } catch (...) {
      finish();
      throw;
    }
    finish();
  });
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace kdispatch::detail
