// Pools for the tests, and the calls to run on them.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <kdispatch/dispatcher.hpp>
#include <mutex>
#include <thread>
#include <vector>

#include "differential/problem.hpp"

namespace pools {

namespace kd = kdispatch;

/// Body i runs on thread i, and none on the caller's. After its start it allocates nothing.
class Threads {
 public:
  explicit Threads(int count = 3) {
    threads_.reserve(count);
    for (int i = 0; i < count; ++i) threads_.emplace_back([this, i] { serve(i); });
  }
  ~Threads() {
    post(stop, {});
    for (std::thread& thread : threads_) thread.join();
  }

  int threads() const { return static_cast<int>(threads_.size()); }

  template <class Body>
  void run(int count, const Body& body) {
    post(count, std::cref(body));
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return finished_ == count; });
  }

 private:
  static constexpr int stop = -1;

  void post(int count, std::function<void(int)> body) {
    const std::lock_guard lock(mutex_);
    body_ = std::move(body);
    count_ = count;
    finished_ = 0;
    ++round_;
    changed_.notify_all();
  }

  void serve(int index) {
    std::unique_lock lock(mutex_);
    for (int seen = 0;;) {
      changed_.wait(lock, [&] { return round_ != seen; });
      seen = round_;
      if (count_ == stop) return;
      if (index >= count_) continue;
      lock.unlock();
      body_(index);
      lock.lock();
      if (++finished_ == count_) changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void(int)> body_;
  int count_ = 0;
  int finished_ = 0;
  int round_ = 0;
  std::vector<std::thread> threads_;
};

/// A pool whose other threads are all busy: the bodies run one after another, the last first.
struct Busy {
  int size = 7;

  int threads() const { return size; }

  template <class Body>
  void run(int count, const Body& body) const {
    while (count-- > 0) body(count);
  }
};

/// Notes what is asked of another pool.
template <class Pool>
struct Watched {
  Pool& pool;
  int asked = 0;
  int runs = 0;
  int least_count = 1 << 30;
  int most_count = 0;

  int threads() {
    ++asked;
    return pool.threads();
  }

  template <class Body>
  void run(int count, const Body& body) {
    ++runs;
    least_count = std::min(least_count, count);
    most_count = std::max(most_count, count);
    pool.run(count, body);
  }
};

/// Those that take a dispatcher.
inline std::vector<std::string_view> dispatched_ops() {
  std::vector<std::string_view> ops = differential::op_names();
  std::erase(ops, "gather_rows");
  return ops;
}

using Check = std::function<void(const differential::Problem&, const kd::Config&)>;

/// Checks random problems of `op`, each with a config that spreads it over all of a pool.
inline void for_problems(std::string_view op, int count, const Check& check) {
  support::Random random(1);
  for (int round = 0; round < count && !testing::Test::HasFailure(); ++round) {
    const auto problem = differential::draw_problem(random, op, differential::Flavour::Plain);
    kd::Config config = differential::draw_config(random);
    config.kernel.par_threshold = 0;
    config.max_threads = 0;
    if (config.path == kd::Path::Blas) config.path = kd::Path::Auto;
    SCOPED_TRACE(differential::text(problem.name, problem.description, '\n', config));
    check(problem, config);
  }
}

inline void for_every_op(int count, const Check& check) {
  for (const std::string_view op : dispatched_ops()) for_problems(op, count, check);
}

}  // namespace pools
