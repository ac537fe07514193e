// Calls in the child of a `fork`, which has none of its parent's threads.
#include <gtest/gtest.h>
#include <oneapi/tbb/parallel_for.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <kdispatch/kdispatch.hpp>
#include <latch>
#include <thread>
#include <vector>

namespace {

namespace kd = kdispatch;

constexpr kd::Index side = 256;

/// The threads of a default call, which must give the right result, or else 0.
int threads_of_a_call() {
  const std::vector<float> ones(side * side, 1);
  std::vector<float> sums(side * side);
  const kd::RuntimeDispatcher on{{.path = kd::Path::Tiled}};
  kd::matmul(on, kd::view(ones, {side, side}), kd::view(ones, {side, side}),
             kd::view(sums, {side, side}));
  if (sums != std::vector<float>(side * side, side)) return 0;
  return std::min(on.plan(kd::MatmulProblem{side, side, side}).threads, 2);
}

int status_in_a_child(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(body());
  }
  int status = -1;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 99;
}

void use_onetbb() {
  tbb::parallel_for(0, 64, [](int /*task*/) { std::this_thread::yield(); });
}

// Each case runs in a new process, which has not used oneTBB yet.
class ForkDeathTest : public testing::Test {
 protected:
  void SetUp() override {
    if (kd::Machine::detect().threads < 2) GTEST_SKIP() << "every call is serial here";
  }

  static void expect_threads_after(const std::function<void()>& parent, int threads) {
    EXPECT_EXIT((parent(), _exit(status_in_a_child(threads_of_a_call))),
                testing::ExitedWithCode(threads), "");
  }
};

TEST_F(ForkDeathTest, AChildIsSerialAfterACallOfOurs) {
  expect_threads_after([] { std::thread(threads_of_a_call).join(); }, 1);
}

TEST_F(ForkDeathTest, AChildIsSerialAfterTheProgramsOwnUseOfOneTbb) {
  expect_threads_after(use_onetbb, 1);
}

#ifdef __linux__
TEST_F(ForkDeathTest, AChildIsSerialAfterAnotherThreadsUseOfOneTbb) {
  const auto parent = [] {
    status_in_a_child([] { return 0; });  // this ends OpenBLAS's threads
    // oneTBB's workers end with the last thread that has used it, so that one stays.
    static std::latch used(1);
    std::thread([] {
      use_onetbb();
      used.count_down();
      pause();
    }).detach();
    used.wait();
  };
  expect_threads_after(parent, 1);
}
#endif

TEST_F(ForkDeathTest, AChildKeepsItsThreadsIfOneTbbNeverRan) {
  expect_threads_after([] {}, 2);
}

TEST_F(ForkDeathTest, AGrandchildIsSerialAndTheParentIsNot) {
  ASSERT_EQ(threads_of_a_call(), 2);
  EXPECT_EQ(status_in_a_child([] { return status_in_a_child(threads_of_a_call); }), 1);
  EXPECT_EQ(threads_of_a_call(), 2);
}

}  // namespace
