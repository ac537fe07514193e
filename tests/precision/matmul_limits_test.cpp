// Narrow matmuls at the ends of their ranges, and with bad input.
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/quantized.hpp"

namespace matmul_limits_test {

namespace kd = kdispatch;
using namespace support;

/// Rank 3, as in the other tests, so that the library's templates are the same ones.
template <class T>
kd::View<const T, 3> filled(const T& value, Index rows, Index cols) {
  return kd::view(&value, {1, rows, cols}, {0, 0, 0});
}

/// Whether a [m, k] of `a` times a [k, 3] of `b` is `expected`, raw and packed, on every path.
template <class C, class A, class... Options>
testing::AssertionResult sums_to(A a, std::int8_t b, Index k, double expected, Options... options) {
  const auto weights = kd::pack_weights(filled(b, k, 3).select(0, 0));
  for (const kd::Config& config : path_configs()) {
    for (const Index m : {1, 7}) {
      const kd::RuntimeDispatcher on{config};
      std::vector<C> c(2 * m * 3);
      kd::matmul(on, filled(a, m, k), filled(b, k, 3), kd::view(c, {1, m, 3}), options...);
      kd::matmul(on, filled(a, m, k), weights, kd::view(&c[m * 3], {1, m, 3}), options...);
      auto result = near(Values(c.begin(), c.end()), Values(c.size(), static_cast<C>(expected)), 0);
      if (!result) return result << '\n' << config;
    }
  }
  return testing::AssertionSuccess();
}

template <class C, class A, class... Options>
testing::AssertionResult refuses_depth(A a, Index k, Options... options) {
  return refuses([&] { sums_to<C>(a, 1, k, 0, options...); }, {"matmul", printed(k), "overflow"});
}

TEST(IntegerMatmul, IsExactAtTheExtremesUpToTheLargestK) {
  constexpr Index unsigned_k = INT32_MAX / (255 * 128);
  EXPECT_TRUE(
      sums_to<std::int32_t>(std::uint8_t{255}, -128, unsigned_k, -255.0 * 128 * unsigned_k));
  EXPECT_TRUE(sums_to<std::int32_t>(std::uint8_t{255}, 127, unsigned_k, 255.0 * 127 * unsigned_k));
  EXPECT_TRUE(refuses_depth<std::int32_t>(std::uint8_t{0}, unsigned_k + 1));

  constexpr Index signed_k = INT32_MAX / (128 * 128);
  EXPECT_TRUE(sums_to<std::int32_t>(std::int8_t{-128}, -128, signed_k, 128.0 * 128 * signed_k));
  EXPECT_TRUE(sums_to<std::int32_t>(std::int8_t{127}, 127, signed_k, 127.0 * 127 * signed_k));
  EXPECT_TRUE(refuses_depth<std::int32_t>(std::int8_t{0}, signed_k + 1));
}

/// Rows of `usual` but for one `odd` element at the very end, against a B that is all `b`.
template <class A>
void expect_exact(A usual, A odd, std::int8_t b) {
  constexpr Index m = 7;
  constexpr Index k = 37;
  std::vector<A> a(m * k, usual);
  a.back() = odd;
  Values expected(m, 1.0 * usual * b * k);
  expected.back() += (odd - usual) * b;
  const kd::RuntimeDispatcher on;
  std::vector<std::int32_t> c(m);
  kd::matmul(on, kd::view(std::as_const(a), {1, m, k}), filled(b, k, 1), kd::view(c, {1, m, 1}));
  EXPECT_EQ(Values(c.begin(), c.end()), expected) << +usual << ' ' << +odd << ' ' << +b;
}

TEST(IntegerMatmul, IsExactOnBothSidesOfSevenBits) {
  for (const std::int8_t b : {std::int8_t{-128}, std::int8_t{127}}) {
    for (const std::uint8_t usual : {0, 127, 129}) {
      for (const std::uint8_t odd : {0, 127, 128, 255}) expect_exact(usual, odd, b);
    }
    for (const std::int8_t usual : {-65, -64, 63, 65}) {
      for (const std::int8_t odd : {-128, -64, 63, 127}) expect_exact(usual, odd, b);
    }
  }
}

TEST(IntegerMatmul, ZeroPointsChangeTheLargestK) {
  constexpr Index k = INT32_MAX / (255 * 255);
  const std::vector<std::int8_t> zeros(3, 127);
  const kd::IntegerMatmulOptions far{.a_zero_point = 127, .b_zero_points = kd::view(zeros, {3})};
  EXPECT_TRUE(sums_to<float>(std::int8_t{-128}, -128, k, 255.0 * 255 * k, far));
  EXPECT_TRUE(refuses_depth<float>(std::int8_t{0}, k + 1, far));

  constexpr Index centred_k = INT32_MAX / (128 * 128);
  const kd::IntegerMatmulOptions centred{.a_zero_point = 128};
  EXPECT_TRUE(
      sums_to<float>(std::uint8_t{255}, -128, centred_k, -127.0 * 128 * centred_k, centred));
  EXPECT_TRUE(refuses_depth<float>(std::uint8_t{0}, centred_k + 1, centred));
}

template <class Weights>
float twice_through_a_derived_class(const Weights& weights) {
  struct Layer : Weights {};
  const float one = 1;
  float c = 0;
  kd::matmul(filled(one, 1, 1), Layer{weights}, kd::view(&c, {1, 1, 1}), {.alpha = 2});
  return c;
}

TEST(Weights, MayBeABaseClass) {
  const float four = 4;
  const auto b = filled(four, 1, 1).select(0, 0);
  EXPECT_EQ(twice_through_a_derived_class(kd::pack_weights(b)), 8);
  EXPECT_NEAR(twice_through_a_derived_class(kd::quantize_weights(b)), 8, 8.0 / 252);
}

/// A program's own function, which argument-dependent lookup must not pass over.
int convert(kd::View<const float, 1> /*from*/, kd::View<double, 1> /*to*/) { return 1; }

TEST(Convert, LeavesItsNameFreeForOtherTypes) {
  EXPECT_EQ(convert(kd::View<float, 1>{}, kd::View<double, 1>{}), 1);
}

TEST(IntegerMatmul, RefusesBadOptions) {
  std::vector<float> c(6, 5);
  const std::vector<float> scales(2);
  const std::vector<std::int8_t> zeros(2);
  const auto call = [&](const kd::IntegerMatmulOptions& options) {
    return [&c, options] {
      kd::matmul(kd::RuntimeDispatcher{}, filled(std::uint8_t{1}, 2, 4),
                 filled(std::int8_t{1}, 4, 3), kd::view(c, {1, 2, 3}), options);
    };
  };
  EXPECT_TRUE(refuses(call({.a_zero_point = 256}), {"a_zero_point", "256"}));
  EXPECT_TRUE(refuses(call({.a_zero_point = -1}), {"a_zero_point", "-1"}));
  EXPECT_TRUE(refuses(call({.b_zero_points = kd::view(zeros, {2})}), {"b_zero_points", "extents"}));
  EXPECT_TRUE(refuses(call({.scales = kd::view(scales, {2})}), {"scales", "extents"}));
  EXPECT_TRUE(refuses(call({.bias = kd::view(scales, {2})}), {"bias", "extents"}));
  EXPECT_TRUE(refuses(call({.scales = kd::view(c, {3})}), {"overlaps scales"}));
  EXPECT_EQ(c, std::vector<float>(6, 5));
}

using Multiply = std::function<void(const kd::Config&, const kd::View<const float, 3>& a,
                                    const kd::View<float, 3>& c, float alpha)>;

/// Each kind of weights that takes float activations, made from `b`.
std::vector<Multiply> float_products(const kd::View<const float, 2>& b) {
  std::vector<Multiply> products;
  const auto add = [&](const auto& weights, auto options) {
    products.push_back([=](const auto& config, const auto& a, const auto& c, float alpha) mutable {
      options.alpha = alpha;
      kd::matmul(kd::RuntimeDispatcher{config}, a, weights, c, options);
    });
  };
  const Values values = values_of(b);
  const std::vector<kd::bfloat16> bf16(values.begin(), values.end());
  const std::vector<kd::float16> f16(values.begin(), values.end());
  add(kd::pack_weights(kd::view(bf16, b.extents())), kd::MatmulOptions<float>{});
  add(kd::pack_weights(kd::view(f16, b.extents())), kd::MatmulOptions<float>{});
  for (const kd::QuantizeOptions format : {kd::QuantizeOptions{8, 32}, {4, 16}}) {
    add(kd::quantize_weights(b, format), kd::MatmulOptions<float>{});
    add(kd::quantize_weights(b, format), kd::QuantizedMatmulOptions{.quantize_activations = true});
  }
  return products;
}

static_assert(std::same_as<kd::QuantizedMatmulOptions, kd::MatmulOptions<float>>);

TEST(NarrowWeights, ANanOrInfinitySpoilsItsOwnRowAndNoOther) {
  Random random(1);
  constexpr Index n = 19;
  constexpr Index k = 45;
  const Tensor<float, 2> b(random, {k, n});
  for (const Multiply& multiply : float_products(b.view())) {
    for (const kd::Config& config : path_configs()) {
      for (const float bad : {NAN, INFINITY, -INFINITY}) {
        const Index m = random.among({1, 3, 8, 21});
        const Tensor<float, 3> a(random, {1, m, k});
        const Tensor<float, 3> c(random, {1, m, n});
        multiply(config, a.view(), c.view(), 1);
        const Values clean = c.values();
        const Index row = random.between(0, m - 1);
        a.view()(0, row, random.among({Index{0}, Index{20}, k - 1})) = bad;
        multiply(config, a.view(), c.view(), 1);
        const Values found = c.values();
        for (Index at = 0; at < m * n; ++at) {
          ASSERT_TRUE(at / n == row ? !std::isfinite(found[at]) : found[at] == clean[at])
              << bad << " in row " << row << " gave " << found[at] << " at " << at << '\n'
              << config;
        }
      }
    }
  }
}

TEST(NarrowWeights, TakeTinyAndHugeActivations) {
  const float half = 0.5F;
  for (const Multiply& multiply : float_products(filled(half, 2, 1).select(0, 0))) {
    for (const kd::Config& config : path_configs()) {
      for (const float a : {0.0F, FLT_TRUE_MIN, 1e-40F, FLT_MIN, 1e-30F, 1e30F}) {
        float c = NAN;
        multiply(config, filled(a, 1, 2), kd::view(&c, {1, 1, 1}), 1);
        ASSERT_NEAR(c, a, a / 100 + FLT_MIN) << config;
      }
    }
  }
}

TEST(NarrowWeights, WithAlphaZeroAIsNotRead) {
  const GuardedMemory memory(1);
  const float one = 1;
  for (const Multiply& multiply : float_products(filled(one, 40, 3).select(0, 0))) {
    for (const kd::Config& config : path_configs()) {
      std::vector<float> c(6, NAN);
      multiply(config, kd::view(memory.forbidden<float>(), {1, 2, 40}), kd::view(c, {1, 2, 3}), 0);
      ASSERT_EQ(c, std::vector<float>(6)) << config;
    }
  }
}

TEST(NarrowWeights, RefuseExtentsThatDisagreeAndOverlap) {
  const float one = 1;
  for (const Multiply& multiply : float_products(filled(one, 3, 3).select(0, 0))) {
    std::vector<float> memory(8, 5);
    const auto c = kd::view(memory, {1, 2, 3});
    EXPECT_TRUE(refuses([&] { multiply({}, filled(one, 2, 4), c, 1); }, {"matmul"}));
    EXPECT_TRUE(refuses([&] { multiply({}, filled(one, 1, 3), c, 1); }, {"matmul"}));
    EXPECT_TRUE(refuses([&] { multiply({}, c, c, 1); }, {"overlaps"}));
    EXPECT_EQ(memory, std::vector<float>(8, 5));
  }
}

/// Every 16-bit pattern, denormals, infinities and NaN included, times 1.
template <class Half>
void check_every_value() {
  constexpr Index n = 1 << 16;
  std::vector<Half> b(n);
  for (Index i = 0; i < n; ++i) b[i] = Half::from_bits(static_cast<std::uint16_t>(i));
  const Values expected(b.begin(), b.end());
  const auto raw = kd::view(std::as_const(b), {1, 1, n});
  const auto weights = kd::pack_weights(raw.select(0, 0));
  const float one = 1;
  for (const kd::Path path : {kd::Path::Simd, kd::Path::Tiled, kd::Path::Common}) {
    const kd::RuntimeDispatcher on{{.path = path}};
    std::vector<float> c(n);
    const auto found = [&] { return Values(c.begin(), c.end()); };
    const auto same = [](double x, double y) { return std::isnan(y) ? std::isnan(x) : x == y; };
    kd::matmul(on, filled(one, 1, 1), raw, kd::view(c, {1, 1, n}));
    EXPECT_TRUE(all_agree(found(), expected, same)) << path;
    kd::matmul(on, filled(one, 1, 1), weights, kd::view(c, {1, 1, n}));
    EXPECT_TRUE(all_agree(found(), expected, same)) << path;
  }
}

TEST(HalfMatmul, TakesEveryWeightAtItsValue) {
  check_every_value<kd::bfloat16>();
  check_every_value<kd::float16>();
}

// The sum of a block's codes overflows, though that of its weights is far from it.
TEST(QuantizedMatmul, HugeActivationsGiveFiniteSums) {
  Random random(1);
  constexpr Index k = 200;
  constexpr Index n = 37;
  const Tensor<float, 2> w(random, {k, n});
  for_each_element(w.view(), [](float& weight) { weight *= 1e-4F; });
  for (const int bits : {8, 4}) {
    const kd::QuantizedWeights weights = kd::quantize_weights(w.view(), {.bits = bits});
    const Values stored = read_back(weights);
    for (const Index m : {1, 5, 20}) {
      const Tensor<float, 2> a(random, {m, k});
      const Tensor<float, 2> c(random, {m, n});
      for_each_element(a.view().select(0, m - 1), [](float& x) { x *= 3e38F; });
      for (const kd::Config& config : path_configs()) {
        kd::matmul(kd::RuntimeDispatcher{config}, a.view(), weights, c.view());
        for (Index at = 0; at < m * n; ++at) {
          double sum = 0;
          for (Index i = 0; i < k; ++i) sum += a.view()(at / n, i) * stored[i * n + at % n];
          ASSERT_NEAR(c.view()(at / n, at % n), sum, at / n == m - 1 ? 3e30 : 1e-8) << config;
        }
      }
    }
  }
}

}  // namespace matmul_limits_test
