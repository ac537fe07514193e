// Calls on oneTBB in a program whose main thread OpenMP has bound to one CPU.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>

#if defined(_OPENMP) && defined(__linux__) && KDISPATCH_WITH_TBB
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "support/environment.hpp"

namespace {

namespace kd = kdispatch;

cpu_set_t own_cpus() {
  cpu_set_t mask{};
  sched_getaffinity(0, sizeof(mask), &mask);
  return mask;
}

/// How many CPUs the threads of a call may use together, up to 2. It is 0 if the call changed the
/// caller's own.
int cpus_of_a_call() {
#pragma omp parallel
  (void)omp_get_thread_num();  // LLVM's runtime binds at the first region
  const cpu_set_t before = own_cpus();
  std::array<cpu_set_t, 2> masks{};
  std::atomic<int> started = 0;
  kd::par_for(2, 1, [&](std::size_t offset, std::size_t count) {
    masks.at(offset) = own_cpus();
    started += static_cast<int>(count);
    // Without a second thread, the first chunk gives up waiting.
    for (int turn = 0; turn < 10'000 && started < 2; ++turn)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  const cpu_set_t after = own_cpus();
  CPU_OR(masks.data(), masks.data(), &masks[1]);
  return CPU_EQUAL(&before, &after) ? std::min(CPU_COUNT(masks.data()), 2) : 0;
}

// A death test starts the program anew, so OpenMP reads the variables that are set here.
TEST(OpenMpBindingDeathTest, LeavesCallsAllTheCpus) {
  if (kd::Machine::detect().threads < 2) GTEST_SKIP() << "there is only one CPU";
  for (const auto& [name, value] :
       {std::pair{"OMP_PROC_BIND", "true"}, {"OMP_PLACES", "threads"}}) {
    const support::ScopedVariable binding(name, value);
    EXPECT_EXIT(_exit(cpus_of_a_call()), testing::ExitedWithCode(2), "") << name;
  }
}

TEST(OpenMpBindingDeathTest, StaysWithinTheMaskThatTheProgramWasGiven) {
  const support::ScopedVariable binding("OMP_PROC_BIND", "true");
  const cpu_set_t all = own_cpus();
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_EXIT(_exit(kd::Machine::detect().threads == 1 ? cpus_of_a_call() : 0),
              testing::ExitedWithCode(1), "");
  sched_setaffinity(0, sizeof(all), &all);
}

}  // namespace
#endif
