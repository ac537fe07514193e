// Pools for the tests, and the calls to run on them.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <kdispatch/kdispatch.hpp>
#include <mutex>
#include <thread>
#include <vector>

#include "differential/problem.hpp"
#include "support/threads.hpp"

namespace pools {

namespace kd = kdispatch;

using support::Threads;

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
