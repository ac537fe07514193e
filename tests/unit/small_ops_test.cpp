// The short forms of the row ops, the ends of the steep activations, the gate of the attention
// block, and what these refuse.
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

TEST(OutputGate, MultipliesTheOutputBeforeItsProjection) {
  constexpr Index heads = 4, dim = 8, width = heads * dim, kv = 2 * 2 * dim, tokens = 11;
  Random random(4);
  const Tensor<float, 3> x(random, {2, tokens, 6}), attended(random, {2, tokens, width}),
      y(random, {2, tokens, 5});
  const Tensor<float, 2> after_v(random, {6, 2 * width + kv}), after_q(random, {6, 2 * width + kv});
  const Tensor<float, 2> identity(random, {width, width}), out(random, {width, 5});
  const Tensor<float, 1> frequencies(random, {3}), gamma(random, {dim});
  fill(identity.view(), 0);
  for (Index i = 0; i < width; ++i) identity.view()(i, i) = 1;
  const auto gate = after_v.view().slice(1, width + kv, width);
  const auto pairs = after_q.view().slice(1, 0, 2 * width).reshaped({6, heads, 2, dim});
  kd::copy(after_v.view().slice(1, 0, width).reshaped({6, heads, dim}), pairs.select(2, 0));
  kd::copy(gate.reshaped({6, heads, dim}), pairs.select(2, 1));
  kd::copy(after_v.view().slice(1, width, kv), after_q.view().slice(1, 2 * width, kv));

  kd::AttentionBlockOptions options{
      .heads = heads, .kv_heads = 2, .frequencies = frequencies.view(), .q_norm = gamma.view()};
  kd::attention_block(x.view(), after_v.input().slice(1, 0, width + kv), identity.input(),
                      attended.view(), options);
  Values gated = reference::matmul(x.view(), gate.reshaped({1, 6, width}), attended.view());
  const Values plain = attended.values();
  for (std::size_t i = 0; i < gated.size(); ++i) gated[i] = plain[i] / (1 + std::exp(-gated[i]));
  assign(attended.view(), gated);
  const Values expected =
      reference::matmul(attended.view(), out.view().reshaped({1, width, 5}), y.view());
  for (kd::Config config : path_configs()) {
    config.kernel.fuse_attn_threshold = config.max_threads == 1 ? 0 : 100;
    for (const kd::OutputGate place : {kd::OutputGate::AfterV, kd::OutputGate::AfterEachQ}) {
      options.output_gate = place;
      const auto weights = (place == kd::OutputGate::AfterV ? after_v : after_q).input();
      kd::attention_block(kd::RuntimeDispatcher{config}, x.view(), weights, out.input(), y.view(),
                          options);
      EXPECT_TRUE(holds(y, expected, 1e-5)) << config;
    }
  }

  const std::array<std::int64_t, 2> lengths{tokens, 3};
  options.sdpa.q_lengths = kd::view(lengths, {2});
  x.view()(1, 5, 0) = NAN;
  kd::attention_block(x.view(), after_q.input(), out.input(), y.view(), options);
  EXPECT_EQ(y.view()(1, 5, 0), 0) << "a padded token";
}

}  // namespace small_ops_test
