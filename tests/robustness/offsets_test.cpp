#include <gtest/gtest.h>

#include "differential/problem.hpp"
#include "support/configs.hpp"

namespace {

using namespace differential;

TEST(EveryOp, ReachesOffsetsPastThirtyTwoBits) {
  support::Random random(1);
  for (const std::string_view op : op_names()) {
    for (int round = 0; round < 30; ++round) {
      const Problem problem = draw_problem(random, op, Flavour::Far);
      for (const kdispatch::Config& config : support::path_configs()) {
        ASSERT_EQ(problem.run(config).fault, "") << op << problem.description << '\n' << config;
      }
    }
  }
}

}  // namespace
