// par_for, and calls from the caller's own threads and tasks.
#include <gtest/gtest.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <kdispatch/detail/runtime/placement.hpp>
#include <kdispatch/kdispatch.hpp>
#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include "support/matmul_case.hpp"
#include "support/threads.hpp"

namespace threads_test {

namespace kd = kdispatch;
using namespace support;

/// A body for par_for that remembers its calls.
class Chunks {
 public:
  void operator()(std::size_t offset, std::size_t count) {
    const std::lock_guard lock(mutex_);
    chunks_.emplace(offset, count);
    stayed_on_caller_ &= std::this_thread::get_id() == caller_;
  }

  testing::AssertionResult cover(std::size_t total, std::size_t grain) const {
    std::size_t next = 0;
    for (const auto& [offset, count] : chunks_) {
      if (offset != next || count == 0 || count < std::min(grain, total)) {
        return testing::AssertionFailure() << count << " from " << offset << ", after " << next;
      }
      next += count;
    }
    return testing::AssertionResult(next == total) << "they end at " << next;
  }

  std::size_t count() const { return chunks_.size(); }
  bool stayed_on_caller() const { return stayed_on_caller_; }

 private:
  std::mutex mutex_;
  std::multimap<std::size_t, std::size_t> chunks_;
  std::thread::id caller_ = std::this_thread::get_id();
  bool stayed_on_caller_ = true;
};

bool has_threads() { return kd::Machine::detect().threads > 1; }

TEST(ParFor, ChunksCoverTheRangeOnceAndKeepToTheGrain) {
  for (const Index total : {0L, 1L, 2L, 31L, 64L, 65L, 1000L, 100'003L, 5'000'000'000L}) {
    for (const Index grain : {1, 7, 32, 4096}) {
      Chunks by_config;
      kd::par_for(kd::RuntimeDispatcher{{.kernel = {.par_grain = grain, .par_threshold = 0}}},
                  total, by_config);
      EXPECT_TRUE(by_config.cover(total, grain)) << total << ' ' << grain;
      Chunks by_argument;
      kd::par_for(total, grain, by_argument);
      EXPECT_TRUE(by_argument.cover(total, grain)) << total << ' ' << grain;
    }
  }
}

TEST(ParFor, BelowTheThresholdIsOneCallOnTheCaller) {
  const kd::RuntimeDispatcher dispatcher{{.kernel = {.par_grain = 10, .par_threshold = 500}}};
  Chunks below;
  kd::par_for(dispatcher, 499, below);
  EXPECT_EQ(below.count(), 1U);
  EXPECT_TRUE(below.stayed_on_caller());
  Chunks at;
  kd::par_for(dispatcher, 500, at);
  EXPECT_EQ(at.count() > 1, has_threads());
}

TEST(ParFor, AGrainArgumentOverridesBothKnobs) {
  Chunks chunks;
  kd::par_for(kd::RuntimeDispatcher{{.kernel = {.par_grain = 1000, .par_threshold = 1000}}}, 4, 1,
              chunks);
  EXPECT_EQ(chunks.count(), has_threads() ? 4U : 1U);
}

TEST(ParFor, OneThreadStaysOnTheCaller) {
  Chunks chunks;
  kd::par_for(kd::Dispatcher<kd::Config{.max_threads = 1}>{}, 1'000'000, 1, chunks);
  EXPECT_TRUE(chunks.cover(1'000'000, 1));
  EXPECT_TRUE(chunks.stayed_on_caller());
}

TEST(ParFor, AnExceptionReachesTheCaller) {
  const auto fail_at_the_end = [](std::size_t offset, std::size_t count) {
    if (offset + count == 1000) throw std::domain_error("the last chunk");
  };
  EXPECT_THROW(kd::par_for(1000, 1, fail_at_the_end), std::domain_error);
  Chunks afterwards;
  kd::par_for(1000, 1, afterwards);
  EXPECT_TRUE(afterwards.cover(1000, 1));
}

TEST(ParFor, Nests) {
  std::vector<int> visits(2500);
  kd::par_for(50, 1, [&](std::size_t first_row, std::size_t rows) {
    for (std::size_t row = first_row; row < first_row + rows; ++row) {
      kd::par_for(50, 1, [&](std::size_t first, std::size_t count) {
        for (std::size_t col = first; col < first + count; ++col) ++visits[row * 50 + col];
      });
    }
  });
  EXPECT_EQ(visits, std::vector<int>(2500, 1));
}

TEST(ParFor, RefusesABadTotalOrGrain) {
  Chunks chunks;
  EXPECT_TRUE(refuses([&] { kd::par_for(-1, chunks); }, {"par_for", "total", "-1"}));
  EXPECT_TRUE(refuses([&] { kd::par_for(5, 0, chunks); }, {"par_for", "grain", "0"}));
  EXPECT_EQ(chunks.count(), 0U);
}

TEST(ParFor, WorkersTakeTheCallersRoundingMode) {
  kd::par_for(64, 1, Chunks{});  // the workers start in the default mode
  std::atomic<int> in_another_mode{0};
  std::fesetround(FE_DOWNWARD);
  for (int round = 0; round < 50; ++round) {
    kd::par_for(64, 1, [&](std::size_t /*offset*/, std::size_t /*count*/) {
      if (std::fegetround() != FE_DOWNWARD) ++in_another_mode;
    });
  }
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(in_another_mode, 0);
}

/// Calls whose layouts need scratch, which concurrent callers must not share.
testing::AssertionResult calls_give_right_results(int seed) {
  Random random(seed);
  const Configs configs{{.kernel = eager},
                        {.kernel = eager, .path = kd::Path::Simd},
                        {.kernel = eager, .load = load_combinations[3], .path = kd::Path::Tiled}};
  const MatmulCase spec{.m = random.between(20, 70),
                        .n = 90,
                        .k = 80,
                        .a = Storage::Strided,
                        .b = Storage::Transposed,
                        .c = Storage::Transposed};
  const auto product = multiplies_right<float>(random, spec, configs);
  if (!product) return product;

  const Tensor<float, 4> x(random, {1, 3, random.between(20, 50), 16}, Storage::Strided);
  const Tensor<float, 4> out(random, x.view().extents());
  kd::sdpa(kd::RuntimeDispatcher{configs[0]}, x.view(), x.view(), x.view(), out.view());
  return holds(out, reference::sdpa(x.view(), x.view(), x.view()), 1e-5);
}

#if defined(__linux__)
TEST(Placement, AWorkerLeavesItsCallersCpuAndKeepsItsAffinity) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
  if (CPU_COUNT(&allowed) < 2) GTEST_SKIP() << "there is no other CPU";
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    const int cpu = sched_getcpu();
    CPU_SET(cpu, &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    const kd::detail::Placement caller;
    // The system may move a thread at any time, so there are several attempts.
    bool left = false;
    for (int attempt = 0; attempt < 100 && !left; ++attempt) {
      std::thread([&] {
        caller.keep_apart();
        EXPECT_EQ(sched_getcpu(), cpu) << "a pinned thread must stay";
        ASSERT_EQ(sched_setaffinity(0, sizeof(allowed), &allowed), 0);
        caller.keep_apart();
        left = sched_getcpu() != cpu;
        cpu_set_t after;
        ASSERT_EQ(sched_getaffinity(0, sizeof(after), &after), 0);
        EXPECT_TRUE(CPU_EQUAL(&after, &allowed));
      }).join();
    }
    EXPECT_TRUE(left);
  }).join();
}
#endif

TEST(Callers, ManyThreadsAtOnce) {
  on_threads(6, [](int thread) {
    for (int round = 0; round < 6; ++round)
      EXPECT_TRUE(calls_give_right_results(6 * thread + round));
  });
}

TEST(Callers, ManyThreadsSharePackedWeights) {
  Random random(1);
  const MatmulOperands<float> operands(random, {.m = 30, .n = 70, .k = 50});
  const Values expected = operands.expected();
  const auto weights = kd::pack_weights(operands.b.input().select(0, 0));
  const Configs configs = path_configs();
  on_threads(static_cast<int>(configs.size()), [&](int thread) {
    std::vector<float> memory(expected.size());
    const auto c = kd::view(memory, {1, 30, 70});
    kd::matmul(kd::RuntimeDispatcher{configs[thread]}, operands.a.input(), weights, c);
    EXPECT_TRUE(near(values_of(c), expected, 0)) << configs[thread];
  });
}

TEST(Callers, InsideTheirOwnTasks) {
  tbb::parallel_for(0, 40, [](int task) { EXPECT_TRUE(calls_give_right_results(task)); });
}

TEST(Callers, InsideAnArenaOfOneThread) {
  tbb::task_arena(1).execute([] {
    EXPECT_TRUE(calls_give_right_results(1));
    Chunks chunks;
    kd::par_for(1000, 1, chunks);
    EXPECT_TRUE(chunks.stayed_on_caller());
  });
}

TEST(Callers, ACancelledTaskStillGetsItsWholeOutput) {
  tbb::task_group group;
  const auto status = group.run_and_wait([&] {
    group.cancel();
    EXPECT_TRUE(calls_give_right_results(2));
  });
  EXPECT_EQ(status, tbb::canceled);
}

}  // namespace threads_test
