// The team behind fused ops, with plain threads as its helpers.
#include <gtest/gtest.h>

#include <atomic>
#include <kdispatch/detail/runtime/team.hpp>
#include <numeric>
#include <thread>
#include <vector>

#include "support/random.hpp"
#include "support/threads.hpp"

namespace team_test {

using kdispatch::detail::Team;
using kdispatch::detail::WorkerBody;
using namespace support;

/// Calls `lead(team)` on one thread while `helpers` others help.
template <class Lead>
void with_team(int helpers, const Lead& lead) {
  Team team;
  on_threads(1 + helpers, [&](int thread) {
    if (thread > 0) return team.help();
    lead(team);
    team.dismiss();
  });
}

// The slots are plain ints, so ThreadSanitizer also checks that steps are ordered.
TEST(Team, EachStepCallsEachWorkerOnceAndSeesTheStepBefore) {
  for (const int helpers : {0, 1, 3}) {
    with_team(helpers, [](Team& team) {
      Random random(1);
      std::vector<int> before{1};
      for (int step = 0; step < 2000; ++step) {
        std::vector<int> slots(random.between(1, 6));
        const auto body = [&](int worker) { slots.at(worker) += before.back() + worker; };
        team.run(static_cast<int>(slots.size()), WorkerBody(body));
        std::vector<int> expected(slots.size());
        std::iota(expected.begin(), expected.end(), before.back());
        ASSERT_EQ(slots, expected) << "step " << step;
        before = slots;
      }
    });
  }
}

TEST(Team, HelpersTakePartInEveryStep) {
  constexpr int workers = 3;
  with_team(workers - 1, [](Team& team) {
    for (int step = 0; step < 20; ++step) {
      std::atomic<int> arrived{0};
      std::vector<std::thread::id> threads(workers);
      const auto meet = [&](int worker) {
        ++arrived;
        while (arrived < workers) std::this_thread::yield();
        threads.at(worker) = std::this_thread::get_id();
      };
      team.run(workers, WorkerBody(meet));
      EXPECT_EQ(threads[0], std::this_thread::get_id());
      for (int worker = 0; worker < workers; ++worker) {
        EXPECT_NE(threads[worker], std::thread::id{}) << "the step ended before a worker did";
        EXPECT_NE(threads[worker], threads[(worker + 1) % workers]);
      }
    }
  });
}

TEST(Team, AHelperThatComesTooLateLeavesWithoutWork) {
  Team team;
  int calls = 0;
  const auto count = [&](int /*worker*/) { ++calls; };
  team.run(4, WorkerBody(count));
  team.dismiss();
  on_threads(2, [&](int /*thread*/) { team.help(); });
  EXPECT_EQ(calls, 4);
}

}  // namespace team_test
