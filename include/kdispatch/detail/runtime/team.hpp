// Runs several parallel steps inside one fork and join. A fused op, such as the attention block,
// has short steps, and waking the pool for each would cost too much. So one worker, the leader,
// runs the op's ordinary code, while the others spin and help with each step that it posts.
#pragma once

#include <atomic>
#include <thread>

#include "kdispatch/detail/runtime/first_error.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// The leader posts each step and works on it, and any helpers that have started take part. No
/// thread waits for one that has not started, so the leader can finish alone. A step must not
/// throw.
class Team {
 public:
  /// For the leader: calls `body(worker)` once for each of `workers`.
  void run(int workers, WorkerBody body) {
    body_ = &body;
    finished_.store(0, std::memory_order_relaxed);
    unclaimed_.store(workers - 1, std::memory_order_release);
    body(0);
    while (work_once()) {
    }
    wait_until([&] { return finished_.load(std::memory_order_acquire) == workers - 1; });
  }

  /// For the leader, after its last step.
  void dismiss() { unclaimed_.store(dismissed, std::memory_order_release); }

  /// For helpers: returns once the team is dismissed.
  void help() {
    do {
      wait_until([&] { return unclaimed_.load(std::memory_order_relaxed) != 0; });
      work_once();
    } while (unclaimed_.load(std::memory_order_relaxed) != dismissed);
  }

 private:
  static constexpr int dismissed = -1;

  template <class Condition>
  static void wait_until(const Condition& condition) {
    constexpr int patience =
        1 << 14;  // some microseconds, after which the awaited thread may need this core
    for (int spins = 0; !condition(); spins += spins < patience ? 1 : 0) {
      if (spins == patience) std::this_thread::yield();
    }
  }

  bool work_once() {
    int worker = unclaimed_.load(std::memory_order_relaxed);
    while (worker > 0) {
      if (unclaimed_.compare_exchange_weak(worker, worker - 1, std::memory_order_acquire)) {
        (*body_)(worker);
        finished_.fetch_add(1, std::memory_order_release);
        return true;
      }
    }
    return false;
  }

  alignas(cache_line) std::atomic<int> unclaimed_{0};  ///< workers 1 to this number are unclaimed
  const WorkerBody* body_ = nullptr;
  alignas(cache_line) std::atomic<int> finished_{0};
};

/// Calls `steps(fork)` once, with a `fork` that posts each step to the team. The first worker to
/// start becomes the leader. It may not be the calling thread, so it borrows that thread's scratch
/// buffers through `lent`.
template <class Steps>
void run_as_team(Workers workers, const Steps& steps) {
  Team team;
  std::atomic<bool> has_leader{false};
  FirstError error;
  SpareBuffers lent;
  lent.swap(SpareBuffers::of_this_thread(lent));
  workers.run([&](int /*worker*/) {
    if (has_leader.exchange(true)) return team.help();
    const auto run_step = [](void* erased, int count, WorkerBody body) {
      static_cast<Team*>(erased)->run(count, body);
    };
    lent.swap(SpareBuffers::of_this_thread(lent));
    error.guard([&] { steps(ForkJoin{run_step, &team}); });
    lent.swap(SpareBuffers::of_this_thread(lent));
    team.dismiss();
  });
  lent.swap(SpareBuffers::of_this_thread(lent));
  error.rethrow();
}

}  // namespace kdispatch::detail
