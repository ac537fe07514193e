// Inputs at the ends of the range, whose right answers are ordinary. The differential tests draw
// most kinds; these are the ones that their error bounds would let pass.
#include <gtest/gtest.h>

#include <cfenv>
#include <kdispatch/kdispatch.hpp>
#include <limits>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/reference.hpp"

namespace extremes_test {

namespace kd = kdispatch;
using namespace support;

/// On this thread.
template <class Call>
bool raises_flags(const Call& call) {
  std::feclearexcept(FE_ALL_EXCEPT);
  call();
  return std::fetestexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO) != 0;
}

template <class T>
class Extremes : public testing::Test {};
TYPED_TEST_SUITE(Extremes, RealTypes);

TYPED_TEST(Extremes, ActivationsRaiseNoFlagAtAnySize) {
  using Limits = std::numeric_limits<TypeParam>;
  std::vector<TypeParam> x{Limits::max(), Limits::infinity()};
  for (int sixteenths = 0; sixteenths < 16 * 800; ++sixteenths) x.push_back(sixteenths / 16.0F);
  for (int power = Limits::min_exponent - 20; power < Limits::max_exponent; ++power)
    x.push_back(std::ldexp(TypeParam{1}, power));
  for (std::size_t i = x.size(); i-- > 0;) x.push_back(-x[i]);
  std::vector<TypeParam> y(x.size());
  for (const kd::Path path : {kd::Path::Simd, kd::Path::Common}) {
    const kd::RuntimeDispatcher on{{.path = path, .max_threads = 1}};
    for (const kd::Activation activation : activations) {
      EXPECT_FALSE(raises_flags([&] {
        kd::activate(on, kd::view(x, {x.size()}), kd::view(y, {y.size()}), activation);
      })) << path
          << ' ' << activation;
    }
  }
}

TYPED_TEST(Extremes, LayerNormOfEqualHugeValuesIsItsBeta) {
  const std::vector<TypeParam> ones(5, 1);
  for (const Index rows : {1, 40}) {
    const std::vector<TypeParam> x(rows * 5, std::numeric_limits<TypeParam>::lowest());
    std::vector<TypeParam> y(x.size());
    for (const kd::Config& config : path_configs()) {
      kd::layer_norm(kd::RuntimeDispatcher{config}, kd::view(x, {rows, 5}), kd::view(ones, {5}),
                     kd::view(ones, {5}), kd::view(y, {rows, 5}));
      EXPECT_EQ(y, std::vector<TypeParam>(y.size(), 1)) << config;
    }
  }
}

TEST(Extremes, TheMeanOfPixelsWithNoDataIsTheirMark) {
  const std::vector<float> x(20 * 60 * 60, std::numeric_limits<float>::lowest());
  for (const Index window : {2, 3, 5, 60}) {
    const Index side = 60 / window;
    std::vector<float> y(20 * side * side);
    kd::average_pool2d(kd::view(x, {1, 20, 60, 60}), kd::view(y, {1, 20, side, side}),
                       {.window = window});
    EXPECT_TRUE(near({y.begin(), y.end()}, Values(y.size(), x[0]), 1e-5)) << window;
  }
}

struct Operands {
  Operands(Random& random, Index queries, Index keys, Index dim)
      : q(random, {1, 2, queries, dim}),
        k(random, {1, 1, keys, dim}),
        v(random, {1, 1, keys, dim}),
        out(random, {1, 2, queries, dim}) {}

  void attend(const kd::Config& config, const kd::SdpaOptions& options) {
    kd::sdpa(kd::RuntimeDispatcher{config}, q.input(), k.input(), v.input(), out.view(), options);
  }

  void expect_right(const kd::SdpaOptions& options) {
    const Values expected = reference::sdpa(q.input(), k.input(), v.input(), options);
    for (const kd::Config& config : path_configs()) {
      attend(config, options);
      EXPECT_TRUE(holds(out, expected, 1e-5)) << config;
    }
  }

  Tensor<float, 4> q, k, v, out;
};

TEST(ExtremeAttention, ScoresMayOverflowEitherWay) {
  Random random(1);
  for (const Index queries : {1, 70}) {
    for (const float sign : {1.0F, -1.0F}) {
      Operands call(random, queries, 90, 300);
      for_each_element(call.q.view(), [&](float& x) { x = 1e25F * std::abs(x); });
      for_each_element(call.k.view(), [&](float& x) { x = 1e25F * std::abs(x) * sign; });
      call.expect_right({.causal = kd::Causal::BottomRight});
    }
  }
}

// One key's terms are huge, first of one sign and then of the other, so a sum in floats sticks at
// the infinity of the wrong sign. Under a softcap either infinity looks like a proper score.
TEST(ExtremeAttention, APartialSumOfAScoreMayOverflowEitherWay) {
  Random random(5);
  for (const Index queries : {1, 3, 70}) {
    for (const float sign : {1.0F, -1.0F}) {
      constexpr Index keys = 150;
      constexpr Index dim = 192;
      Operands call(random, queries, keys, dim);
      fill(call.q.view(), 2e19);
      for_each_element(call.k.view(), [](float& x) { x *= 1e-19F; });
      for (Index i = 0; i < dim; ++i)
        call.k.view()(0, 0, 100, i) = (i < 80 ? -3e19F : 3e19F) * sign;
      const Tensor<float, 4> bias(random, {1, 1, queries, keys});
      call.expect_right({});
      call.expect_right({.causal = kd::Causal::BottomRight});
      call.expect_right({.bias = bias.input()});
      call.expect_right({.softcap = 5});
    }
  }
}

TEST(ExtremeAttention, AHiddenInfinityLeavesReproducibleBits) {
  Random random(2);
  for (const Index queries : {3, 200}) {
    Operands call(random, queries, 700, 16);
    call.v.view()(0, 0, 698, 5) = std::numeric_limits<float>::infinity();
    const kd::SdpaOptions options{.causal = kd::Causal::BottomRight};
    call.expect_right(options);
    call.attend(reproducible_configs().front(), options);
    const Values first = call.out.values();
    for (const kd::Config& config : reproducible_configs()) {
      call.attend(config, options);
      EXPECT_TRUE(same_bits(call.out.values(), first)) << config;
    }
  }
}

TEST(ExtremeAttention, SpecialValuesInNarrowHeadsReachJustTheirWindow) {
  using Limits = std::numeric_limits<float>;
  Random random(4);
  const auto spoil = [&](float& x) {
    if (random.one_in(12))
      x = random.among({Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), 0.0F});
  };
  for (int round = 0; round < 100; ++round) {
    Operands call(random, random.among({1, 3, 17, 70}), random.between(1, 70), 1);
    for (auto* operand : {&call.q, &call.k, &call.v}) for_each_element(operand->view(), spoil);
    call.expect_right(
        {.causal = random.among({kd::Causal::TopLeft, kd::Causal::BottomRight}), .window = 3});
  }
}

TEST(ExtremeAttention, HiddenRowsFarSinksAndTightCapsRaiseNoFlag) {
  Random random(3);
  const std::vector<float> sinks{500, -500};
  for (const Index queries : {2, 37}) {
    Operands call(random, queries, 21, 8);
    Tensor<float, 4> bias(random, {1, 1, queries, 21});
    fill(bias.view().select(2, 0), -std::numeric_limits<float>::infinity());
    fill(bias.view().select(2, 1), std::numeric_limits<float>::lowest());
    Tensor<float, 3> sums(random, {1, 2, queries});
    for (const kd::Path path : {kd::Path::Auto, kd::Path::Common}) {
      EXPECT_FALSE(raises_flags([&] {
        call.attend({.path = path, .max_threads = 1}, {.bias = bias.input(),
                                                       .softcap = 1e-9F,
                                                       .sinks = kd::view(sinks, {2}),
                                                       .log_sum_exp = sums.view()});
      })) << path;
    }
  }
}

}  // namespace extremes_test
