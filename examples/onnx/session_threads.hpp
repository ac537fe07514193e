// Runs kdispatch's calls on the threads of the session.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <mutex>
#include <set>
#include <thread>

#include "onnx/runtime.hpp"

namespace examples::onnx {

/// A pool for `Dispatcher::on`.
struct SessionPool {
  Ort::KernelContext context;
  int count;

  int threads() const { return count; }

  template <class Body>
  void run(int bodies, const Body& body) const {
    const auto call = [](void* data, std::size_t i) {
      (*static_cast<const Body*>(data))(static_cast<int>(i));
    };
    context.ParallelFor(call, bodies, 0, const_cast<Body*>(&body));
  }
};

/// ONNX Runtime does not say how many threads a session has, so this counts those that answer a
/// roll call. A busy thread may miss one, so runs 1, 2, 4, 8 and so on each hold another.
class ThreadCounter {
 public:
  void start_run() {
    if (std::has_single_bit(++runs_) && threads_ < cores_) is_due_ = true;
  }

  SessionPool pool(const Ort::KernelContext& context) {
    if (is_due_ && is_due_.exchange(false))
      threads_ = std::max(roll_call({context, cores_}), threads_.load());
    return {context, threads_};
  }

 private:
  /// Each body holds its thread until all have come or the time is up, so none takes another's
  /// turn.
  static int roll_call(const SessionPool& pool) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point end = Clock::now() + std::chrono::milliseconds(2);
    const std::thread::id caller = std::this_thread::get_id();
    std::vector<std::thread::id> callers(pool.count, caller);
    std::atomic<int> come = 0;
    pool.run(pool.count, [&](int i) {
      callers[i] = std::this_thread::get_id();
      for (++come; come < pool.count && Clock::now() < end;) std::this_thread::yield();
    });
    return static_cast<int>(std::set(callers.begin(), callers.end()).size());
  }

  const int cores_ = kd::Machine::detect().threads;
  std::atomic<std::uint64_t> runs_ = 0;
  std::atomic<bool> is_due_ = false;
  std::atomic<int> threads_ = 1;
};

}  // namespace examples::onnx
