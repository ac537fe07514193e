// What a call asks of a pool, and how it shares out its tasks.
#include <gtest/gtest.h>

#include <atomic>
#include <kdispatch/kdispatch.hpp>
#include <limits>
#include <stdexcept>
#include <vector>

#include "pools/pools.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"
#include "support/configs.hpp"

namespace {

using differential::Problem;
using namespace pools;
using namespace support;

void nothing(std::size_t /*offset*/, std::size_t /*count*/) {}

TEST(Pool, IsAskedOnceACallAndGivenNoMoreBodiesThanItHasThreads) {
  for (const int size : {1, 2, 5, 300}) {
    for_every_op(4, [&](const Problem& problem, const kd::Config& config) {
      Busy busy{size};
      Watched<Busy> pool{busy};
      EXPECT_EQ(problem.run_on(kd::RuntimeDispatcher{config}.on(pool)).fault, "") << size;
      EXPECT_EQ(pool.asked, 1);
      EXPECT_GE(pool.least_count, 2);
      EXPECT_LE(pool.most_count, size);
    });
  }
}

TEST(Pool, MayChangeItsSizeBetweenCalls) {
  Busy busy;
  Watched<Busy> pool{busy};
  const auto dispatcher = kd::RuntimeDispatcher{}.on(pool);
  for (const int size : {2, 9, 4}) {
    busy.size = size;
    pool.most_count = 0;
    kd::par_for(dispatcher, 1000, 1, nothing);
    EXPECT_EQ(pool.most_count, size);
  }
}

TEST(Pool, IsCappedByMaxThreads) {
  for (const int most : {1, 3}) {
    Busy busy{16};
    Watched<Busy> pool{busy};
    for_every_op(4, [&](const Problem& problem, kd::Config config) {
      config.max_threads = most;
      EXPECT_EQ(problem.run_on(kd::RuntimeDispatcher{config}.on(pool)).fault, "");
    });
    EXPECT_EQ(pool.most_count, most == 1 ? 0 : most);
  }
}

TEST(Pool, IsNotCappedByTheMachine) {
  Busy busy{kd::Machine::detect().threads + 3};
  Watched<Busy> pool{busy};
  const auto dispatcher = kd::RuntimeDispatcher{{.kernel = eager}}.on(pool);
  EXPECT_EQ(dispatcher.plan(kd::MatmulProblem{8192, 8192, 512}).threads, busy.size);
  kd::par_for(dispatcher, 1 << 20, nothing);
  EXPECT_EQ(pool.most_count, busy.size);

  busy.size = std::numeric_limits<int>::max();
  pool.most_count = 0;
  kd::par_for(dispatcher, 1000, 1, nothing);
  EXPECT_EQ(pool.most_count, 1000) << "one body for each task";
}

TEST(Pool, IsLeftAloneByASmallCall) {
  Busy busy;
  Watched<Busy> pool{busy};
  kd::par_for(kd::RuntimeDispatcher{}.on(pool), 100, nothing);
  EXPECT_EQ(pool.runs, 0);
}

TEST(Pool, KeepsAutoOffTheBlas) {
  const Busy pool;
  const auto dispatcher = kd::RuntimeDispatcher{}.on(pool);
  EXPECT_NE(dispatcher.plan(kd::MatmulProblem{512, 512, 512}).path, kd::Path::Blas);
}

TEST(Pool, WithoutThreadsIsAnError) {
  for (const int size : {0, -3}) {
    const Busy pool{size};
    for_every_op(3, [&](const Problem& problem, const kd::Config& config) {
      problem.reset();
      const Values before = problem.outputs.front().read();
      EXPECT_TRUE(refuses([&] { problem.call_on(kd::RuntimeDispatcher{config}.on(pool)); },
                          {"threads()", printed("is ", size), "1 or more"}));
      EXPECT_TRUE(same_bits(problem.outputs.front().read(), before));
    });
    EXPECT_TRUE(
        refuses([&] { kd::par_for(kd::Dispatcher<>{}.on(pool), 0, nothing); }, {"threads"}));
  }
}

TEST(Pool, ServesADispatcherWithAFixedConfig) {
  Busy busy;
  Watched<Busy> pool{busy};
  const auto dispatcher = kd::Dispatcher<kd::Config{.kernel = eager}>{}.on(pool);
  const std::vector<float> ones(128 * 128, 1);
  std::vector<float> product(128 * 128);
  kd::matmul(dispatcher, kd::view<128, 128>(ones.data()), kd::view<128, 128>(ones.data()),
             kd::view<128, 128>(product.data()));
  EXPECT_EQ(product, std::vector<float>(128 * 128, 128));
  EXPECT_EQ(pool.asked, 1);
  EXPECT_EQ(pool.runs, 1);

  kd::par_for(kd::Dispatcher<kd::Config{.max_threads = 1}>{}.on(pool), 100, 1, nothing);
  EXPECT_EQ(pool.runs, 1);
}

TEST(Pool, IsAskedOnceByATinyProductToo) {
  Busy busy;
  Watched<Busy> pool{busy};
  const std::vector<float> ones(4, 1);
  std::vector<float> product(4);
  const auto multiply = [&] {
    kd::matmul(kd::Dispatcher<>{}.on(pool), kd::view(ones, {2, 2}), kd::view(ones, {2, 2}),
               kd::view(product, {2, 2}));
  };
  multiply();
  EXPECT_EQ(pool.asked, 1);
  busy.size = 0;
  EXPECT_TRUE(refuses(multiply, {"threads()"}));
}

TEST(Pool, BelongsOnlyToTheCopyThatOnReturns) {
  Busy busy;
  Watched<Busy> first{busy};
  Watched<Busy> second{busy};
  const kd::RuntimeDispatcher plain;
  const kd::RuntimeDispatcher on_first = plain.on(first);
  kd::par_for(plain, 100, 1, nothing);
  kd::par_for(on_first.on(second), 100, 1, nothing);
  EXPECT_EQ(first.asked, 0);
  EXPECT_EQ(second.runs, 1);
}

TEST(Pool, AMemberThatAwaitsItsPoolIsSerial) {
  const Busy pool;
  const decltype(kd::Dispatcher<>{}.on(pool)) not_yet_on_it{};
  int chunks = 0;
  kd::par_for(not_yet_on_it, 100, 1, [&](std::size_t /*offset*/, std::size_t) { ++chunks; });
  EXPECT_EQ(chunks, 1);
}

/// Counts what a body throws at it.
struct Catching {
  int caught = 0;

  int threads() const { return 4; }

  template <class Body>
  void run(int count, const Body& body) {
    for (int i = 0; i < count; ++i) {
      try {
        body(i);
      } catch (...) {
        ++caught;
      }
    }
  }
};

TEST(Pool, NeverSeesAFailedAllocation) {
  Catching pool;
  int failures = 0;
  for_every_op(4, [&](const Problem& problem, const kd::Config& config) {
    const auto dispatcher = kd::RuntimeDispatcher{config}.on(pool);
    on_new_thread([&] { failures += runs_out_of_memory([&] { problem.call_on(dispatcher); }); });
    EXPECT_EQ(pool.caught, 0);
  });
  EXPECT_GT(failures, 0);
}

// The block's own buffer is there already, so the failure comes from a step, inside the pool's run.
TEST(Pool, NeverSeesTheFailureOfAFusedStep) {
  Catching catching;
  int failures_in_a_run = 0;
  for_problems("attention_block", 8, [&](const Problem& problem, kd::Config config) {
    config.kernel.fuse_attn_threshold = 1000;
    on_new_thread([&] {
      config.max_threads = 1;
      problem.call(config);
      config.max_threads = 0;
      Watched<Catching> pool{catching};
      const auto dispatcher = kd::RuntimeDispatcher{config}.on(pool);
      if (runs_out_of_memory([&] { problem.call_on(dispatcher); })) failures_in_a_run += pool.runs;
      EXPECT_EQ(problem.run_on(dispatcher).fault, "") << "in the next call";
    });
  });
  EXPECT_EQ(catching.caught, 0);
  EXPECT_GT(failures_in_a_run, 0);
}

TEST(ParFor, StartsNoChunkAfterOneThrows) {
  Catching pool;
  int started = 0;
  const auto third_fails = [&](std::size_t /*offset*/, std::size_t /*count*/) {
    if (++started == 3) throw std::domain_error("from the body");
  };
  EXPECT_THROW(kd::par_for(kd::RuntimeDispatcher{}.on(pool), 1000, 1, third_fails),
               std::domain_error);
  EXPECT_EQ(started, 3);
  EXPECT_EQ(pool.caught, 0);
}

/// Leaves out all bodies but one. No real pool may, but it shows that they would find no work.
struct OneBody {
  int size;
  bool last;

  int threads() const { return size; }

  template <class Body>
  void run(int count, const Body& body) const {
    body(last ? count - 1 : 0);
  }
};

class OneBodyAlone : public testing::TestWithParam<std::string_view> {};

TEST_P(OneBodyAlone, FinishesTheCall) {
  for_problems(GetParam(), 40, [](const Problem& problem, const kd::Config& config) {
    for (const OneBody pool : {OneBody{2, false}, OneBody{5, true}})
      EXPECT_EQ(problem.run_on(kd::RuntimeDispatcher{config}.on(pool)).fault, "");
  });
}

INSTANTIATE_TEST_SUITE_P(EachOp, OneBodyAlone, testing::ValuesIn(dispatched_ops()),
                         [](const auto& op) { return std::string(op.param); });

/// Multiplies [batch, m, k] by [batch, k, n], all ones.
template <class B>
bool one_body_multiplies(Index batch, Index m, Index n, Index k) {
  const std::vector<float> a(batch * m * k, 1);
  const std::vector<B> b(batch * k * n, static_cast<B>(1.0F));
  std::vector<float> c(batch * m * n);
  const OneBody pool{4, false};
  kd::matmul(kd::RuntimeDispatcher{{.kernel = eager}}.on(pool), kd::view(a, {batch, m, k}),
             kd::view(b, {batch, k, n}), kd::view(c, {batch, m, n}));
  return c == std::vector<float>(c.size(), static_cast<float>(k));
}

// Random problems are seldom of these shapes, which are cut in ways of their own.
TEST(Tasks, OneBodyAloneFinishesManySmallProductsOrOneDeepRow) {
  EXPECT_TRUE(one_body_multiplies<float>(64, 4, 8, 8));
  EXPECT_TRUE(one_body_multiplies<float>(1, 1, 256, 4096));
  EXPECT_TRUE(one_body_multiplies<kd::bfloat16>(1, 1, 256, 4096));
}

template <class Pool>
bool visits_each_once(Pool& pool, int total) {
  std::vector<std::atomic<int>> visits(total);
  kd::par_for(kd::RuntimeDispatcher{}.on(pool), total, 1,
              [&](std::size_t offset, std::size_t count) {
                for (std::size_t i = offset; i < offset + count; ++i) ++visits.at(i);
              });
  return std::all_of(visits.begin(), visits.end(),
                     [](const std::atomic<int>& count) { return count == 1; });
}

// Past 128 threads some share a run of tasks, and past 256 they claim several tasks at once.
TEST(Tasks, AreEachGivenOutOnceForAnyNumberOfThreads) {
  for (const int size : {2, 3, 127, 128, 129, 257, 1000}) {
    for (const int total : {2, size - 1, size, size + 1, 16 * size - 1, 16 * size + 5}) {
      const Busy busy{size};
      EXPECT_TRUE(visits_each_once(busy, total)) << total << " tasks, " << size << " threads";
      const OneBody one{size, true};
      EXPECT_TRUE(visits_each_once(one, total)) << total << " tasks, 1 of " << size << " threads";
    }
  }
}

TEST(Tasks, AreEachGivenOutOnceToThreadsThatRace) {
  Threads pool(4);
  for (int round = 0; round < 1000; ++round) ASSERT_TRUE(visits_each_once(pool, 2 + round % 70));
}

// The first chunk to start waits for all the others. If it held one of them, this would not end.
TEST(Tasks, AStalledThreadHoldsOnlyTheOneThatItIsIn) {
  for (const int size : {2, 4}) {
    Threads pool(size);
    const int total = 16 * size;
    std::atomic<int> others = total - 1;  // MinGW's std::latch can sleep for ever
    std::atomic<bool> stalled = false;
    kd::par_for(kd::RuntimeDispatcher{}.on(pool), total, 1,
                [&](std::size_t /*offset*/, std::size_t count) {
                  ASSERT_EQ(count, 1U);
                  if (stalled.exchange(true)) return static_cast<void>(--others);
                  while (others > 0) std::this_thread::yield();
                });
  }
}

}  // namespace
