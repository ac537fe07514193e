// Every op, in each of the places that a program may call it from.
#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <functional>
#include <iostream>
#include <kdispatch/kdispatch.hpp>
#include <latch>
#include <map>
#include <string>

#include "differential/problem.hpp"
#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/float_mode.hpp"
#include "support/threads.hpp"

#ifdef __linux__
#include <dlfcn.h>
#include <sched.h>
#include <sys/syscall.h>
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
    // The BLAS's own threads heed no arena, `max_threads` or floating-point mode, and they spin
    // after a call, which would slow the tests that share the cores.
    if (config.path == kd::Path::Blas) config.path = kd::Path::Tiled;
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

TEST(Blas, ServesSeveralCallersAtOnce) {
  if (!kd::detail::has_blas) GTEST_SKIP() << "built without a BLAS";
  const kd::RuntimeDispatcher blas{{.path = kd::Path::Blas}};
  constexpr Index side = 128;  // enough for OpenBLAS to use its threads
  ASSERT_EQ(blas.plan(kd::MatmulProblem{side, side, side}).path, kd::Path::Blas);
  constexpr int callers = 4;
  std::latch start(callers);
  on_threads(callers, [&](int thread) {
    Random random(thread);
    const Tensor<float, 2> a(random, {side, side}, Storage::Dense, Fill::Integers);
    const Tensor<float, 2> c(random, {side, side});
    kd::matmul(kd::RuntimeDispatcher{{.path = kd::Path::Common}}, a.view(), a.view(), c.view());
    const Values square = c.values();
    start.arrive_and_wait();
    for (const std::string_view op : {"matmul", "conv2d", "sdpa", "attention_block"}) {
      for (int round = 0; round < 3; ++round) {
        fill(c.view(), 0);
        kd::matmul(blas, a.view(), a.view(), c.view());
        EXPECT_TRUE(holds(c, square));
        const Problem problem = draw_problem(random, op, Flavour::Plain);
        EXPECT_EQ(problem.run(blas.config()).fault, "") << op << problem.description;
      }
    }
  });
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

/// oneTBB gives a thread an index when that first forks or isolates work, even if it then does all
/// of it alone.
bool starts_onetbb(const std::function<void()>& call) {
  bool started = false;
  on_threads(1, [&](int /*thread*/) {
    call();
    started = tbb::this_task_arena::current_thread_index() != tbb::task_arena::not_initialized;
  });
  return started;
}

TEST(EveryOp, OnOneThreadLeavesOneTbbAlone) {
  const auto chunks = [](int max_threads) {
    const kd::RuntimeDispatcher on{{.max_threads = max_threads}};
    return [on] { kd::par_for(on, 2, 1, [](std::size_t /*offset*/, std::size_t /*count*/) {}); };
  };
  ASSERT_EQ(starts_onetbb(chunks(0)), kd::Machine::detect().threads > 1);
  EXPECT_FALSE(starts_onetbb(chunks(1)));

  Random random(1);
  for (const std::string_view op : op_names()) {
    for (int round = 0; round < 8; ++round) {
      const Problem problem = draw_problem(random, op, Flavour::Plain);  // this may use oneTBB
      kd::Config config = draw_config(random);
      config.kernel.par_threshold = 0;
      config.max_threads = 1;
      EXPECT_FALSE(starts_onetbb([&] { problem.call(config); }))
          << op << problem.description << '\n'
          << config;
    }
  }

  const Tensor<float, 4> filters(random, {300, 8, 3, 3});
  const auto matrix = filters.view().reshaped({72, 300});
  const kd::RuntimeDispatcher serial{{.kernel = eager, .max_threads = 1}};
  EXPECT_FALSE(starts_onetbb([&] { kd::pack_conv_weights(serial, filters.view()); }));
  EXPECT_FALSE(starts_onetbb([&] { kd::pack_weights(serial, matrix); }));
  EXPECT_FALSE(starts_onetbb([&] { kd::quantize_weights(serial, matrix); }));
}

TEST(EveryOp, AfterAFork) {
  ASSERT_TRUE(every_op_is_right(1));  // starts the workers, which the child will lack
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(120);
    _exit(every_op_is_right(2) ? 0 : 1);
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

TEST(FloatMode, IsTheLeadersOnTheHelpersOfATeam) {
  const int workers = std::min(kd::Machine::detect().threads, 2);
  const std::uint64_t usual = float_mode();
  for (const std::uint64_t mode : {usual, usual | flush_denormals, usual}) {
    set_float_mode(mode);
    std::latch all_inside(workers);
    const auto step = [&](int worker) {
      all_inside.arrive_and_wait();  // so that a helper takes part
      EXPECT_EQ(float_mode(), mode) << "worker " << worker;
    };
    kd::detail::run_as_team({workers, {kd::detail::fork_on_tbb}}, [&](kd::detail::ForkJoin team) {
      kd::detail::Workers{workers, team}.run(step);
    });
    EXPECT_EQ(float_mode(), mode);
  }
}

TEST(FloatMode, DecidesWhetherAFusedAttentionBlockSeesDenormals) {
  // Long steps, so that a helper arrives in time even on a busy machine.
  constexpr Index batch = 16;
  constexpr Index dim = 1024;
  const kd::RuntimeDispatcher on{{.reproducible = true}};  // never the BLAS
  const kd::AttentionBlockOptions options{.heads = 4};
  ASSERT_TRUE(on.plan(kd::AttentionBlockProblem{batch, 1, dim, 4, 4, dim / 4}).fused);
  std::vector<float> x(batch * dim);
  for (Index token = 0; token < batch; ++token) x[token * dim] = 0x1p-130F;
  const std::vector<float> row(3 * dim, 0x1p30F);
  const auto weights = kd::view(row.data(), {dim, 3 * dim}, {0, 1});
  const auto result = [&] {
    std::vector<float> y(batch * dim, -1);
    kd::attention_block(on, kd::view(x, {batch, 1, dim}), weights, weights.slice(1, 0, dim),
                        kd::view(y, {batch, 1, dim}), options);
    return y;
  };
  // Each token attends to itself alone, so its values are 2^-100 and its outputs 2^40 times that.
  EXPECT_TRUE(result() == std::vector<float>(batch * dim, 0x1p-60F));
  const std::uint64_t usual = float_mode();
  set_float_mode(usual | flush_denormals);
  for (int round = 0; round < 8; ++round) EXPECT_TRUE(result() == std::vector<float>(batch * dim));
  set_float_mode(usual);
}

#endif

#ifdef __linux__

/// If positive, the number of CPUs that `sched_getaffinity` reports.
std::atomic<int> pretended_cpus = 0;

/// If set, the only files that `fopen` finds on this thread: their paths and their texts.
using Files = std::map<std::string, std::string>;
thread_local Files* pretended_files = nullptr;

TEST(Machine, DetectTakesTheLesserOfTheAffinityMaskAndTheCgroupQuota) {
  const auto threads_of_eight = [](Files files) {
    pretended_cpus = 8;
    pretended_files = &files;
    const int threads = kd::Machine::detect().threads;
    pretended_files = nullptr;
    pretended_cpus = 0;
    return threads;
  };
  const auto in_group = [](const char* quota) {
    return Files{{"/proc/self/cgroup", "0::/job\n"}, {"/sys/fs/cgroup/job/cpu.max", quota}};
  };
  EXPECT_EQ(threads_of_eight({}), 8);
  EXPECT_EQ(threads_of_eight(in_group("250000 100000\n")), 3);
  EXPECT_EQ(threads_of_eight(in_group("2000000 100000\n")), 8);
}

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
// These two take the place of the C library's.

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" std::FILE* fopen(const char* path, const char* mode) {
  if (pretended_files == nullptr) {
    using Open = std::FILE* (*)(const char*, const char*);
    return reinterpret_cast<Open>(dlsym(RTLD_NEXT, "fopen"))(path, mode);
  }
  const auto file = pretended_files->find(path);
  if (file != pretended_files->end())
    return fmemopen(file->second.data(), file->second.size(), mode);
  errno = ENOENT;
  return nullptr;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int sched_getaffinity(pid_t process, std::size_t bytes, cpu_set_t* mask) noexcept {
  CPU_ZERO_S(bytes, mask);
  for (int cpu = 0; cpu < pretended_cpus; ++cpu) CPU_SET_S(cpu, bytes, mask);
  return pretended_cpus > 0 || syscall(SYS_sched_getaffinity, process, bytes, mask) >= 0 ? 0 : -1;
}
#endif
