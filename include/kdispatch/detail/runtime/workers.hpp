// The threads of one call, and the queue that shares its tasks among them. Every driver divides its
// work into numbered tasks and calls `Workers::for_each`, without knowing which pool runs them. A
// worker is an index below `Workers::count`, which selects its scratch; it is not tied to a thread.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/base/function_ref.hpp"

namespace kdispatch::detail {

using WorkerBody = FunctionRef<int>;
using TaskBody = FunctionRef<Index, int>;

/// Calls `body(i)` once for each i below `count`, on any threads or on one, and returns when all
/// are done. oneTBB, a user's pool and a team each provide one.
struct ForkJoin {
  void (*run)(void* threads, int count, WorkerBody body) = nullptr;
  void* threads = nullptr;
};

/// A work-stealing queue. Each worker starts at the front of its own range of tasks, so that it
/// streams through memory and finds its part of a repeated call in its own cache. Then it steals
/// from the back of the other ranges, so any one worker can finish the call.
class TaskQueue {
 public:
  TaskQueue(Index tasks, int workers)
      : tasks_(tasks),
        ranges_(std::min(workers, max_ranges)),
        tasks_per_claim_(ceil_div(tasks, Index{ranges_} * max_claims)) {
    for (int range = 0; range < ranges_; ++range) std::construct_at(&counters_[range].claims, 0);
  }

  /// Calls `body(task, worker)` until no task is left to claim.
  void drain(int worker, TaskBody body) {
    for (int turn = 0; turn < ranges_; ++turn) {
      const int range = (worker + turn) % ranges_;
      const Range tasks = even_part(tasks_, ranges_, range);
      const Index claims = ceil_div(tasks.size(), tasks_per_claim_);
      while (true) {
        const Index before =
            counters_[range].claims.fetch_add(turn == 0 ? 1 : from_back, std::memory_order_relaxed);
        if (before % from_back + before / from_back >= claims) break;
        const Index place = turn == 0 ? before % from_back : claims - 1 - before / from_back;
        const Index first = tasks.begin + place * tasks_per_claim_;
        for (Index task = first; task < std::min(first + tasks_per_claim_, tasks.end); ++task)
          body(task, worker);
      }
    }
  }

 private:
  static constexpr int max_ranges = 128;   ///< further workers share ranges
  static constexpr Index max_claims = 32;  ///< per range; a claim may hold several tasks
  static constexpr Index from_back = Index{1} << 32;

  /// Counts the claims from the front in its low half, and those from the back in its high half.
  union alignas(cache_line) Counter {
    Counter() {}  // NOLINT(modernize-use-equals-default): only those in use are touched
    std::atomic<Index> claims;
  };

  Index tasks_;
  int ranges_;
  Index tasks_per_claim_;
  std::array<Counter, max_ranges> counters_;
};

/// If this hook is set, it runs the tasks in place of the threads. The benchmarks use it to time
/// each task.
inline void (*task_probe)(Index tasks, int workers, TaskBody body) = nullptr;

struct Workers {
  int count = 1;
  ForkJoin fork{};
  bool dry_run = false;  ///< if set, `run` and `for_each` do nothing

  Workers at_most(Index limit) const {
    return {static_cast<int>(std::clamp<Index>(limit, 1, count)), fork, dry_run};
  }

  /// Calls `body(worker)` once for each worker. They may run one after another.
  void run(WorkerBody body) const {
    if (!dry_run) count > 1 ? fork.run(fork.threads, count, body) : body(0);
  }

  /// Calls `body(task, worker)` for each task.
  void for_each(Index tasks, TaskBody body) const {
    if (dry_run) return;
    if (count > 1 && tasks > 1) return share(tasks, body);
    for (Index task = 0; task < tasks; ++task) body(task, 0);
  }

 private:
  [[gnu::noinline]] void share(Index tasks, TaskBody body) const {
    const Workers crew = at_most(tasks);
    if (task_probe != nullptr) return task_probe(tasks, crew.count, body);
    TaskQueue queue(tasks, crew.count);
    crew.run([&](int worker) { queue.drain(worker, body); });
  }
};

}  // namespace kdispatch::detail
