// Fails each allocation of a call in turn.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <kdispatch/conv.hpp>
#include <new>
#include <thread>
#include <vector>

#include "differential/problem.hpp"
#include "support/checks.hpp"
#include "support/configs.hpp"

namespace {
/// 1 fails this thread's next allocation, and 0 none.
thread_local int allocations_until_failure = 0;
}  // namespace

// Out of line, or GCC pairs an inlined `free` with `new` and warns.
[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment) {
  if (allocations_until_failure > 0 && --allocations_until_failure == 0) throw std::bad_alloc();
  void* memory = nullptr;
  const std::size_t boundary = std::max(static_cast<std::size_t>(alignment), sizeof(void*));
  if (posix_memalign(&memory, boundary, std::max<std::size_t>(bytes, 1)) != 0) {
    throw std::bad_alloc();
  }
  return memory;
}

// All of the library's buffers are aligned, so the plain forms are left alone.
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t alignment) noexcept {
  operator delete(memory, alignment);
}

namespace {

using namespace differential;
using namespace support;

/// Returns whether the call made that many allocations.
bool check_failure_of(int allocation, const Problem& problem, const kdispatch::Config& config) {
  SCOPED_TRACE(
      text("allocation ", allocation, " of ", problem.name, problem.description, '\n', config));
  problem.reset();
  const Output& output = problem.outputs.front();  // a KV cache may change past its lengths
  const Values before = output.read();
  allocations_until_failure = allocation;
  try {
    problem.call(config);
  } catch (const std::bad_alloc&) {
    EXPECT_TRUE(same_bits(output.read(), before));
    EXPECT_EQ(problem.run(config).fault, "") << "in the next call";
    return true;
  }
  EXPECT_GT(allocations_until_failure, 0) << "the failure was swallowed";
  allocations_until_failure = 0;
  return false;
}

class FailedAllocation : public testing::TestWithParam<std::string_view> {};

TEST_P(FailedAllocation, ThrowsAndWritesNothing) {
  Random random(1);
  int failures = 0;
  for (int round = 0; round < 25; ++round) {
    const Problem problem = draw_problem(random, GetParam(), Flavour::Plain);
    for (const kdispatch::Config& config : path_configs()) {
      bool failed = true;
      for (int allocation = 1; failed; ++allocation) {
        // Scratch belongs to a thread, so a new thread starts without any.
        std::thread([&] { failed = check_failure_of(allocation, problem, config); }).join();
        ASSERT_FALSE(HasFailure());
        failures += failed ? 1 : 0;
      }
    }
  }
  EXPECT_GT(failures, 0) << "no problem needed scratch";
}

INSTANTIATE_TEST_SUITE_P(EachOp, FailedAllocation, testing::ValuesIn(op_names()),
                         [](const auto& op) { return std::string(op.param); });

TEST(FailedAllocation, ComesBeforeTheFirstChunkOfRawConvWeights) {
  const std::vector<float> x(std::size_t{512} * 8 * 56, 1);
  const std::vector<float> weights(std::size_t{176} * 512 * 9, 1);
  const std::vector<float> untouched(std::size_t{176} * 8 * 56, -1);
  bool failed = true;
  for (int allocation = 1; failed; ++allocation) {
    std::vector<float> y = untouched;
    std::thread([&] {
      allocations_until_failure = allocation;
      try {
        kdispatch::conv2d(
            kdispatch::RuntimeDispatcher{{.path = kdispatch::Path::Tiled, .max_threads = 1}},
            kdispatch::view(x, {1, 512, 8, 56}), kdispatch::view(weights, {176, 512, 3, 3}),
            kdispatch::view(y, {1, 176, 8, 56}), {.padding = 1});
        failed = false;
      } catch (const std::bad_alloc&) {
      }
    }).join();
    EXPECT_EQ(y == untouched, failed) << allocation;
  }
}

}  // namespace
