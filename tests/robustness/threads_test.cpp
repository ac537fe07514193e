// Every op, in each of the places that a program may call it from.
#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <iostream>
#include <kdispatch/kdispatch.hpp>
#include <latch>

#include "differential/problem.hpp"
#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/threads.hpp"

#ifdef __linux__
#include <sched.h>
#include <sys/syscall.h>
#endif
#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace {

namespace kd = kdispatch;
using namespace differential;
using namespace support;

/// One problem of each op, spread over all threads unless `max_threads` is 1.
testing::AssertionResult every_op_is_right(int seed, int max_threads = 0) {
  Random random(seed);
  for (const std::string_view op : op_names()) {
    const Problem problem = draw_problem(random, op, Flavour::Plain);
    kd::Config config = draw_config(random);
    config.kernel.par_threshold = 0;
    config.max_threads = max_threads;
    if (config.path == kd::Path::Blas) config.path = kd::Path::Tiled;  // it has threads of its own
    const std::string fault = problem.run(config).fault;
    if (fault.empty()) continue;
    return testing::AssertionFailure() << problem.name << ": " << fault << '\n'
                                       << problem.description << '\n'
                                       << config;
  }
  return testing::AssertionSuccess();
}

TEST(EveryOp, FromSixteenThreadsAtOnce) {
  on_threads(16, [](int thread) { EXPECT_TRUE(every_op_is_right(thread)); });
}

TEST(EveryOp, InsideTheTasksOfASmallArena) {
  tbb::task_arena(2).execute(
      [] { tbb::parallel_for(0, 16, [](int task) { EXPECT_TRUE(every_op_is_right(task)); }); });
}

TEST(EveryOp, FinishesWhenItsTaskIsCancelledMidCall) {
  Random random(1);
  for (const std::string_view op : op_names()) {
    for (int round = 0; round < 4; ++round) {
      const Problem problem = draw_problem(random, op, Flavour::Plain);
      tbb::task_group group;
      std::latch started(2);
      std::atomic<bool> cancelled = false;
      std::jthread canceller([&] {
        started.arrive_and_wait();
        group.cancel();
        cancelled = true;
      });
      const auto status = group.run_and_wait([&] {
        started.arrive_and_wait();
        for (bool last = false; !last;) {
          last = cancelled;
          EXPECT_EQ(problem.run({.kernel = eager}).fault, "") << op << problem.description;
        }
      });
      EXPECT_EQ(status, tbb::canceled);
    }
  }
}

TEST(EveryOp, OnOneThreadAfterAFork) {
  ASSERT_TRUE(every_op_is_right(1));  // starts the workers, which the child will lack
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(120);
    _exit(every_op_is_right(2, 1) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(PackedWeights, AreSharedBySixteenCallers) {
  Random random(1);
  const Tensor<float, 4> x(random, {1, 24, 16, 16}, Storage::Dense, Fill::Integers);
  const Tensor<float, 4> filters(random, {24, 24, 3, 3}, Storage::Dense, Fill::Integers);
  const Tensor<float, 2> matrix(random, {256, 90}, Storage::Dense, Fill::Integers);
  const kd::RuntimeDispatcher on{{.kernel = eager}};
  const auto rows = x.view().reshaped({24, 256});
  const auto results = [&](const auto& conv_weights, const auto& matmul_weights) {
    std::vector<float> image(24 * 14 * 14);
    std::vector<float> product(24 * 90);
    kd::conv2d(on, x.view(), conv_weights, kd::view(image, {1, 24, 14, 14}));
    kd::matmul(on, rows, matmul_weights, kd::view(product, {24, 90}));
    return std::pair(image, product);
  };
  const auto packed_filters = kd::pack_conv_weights(on, filters.view());
  const auto packed_matrix = kd::pack_weights(on, matrix.view());
  const auto alone = results(packed_filters, packed_matrix);
  std::latch start(16);
  on_threads(16, [&](int /*thread*/) {
    start.arrive_and_wait();
    for (int round = 0; round < 5; ++round) {
      EXPECT_TRUE(results(packed_filters, packed_matrix) == alone);
    }
  });
}

#if defined(__SSE__) || defined(__aarch64__)

#ifdef __SSE__
constexpr std::uint64_t flush_denormals = 0x8040;
std::uint64_t float_mode() { return _mm_getcsr() & ~0x3FU; }  // less the exception flags
void set_float_mode(std::uint64_t mode) { _mm_setcsr(mode); }
#else
constexpr std::uint64_t flush_denormals = 1 << 24;
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

TEST(FloatMode, IsTheCallersOnEveryWorkerAndIsNeverChanged) {
  const std::uint64_t usual = float_mode();
  // A worker must also drop the mode of an earlier call.
  for (const std::uint64_t mode : {usual, usual | flush_denormals, usual}) {
    set_float_mode(mode);
    std::latch all_inside(std::min(kd::Machine::detect().threads, 2));
    std::atomic<int> in_another_mode = 0;
    kd::par_for(2, 1, [&](std::size_t /*offset*/, std::size_t /*count*/) {
      all_inside.arrive_and_wait();  // so that a worker takes part
      if (float_mode() != mode) ++in_another_mode;
    });
    EXPECT_EQ(in_another_mode, 0);
    EXPECT_TRUE(every_op_is_right(3));
    EXPECT_EQ(float_mode(), mode);
  }
}

#endif

#ifdef __linux__

/// If positive, the number of CPUs that `sched_getaffinity` reports.
std::atomic<int> pretended_cpus = 0;

// These run in a new process, since kdispatch looks at the machine once.
TEST(MachineDeathTest, DetectCountsOnlyTheCpusOfTheAffinityMask) {
  const auto pin_and_count = [] {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    _exit(sched_setaffinity(0, sizeof(mask), &mask) == 0 ? kd::Machine::detect().threads : 0);
  };
  EXPECT_EXIT(pin_and_count(), testing::ExitedWithCode(1), "");
}

TEST(MachineDeathTest, EveryOpIsRightOnMoreThreadsThanCores) {
  const auto run_on = [](int threads) {
    pretended_cpus = threads;
    (void)kd::RuntimeDispatcher{}.plan(kd::MatmulProblem{1, 1, 1});
    pretended_cpus = 0;
    const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
    tbb::task_arena(threads).execute([] {
      for (int seed = 0; seed < 40; ++seed) {
        const testing::AssertionResult right = every_op_is_right(seed);
        if (right) continue;
        std::cerr << right.message();
        _exit(1);
      }
    });
    _exit(0);
  };
  for (const int threads : {5, 24}) EXPECT_EXIT(run_on(threads), testing::ExitedWithCode(0), "");
}

#endif

}  // namespace

#ifdef __linux__
// Takes the place of the C library's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int sched_getaffinity(pid_t process, std::size_t bytes, cpu_set_t* mask) noexcept {
  CPU_ZERO_S(bytes, mask);
  for (int cpu = 0; cpu < pretended_cpus; ++cpu) CPU_SET_S(cpu, bytes, mask);
  return pretended_cpus > 0 || syscall(SYS_sched_getaffinity, process, bytes, mask) >= 0 ? 0 : -1;
}
#endif
