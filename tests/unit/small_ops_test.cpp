// The short forms of the row ops, the ends of the activations that may overflow, and what these
// refuse.
#include <gtest/gtest.h>

#include <cfloat>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/reference.hpp"

namespace small_ops_test {

namespace kd = kdispatch;
using namespace support;

TEST(Norms, GammaAndBetaMayBeAbsentNumbersOrOneForEachHead) {
  Random random(1);
  const Tensor<float, 3> x(random, {40, 2, 12}), y(random, {40, 2, 12});
  const Tensor<float, 2> gammas(random, {2, 12});
  const Values plain = reference::layer_norm(x.values(), Values(12, 1), Values(12, 0), 0.5);
  kd::layer_norm(x.view(), y.view(), {.epsilon = 0.5});
  EXPECT_TRUE(holds(y, plain, 1e-6));

  Values expected = plain;
  for (double& value : expected) value = 2 * value + 3;
  kd::layer_norm(x.view(), 2, 3, y.view(), {.epsilon = 0.5});
  EXPECT_TRUE(holds(y, expected, 1e-6));

  const Values each = gammas.values();
  for (std::size_t i = 0; i < plain.size(); ++i) expected[i] = plain[i] * each[i % 24];
  kd::layer_norm(x.view(), gammas.view(), y.view(), {.epsilon = 0.5});
  EXPECT_TRUE(holds(y, expected, 1e-6));
}

TEST(Norms, EachColumnMayHaveItsOwnGammaAndBeta) {
  constexpr Index images = 2, channels = 87, length = 30;
  Random random(3);
  const Tensor<float, 3> memory(random, {images, length, channels});
  const Tensor<float, 3> gammas(random, {images, channels, 1}), betas(random, {1, channels, 1});
  const auto x = memory.view().transposed();
  x(1, 70, 3) = 1e30F;  // Its neighbours then take the scalar form too.
  Values expected = reference::layer_norm(values_of(x), Values(length, 1), Values(length, 0), 0.5);
  const Values gamma = gammas.values(), beta = betas.values();
  for (std::size_t i = 0; i < expected.size(); ++i)
    expected[i] = expected[i] * gamma[i / length] + beta[i / length % channels];
  kd::layer_norm(x, gammas.view(), betas.view(), x, {.epsilon = 0.5});
  EXPECT_TRUE(near(values_of(x), expected, 1e-5));
}

TEST(Activations, ExpReachesBothEndsOfTheRange) {
  const std::vector<float> x{-INFINITY, -110, -100, -87, 0, 88.7F, 88.8F, 1e30F};
  std::vector<float> y(x.size());
  kd::activate(kd::view(x, {8}), kd::view(y, {8}), kd::Activation::Exp);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double exact = std::exp(double{x[i]});
    EXPECT_TRUE(exact > FLT_MAX ? y[i] == INFINITY
                                : std::abs(y[i] - exact) <= 4e-6 * exact + 0x1p-148)
        << x[i];
  }
}

TEST(Activations, AProductMayEndInASteepOne) {
  Random random(2);
  const Tensor<float, 3> a(random, {1, 50, 9}), b(random, {1, 9, 37}), c(random, {1, 50, 37});
  for (const kd::Activation activation : steep_activations) {
    const Values expected =
        reference::activate(reference::matmul(a.view(), b.view(), c.view()), activation);
    for (const kd::Config& config : path_configs()) {
      fill(c.view(), NAN);
      kd::matmul(kd::RuntimeDispatcher{config}, a.view(), b.view(), c.view(),
                 {.activation = activation});
      EXPECT_TRUE(holds(c, expected, 1e-5)) << config;
    }
  }
}

TEST(Reductions, ALongSumKeepsItsAccuracyAlongEitherAxis) {
  const std::vector<float> x(1 << 22, 0.1F);
  std::vector<float> y(8);
  kd::reduce_mean(kd::view(x, {8, 1 << 19}), kd::view(y, {8}));
  EXPECT_NEAR(y[7], 0.1, 1e-6);
  y.assign(8, NAN);
  kd::reduce_mean(kd::view(x, {1 << 19, 8}), kd::view(y, {8}), {.axis = 0});
  EXPECT_NEAR(y[7], 0.1, 1e-5);
}

TEST(SmallOps, BadInputIsRefused) {
  Random random(3);
  const Tensor<float, 2> x(random, {3, 4});
  const Tensor<float, 1> y(random, {3});
  const Tensor<float, 4> c(random, {2, 3, 3, 3}), a(random, {2, 2, 3, 3});
  const Values old_y = y.values();
  const Values old_c = c.values();
  EXPECT_TRUE(refuses([&] { kd::reduce_sum(x.view(), y.view(), {2}); }, {"axis is 2", "-2 to 1"}));
  EXPECT_TRUE(refuses([&] { kd::reduce_sum(x.view(), y.view(), {0}); }, {"[3]", "[4]"}));
  EXPECT_TRUE(refuses([&] { kd::reduce_max(x.view().slice(1, 0, 0), y.view()); }, {"empty"}));
  EXPECT_TRUE(refuses([&] { kd::reduce_mean(x.view(), x.view().select(1, 0)); }, {"overlaps"}));
  EXPECT_TRUE(refuses([&] { kd::matmul(a.view(), a.view(), c.view()); }, {"a has", "broadcast"}));
  const auto narrow = a.view().slice(3, 0, 2);
  EXPECT_TRUE(refuses([&] { kd::matmul(narrow, a.view(), c.view().slice(1, 0, 2)); },
                      {"[2, 2, 3, 2]", "3 rows"}));
  const int row = 3;
  EXPECT_TRUE(refuses(
      [&] {
        kd::gather_rows(x.view().slice(1, 0, 3), kd::view(&row, {1}), y.view().reshaped({1, 3}));
      },
      {"is 3", "3 rows"}));
  const kd::UngatedMlp mlp{kd::pack_weights(x.view().transposed()), kd::pack_weights(x.view())};
  EXPECT_TRUE(
      refuses([&] { kd::ungated_mlp(x.view(), mlp, x.view(), {.clamped = kd::ClampedSwiglu{}}); },
              {"ungated_mlp", "no gate"}));
  EXPECT_TRUE(holds(y, old_y));
  EXPECT_TRUE(holds(c, old_c));
}

}  // namespace small_ops_test
