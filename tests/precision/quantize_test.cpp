// quantize_weights and import_quantized_weights, seen through gather_rows.
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/quantized.hpp"
#include "support/records.hpp"

namespace quantize_test {

namespace kd = kdispatch;
using namespace support;

/// Whether each weight is as near as the manual promises.
testing::AssertionResult within_bound(const Values& original, const kd::QuantizedWeights& weights) {
  const Index k = weights.extent(0);
  const Index n = weights.extent(1);
  const Values found = read_back(weights);
  for (Index col = 0; col < n; ++col) {
    for (Index first = 0; first < k; first += weights.block()) {
      const Index end = std::min(first + weights.block(), k);
      double peak = 0;
      for (Index row = first; row < end; ++row) {
        peak = std::max(peak, std::abs(original[row * n + col]));
      }
      const double bound = peak / (weights.bits() == 8 ? 252 : 13.999) + FLT_TRUE_MIN;
      for (Index at = first * n + col; at < end * n; at += n) {
        if (std::abs(found[at] - original[at]) <= (original[at] == 0 ? 0 : bound)) continue;
        return testing::AssertionFailure() << original[at] << " became " << found[at] << " at "
                                           << weights.bits() << " bits, with a peak of " << peak;
      }
    }
  }
  return testing::AssertionSuccess();
}

template <class T>
void check_random_matrices() {
  Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const Tensor<T, 2> b(random, {random.between(0, 150), random.between(0, 40)},
                         random.among(input_storages));
    const kd::QuantizeOptions options = random_quantize_options(random);
    const kd::QuantizedWeights weights = kd::quantize_weights(b.input(), options);
    ASSERT_EQ(weights.extent(0), b.view().extent(0));
    ASSERT_EQ(weights.extent(1), b.view().extent(1));
    ASSERT_EQ(weights.bits(), options.bits);
    ASSERT_EQ(weights.block(), options.block);
    ASSERT_TRUE(within_bound(b.values(), weights));
    const kd::RuntimeDispatcher parallel{{.kernel = eager}};
    ASSERT_TRUE(same_bits(read_back(kd::quantize_weights(parallel, b.view(), options)),
                          read_back(weights)));
  }
}

TEST(Quantize, KeepsItsBoundInAnyShapeLayoutAndType) {
  check_random_matrices<float>();
  check_random_matrices<kd::bfloat16>();
  check_random_matrices<kd::float16>();
}

TEST(Quantize, KeepsItsBoundAtEveryMagnitude) {
  Random random(2);
  for (int exponent = -150; exponent <= 128; ++exponent) {
    const Tensor<float, 2> b(random, {32, 16});
    for_each_element(b.view(), [&](float& weight) {
      weight = random.one_in(9) ? 0 : std::ldexp(weight * 0.999F, exponent);
    });
    for (const int bits : {8, 4}) {
      ASSERT_TRUE(within_bound(b.values(), kd::quantize_weights(b.view(), {bits, 16})));
    }
  }
}

TEST(Quantize, StaysFiniteAtTheLargestFloats) {
  std::vector<float> b;
  for (int step = 0; step < 400; ++step) {
    const float peak = FLT_MAX * (1 - static_cast<float>(step / 4) / 1024);  // NOLINT(*-division)
    b.insert(b.end(), {step % 2 == 0 ? peak : -peak, step % 4 < 2 ? -peak : 0, peak / 3, 1e-40F});
  }
  const auto matrix = kd::view(b, {400, 4}).transposed();
  for (const int bits : {8, 4}) {
    EXPECT_TRUE(within_bound(values_of(matrix), kd::quantize_weights(matrix, {bits})));
  }
}

TEST(Quantize, FourBitsUseAllSixteenCodes) {
  for (const float step : {0.25F, -0.25F}) {
    std::vector<float> b;
    for (int code = -8; code < 8; ++code) b.push_back(step * static_cast<float>(code));
    const auto column = kd::view(b, {16, 1});
    EXPECT_TRUE(near(read_back(kd::quantize_weights(column, {4, 16})), values_of(column), 0));
  }
}

TEST(Quantize, FourBitsBeatTheScaleThatPutsThePeakAtMinusEight) {
  Random random(3);
  std::vector<float> b(32 * 500);
  for (float& weight : b)
    weight = static_cast<float>(random.real() + random.real() + random.real());
  const Values found = read_back(kd::quantize_weights(kd::view(b, {32 * 500, 1}), {4, 32}));
  double ours = 0;
  double plain = 0;
  for (auto block = b.begin(); block != b.end(); block += 32) {
    const auto smaller = [](float x, float y) { return std::abs(x) < std::abs(y); };
    const double scale = *std::max_element(block, block + 32, smaller) / -8.0;
    for (auto weight = block; weight != block + 32; ++weight) {
      plain += std::pow(std::min(std::round(*weight / scale), 7.0) * scale - *weight, 2);
      ours += std::pow(found[weight - b.begin()] - *weight, 2);
    }
  }
  EXPECT_LT(ours, 0.95 * plain);
}

// Pairs of bytes saturate at 32,767, and the largest code of a weight is 255.
TEST(Quantize, CoarseActivationsShareAScaleAndNeverSaturate) {
  constexpr Index k = 256;
  const std::vector<std::int8_t> codes(k, 127);
  const float one = 1;
  const auto weights =
      kd::import_quantized_weights(kd::view(codes, {k, 1}), kd::view(&one, {1, 1}), {8, k, true});
  for (const kd::Config& config : path_configs()) {
    const auto product = [&](const std::vector<float>& a) {
      float c = 0;
      kd::matmul(kd::RuntimeDispatcher{config}, kd::view(a, {1, k}), weights, kd::view(&c, {1, 1}),
                 {.quantize_activations = true});
      return c / 127;
    };
    for (const float value : {-1.0F, 1.0F})
      EXPECT_NEAR(product(std::vector(k, value)), k * value, k / 126.0) << config;
    std::vector<float> a(k, 1);
    a[0] = 1000;
    EXPECT_NEAR(product(a), 1000, 1.1) << "the ones round to 0 " << config;
  }
}

// version3/coarse.bin stands for weights that users have saved, so never write it anew.
TEST(Quantize, SavedWeightsOfVersion3StayCoarse) {
  std::vector<float> b(150 * 19);
  for (Index i = 0; i < std::ssize(b); ++i)
    b[i] = static_cast<float>(i / 19 % 128 == 0 ? 127 : i * 37 % 255 - 127);
  const Bytes saved = records_in(KDISPATCH_VERSION3_DIR "/coarse.bin").at(0);
  EXPECT_TRUE(kd::save_weights(kd::quantize_weights(kd::view(b, {150, 19}), {8, 128, true})) ==
              saved);
  EXPECT_TRUE(kd::save_weights(kd::load_weights<kd::Weights>(saved)) == saved);
  EXPECT_TRUE(near(read_back(kd::load_weights<kd::QuantizedWeights>(saved)),
                   Values(b.begin(), b.end()), 0));
}

TEST(Quantize, RefusesBadInput) {
  std::vector<float> b(70 * 20, 1);
  const auto matrix = kd::view(b, {70, 20});
  for (const int bits : {0, -8, 2, 16}) {
    EXPECT_TRUE(refuses([&] { kd::quantize_weights(matrix, {.bits = bits}); },
                        {"quantize_weights", printed("bits is ", bits), "8 or 4"}));
  }
  for (const int block : {0, -32, 8, 48}) {
    EXPECT_TRUE(refuses([&] { kd::quantize_weights(matrix, {.block = block}); },
                        {printed("block is ", block), "multiple of 32"}));
  }
  for (const kd::QuantizeOptions options : {kd::QuantizeOptions{4, 32, true}, {8, 288, true}}) {
    EXPECT_TRUE(refuses([&] { kd::quantize_weights(matrix, options); },
                        {"coarse_activations needs 8 bits", "at most 256"}));
  }
  const kd::RuntimeDispatcher parallel{{.kernel = eager}};
  matrix(69, 19) = NAN;
  EXPECT_TRUE(refuses([&] { kd::quantize_weights(parallel, matrix); }, {"b(69, 19) is NaN"}));
  matrix(69, 19) = -INFINITY;
  EXPECT_TRUE(refuses([&] { kd::quantize_weights(matrix, {4}); }, {"b(69, 19) is infinite"}));
  EXPECT_TRUE(refuses([] { kd::QuantizedWeights().extent(2); }, {"axis 2"}));
  const auto vast = kd::view(b, {Index{1} << 61, 2}, {0, 0});
  EXPECT_THROW(kd::quantize_weights(vast), std::bad_alloc);
}

template <class Code>
void check_imports() {
  Random random(4);
  for (int trial = 0; trial < 200; ++trial) {
    const Index k = random.between(0, 150);
    const Index n = random.between(0, 40);
    const Imported<Code> imported(random, k, n, random_quantize_options(random),
                                  static_cast<Scales>(trial % 3), trial % 2 == 0);
    ASSERT_TRUE(same_bits(read_back(imported.weights), imported.values)) << trial;
  }
}

TEST(Import, LosesNothing) {
  check_imports<std::int8_t>();
  check_imports<std::uint8_t>();
}

TEST(Import, TakesSixteenBitScales) {
  const std::vector<std::uint8_t> codes{0, 15};
  const std::vector<kd::float16> f16{kd::float16(0x1p-24F), kd::float16(2047.0F)};
  const std::vector<kd::bfloat16> bf16{kd::bfloat16(0x1p-130F), kd::bfloat16(0x1p100F)};
  const auto imported = [&](const auto& scales) {
    return read_back(
        kd::import_quantized_weights(kd::view(codes, {1, 2}), kd::view(scales, {1, 2}), {4}));
  };
  EXPECT_TRUE(same_bits(imported(f16), {-0x1p-21, 7 * 2047}));
  EXPECT_TRUE(same_bits(imported(bf16), {-0x1p-127, 0x7p100}));
}

TEST(Import, RefusesBadInput) {
  std::vector<std::int8_t> code_memory(40 * 3);
  std::vector<std::int8_t> zero_memory(2 * 3);
  std::vector<float> scale_memory(2 * 3);
  const auto codes = kd::view(code_memory, {40, 3});
  const auto zeros = kd::view(zero_memory, {2, 3});
  const auto scales = kd::view(scale_memory, {2, 3});
  const auto call = [&] { kd::import_quantized_weights(codes, scales, zeros, {4}); };
  EXPECT_TRUE(refuses([&] { kd::import_quantized_weights(codes, scales, {5}); }, {"bits is 5"}));
  EXPECT_TRUE(refuses(
      [&] {
        kd::import_quantized_weights(codes, scales, {8, 16});
      },
      {"import_quantized_weights", "scales has extents", "expected"}));
  EXPECT_TRUE(refuses([&] { kd::import_quantized_weights(codes, scales, zeros.transposed()); },
                      {"zero_points has extents"}));
  codes(39, 2) = 8;
  EXPECT_TRUE(refuses(call, {"codes(39, 2) is 8", "-8 to 7"}));
  codes(39, 2) = 7;
  zeros(1, 0) = -9;
  EXPECT_TRUE(refuses(call, {"zero_points(1, 0) is -9", "-8 to 7"}));
  zeros(1, 0) = -8;
  scales(1, 2) = INFINITY;
  EXPECT_TRUE(refuses(call, {"scales(1, 2) is infinite"}));
  scales(1, 2) = NAN;
  EXPECT_TRUE(refuses(call, {"scales(1, 2) is NaN"}));

  const std::vector<std::uint8_t> wide{16};
  const std::vector<float> one{1};
  EXPECT_TRUE(refuses(
      [&] {
        kd::import_quantized_weights(kd::view(wide, {1, 1}), kd::view(one, {1, 1}), {4});
      },
      {"codes(0, 0) is 16", "0 to 15"}));
}

}  // namespace quantize_test
