// The only file that touches oneTBB.
#pragma once

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <memory>

#include "kdispatch/detail/linkage.hpp"
#include "kdispatch/detail/workers.hpp"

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
    // Also when the leader throws: the helpers must go before the group is waited for.
    const auto dismiss = [](Team* dismissed) { dismissed->dismiss(); };
    tbb::task_group group(context);
    group.run_and_wait([&] {
      const std::unique_ptr<Team, decltype(dismiss)> guard(&team, dismiss);
      for (int helper = 0; helper < helpers; ++helper) group.run([&] { team.help(); });
      leader(0);
    });
  });
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace kdispatch::detail
