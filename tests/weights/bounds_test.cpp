// The error bounds that the random problems are judged by.
#include <map>

#include "weights/problems.hpp"

namespace bounds_test {

using namespace differential;

TEST(Bounds, EachActivationPassesOnAnErrorByItsOwnSlope) {
  using enum kd::Activation;
  const std::map<kd::Activation, double> steepest{
      {None, 1}, {Relu, 1},  {Gelu, 1.129},    {GeluTanh, 1.129}, {Silu, 1.1},  {Sigmoid, 0.25},
      {Tanh, 1}, {Relu6, 1}, {HardSwish, 1.5}, {LeakyRelu, 2},    {Softplus, 1}};
  for (const kd::Activation activation : activations) {
    double slope = 0;
    for (int step = -8000; step <= 8000; ++step)
      slope = std::max(slope, error_through(activation, -2, step / 1000.0, 1e-4) / 1e-4);
    EXPECT_NEAR(slope, steepest.at(activation), 1e-3) << activation;
  }
}

TEST(Bounds, AnErrorMayReachIntoAnActivationsTrough) {
  for (const kd::Activation activation : activations) {
    double most = 0;
    for (int step = -4900; step <= 100; ++step) {
      most = std::max(most, std::abs(reference::activate(step / 1000.0, activation) -
                                     reference::activate(-2.4, activation)));
    }
    EXPECT_NEAR(error_through(activation, 0.01, -2.4, 2.5), most, 1e-6) << activation;
  }
}

TEST(Bounds, AZeroThatPassesCountsUnlessItIsTheTrueValue) {
  Problem problem;
  problem.outputs.push_back({{}, {}, {0, 1e-9, not_a_number, 1, -2, 3, 4}, Values(7, 2.5)});
  problem.outputs.push_back({{}, {}, Values(100, 1), Values(100, 0.5)});
  EXPECT_EQ(problem.share_passing_zero(), 0.5);
}

TEST(Bounds, AZeroSeldomPassesForAnMlpThatRounds) {
  Random random(1);
  for (const GgufType type : {GgufType::Q8_0, GgufType::Q4_K, GgufType::BF16}) {
    Draw draw(random, Flavour::Plain);
    const MlpCase spec{.rows = 20, .gate = maker_of(type), .activations = Activations::Rounded};
    const Problem problem = mlp_problem(draw, spec);
    EXPECT_LT(problem.share_passing_zero(), 0.1) << problem.description;
    EXPECT_TRUE(is_right(problem));
  }
}

}  // namespace bounds_test
