#pragma once

#include <algorithm>
#include <atomic>

#include "kdispatch/detail/base/arithmetic.hpp"
#include "kdispatch/detail/runtime/team.hpp"
#include "kdispatch/detail/runtime/worker_body.hpp"

namespace kdispatch::detail {

// Defined in parallel.hpp, which kdispatch::compiled builds once.
void fork_join(int workers, WorkerBody body);
/// Calls `leader(0)` on this thread while `helpers` tasks help the team.
void lead_team(Team& team, int helpers, WorkerBody leader);

/// The threads of one call. `fork` is a pointer so that a serial config never names oneTBB.
struct Workers {
  int count = 1;
  void (*fork)(int workers, WorkerBody body) = nullptr;
  Team* team = nullptr;  ///< if set, it takes the place of `fork`

  Workers at_most(Index limit) const {
    return {static_cast<int>(std::clamp<Index>(limit, 1, count)), fork, team};
  }

  /// Calls `body(worker)` once for each worker. They may run one after another.
  template <class Body>
  void run(const Body& body) const {
    if (count > 1)
      return team != nullptr ? team->run(count, WorkerBody(body)) : fork(count, WorkerBody(body));
    body(0);
  }

  /// Calls `body(task, worker)` for each task. Workers take runs of tasks that shrink towards the
  /// end, so they seldom meet on the counter and still finish together.
  template <class Body>
  void for_each(Index tasks, const Body& body) const {
    const Workers crew = at_most(tasks);
    std::atomic<Index> next{crew.count};
    crew.run([&](int worker) {
      Range claim = crew.count == 1 ? Range{0, tasks} : Range{worker, worker + 1};
      while (true) {
        for (Index task = claim.begin; task < claim.end; ++task) body(task, worker);
        const Index left = tasks - next.load(std::memory_order_relaxed);
        if (crew.count == 1 || left <= 0) return;
        const Index size = std::max<Index>(left / (Index{3} * crew.count), 1);
        const Index begin = next.fetch_add(size, std::memory_order_relaxed);
        claim = {begin, std::min(begin + size, tasks)};
      }
    });
  }
};

}  // namespace kdispatch::detail

#ifndef KDISPATCH_SEPARATE_COMPILATION
#include "kdispatch/detail/runtime/tbb.hpp"
#endif
