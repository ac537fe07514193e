// Wraps a user's thread pool behind function pointers, so that the drivers are compiled once for
// all types of pool. docs/threads.md says what a pool must provide.
#pragma once

#include <algorithm>
#include <limits>
#include <type_traits>

#include "kdispatch/base/fail.hpp"
#include "kdispatch/detail/runtime/float_mode.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

class UserPool {
 public:
  UserPool() = default;

  template <class Pool>
  explicit UserPool(Pool* pool)
      : fork_{fork_on<Pool>, const_cast<std::remove_const_t<Pool>*>(pool)},
        threads_([](void* erased) -> Index { return static_cast<Pool*>(erased)->threads(); }) {}

  const ForkJoin& fork() const { return fork_; }

  /// Returns the pool's current number of threads, or 0 if there is no pool.
  int threads() const {
    if (threads_ == nullptr) return 0;
    const Index count = threads_(fork_.threads);
    if (count < 1) fail("on: the pool's threads() is ", count, ", expected 1 or more");
    return static_cast<int>(std::min<Index>(count, std::numeric_limits<int>::max()));
  }

 private:
  /// Each body runs in the caller's floating-point mode, and then restores its thread's own mode.
  template <class Pool>
  static void fork_on(void* pool, int count, WorkerBody body) {
    const FloatMode callers;
    const auto in_callers_mode = [&](auto worker) {
      const FloatMode own;
      callers.enter();
      body(static_cast<int>(worker));
      own.enter();
    };
    static_cast<Pool*>(pool)->run(count, in_callers_mode);
  }

  ForkJoin fork_{};
  Index (*threads_)(void*) = nullptr;
};

/// The pool of a dispatcher that never has one.
struct NoPool {
  static constexpr int threads() { return 0; }
};

}  // namespace kdispatch::detail
