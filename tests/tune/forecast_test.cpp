#include <kdispatch/tune/forecast.hpp>

#include "draw.hpp"

namespace forecast_test {

using namespace support;
using kd::detail::size_of;

TEST(Forecast, SmallerProblemsCanBeRunAndEndSmall) {
  Random random(1);
  std::vector<kd::TunableProblem> problems{
      kd::MatmulProblem{8192, 8192, 8192}, kd::SdpaProblem{1, 32, 8, 1, 200000, 128, 128},
      kd::ConvProblem{8, 256, 256, 256, 3, {1, 2}, 1}, kd::ConvProblem{1, 3, 3, 8, 3, 1, 3000}};
  for (const kd::ElementType type : {kd::ElementType::Q4_K, kd::ElementType::Q8_0})
    problems.emplace_back(kd::MatmulProblem{512, 1000, 11 * 256, 2, type, {}, kd::Layout::Packed});
  problems.emplace_back(kd::MatmulProblem{255, 255, 256, 255, kd::ElementType::Q6_K});
  for (int round = 0; round < 200; ++round) problems.push_back(draw_problem(random));
  for (const kd::TunableProblem& problem : problems) {
    kd::detail::ProblemSize last = size_of(problem);
    for (const kd::TunableProblem& smaller : kd::detail::smaller_problems(problem)) {
      ASSERT_NO_THROW(kd::detail::check_tunable(smaller)) << smaller;
      EXPECT_LT(size_of(smaller).multiply_adds, last.multiply_adds) << smaller;
      last = size_of(smaller);
    }
    EXPECT_LE(last.multiply_adds, 0x1p24) << problem;
    EXPECT_LE(last.bytes, 0x1p22) << problem;
  }
}

}  // namespace forecast_test
