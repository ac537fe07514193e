#pragma once

#include <algorithm>
#include <atomic>

#include "kdispatch/index.hpp"

namespace kdispatch::detail {

/// A borrowed `void(int worker)`.
class WorkerBody {
 public:
  template <class Body>
  explicit WorkerBody(const Body& body)
      : body_(&body),
        call_([](const void* erased, int worker) { (*static_cast<const Body*>(erased))(worker); }) {
  }

  void operator()(int worker) const { call_(body_, worker); }

 private:
  const void* body_;
  void (*call_)(const void*, int);
};

/// Defined in parallel.hpp, which kdispatch::compiled builds once.
void fork_join(int workers, WorkerBody body);

/// The threads of one call. `fork` is a pointer so that a serial config never names oneTBB.
struct Workers {
  int count = 1;
  void (*fork)(int workers, WorkerBody body) = nullptr;

  Workers at_most(Index limit) const {
    return {static_cast<int>(std::clamp<Index>(limit, 1, count)), fork};
  }

  /// Calls `body(worker)` once for each worker. They may run one after another.
  template <class Body>
  void run(const Body& body) const {
    if (count > 1) return fork(count, WorkerBody(body));
    body(0);
  }

  /// Calls `body(task, worker)` for each task. Workers take runs of tasks that shrink towards the
  /// end, so they seldom meet on the counter and still finish together.
  template <class Body>
  void for_each(Index tasks, const Body& body) const {
    const Workers team = at_most(tasks);
    std::atomic<Index> next{team.count};
    team.run([&](int worker) {
      Range claim = team.count == 1 ? Range{0, tasks} : Range{worker, worker + 1};
      while (true) {
        for (Index task = claim.begin; task < claim.end; ++task) body(task, worker);
        const Index left = tasks - next.load(std::memory_order_relaxed);
        if (team.count == 1 || left <= 0) return;
        const Index size = std::max<Index>(left / (Index{3} * team.count), 1);
        const Index begin = next.fetch_add(size, std::memory_order_relaxed);
        claim = {begin, std::min(begin + size, tasks)};
      }
    });
  }
};

}  // namespace kdispatch::detail

#ifndef KDISPATCH_SEPARATE_COMPILATION
#include "kdispatch/detail/parallel.hpp"
#endif
