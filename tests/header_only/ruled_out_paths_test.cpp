// A fixed dispatcher compiles only the paths that its calls can take, and must leave out none.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>
#include <vector>

namespace {

namespace kd = kdispatch;

TEST(RuledOutPaths, AFilterOfCodesFollowsThePolicyIfTheBlasIsForced) {
  const kd::Dispatcher<kd::Config{.dispatch = {.policy = kd::KernelDispatchPolicy::ForceCommon},
                                  .path = kd::Path::Blas,
                                  .precision = kd::Precision::Fast}>
      on;
  const std::vector<float> ones(kd::Index{64} * 64 * 9, 1);
  std::vector<float> y(64);
  kd::conv2d(on, kd::view(ones.data(), {1, 64, 3, 3}),
             kd::pack_conv_weights(on, kd::view(ones, {64, 64, 3, 3})), kd::view(y, {1, 64, 1, 1}));
  for (const float sum : y) EXPECT_NEAR(sum, 64 * 9, 1);
}

}  // namespace
