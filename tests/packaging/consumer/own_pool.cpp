// For a kdispatch without oneTBB: a call is serial unless it is given a pool.
#include <cstddef>
#include <iostream>
#include <kdispatch/kdispatch.hpp>
#include <vector>

namespace kd = kdispatch;

struct Pool {
  int runs = 0;
  int threads() const { return 4; }
  template <class Body>
  void run(int count, const Body& body) {
    ++runs;
    for (int i = 0; i < count; ++i) body(i);
  }
};

int main() {
  int chunks = 0;
  kd::par_for(1 << 20, [&](std::size_t /*offset*/, std::size_t /*count*/) { ++chunks; });
  if (chunks != 1 || kd::RuntimeDispatcher{}.plan(kd::MatmulProblem{512, 512, 512}).threads != 1) {
    std::cerr << "a call without a pool is not serial\n";
    return 1;
  }

  Pool pool;
  std::vector<float> values(1 << 20, 1);
  const auto rows = kd::view(values, {1024, 1024});
  kd::add(rows, rows, rows);
  kd::add(kd::Dispatcher<>{}.on(pool), rows, rows, rows);
  if (pool.runs != 1 || values != std::vector<float>(1 << 20, 4)) {
    std::cerr << "wrong sum, or the pool was not used\n";
    return 1;
  }
}
