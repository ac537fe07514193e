// The files in version1/ stand for weights that users have saved. They must open for ever, so never
// write them anew. They hold one record after another, of values that `pattern` gives.
#include <gtest/gtest.h>

#include <algorithm>
#include <kdispatch/kdispatch.hpp>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/quantized.hpp"
#include "support/records.hpp"

namespace version1_test {

namespace kd = kdispatch;
using namespace support;

std::vector<Bytes> records_of(const std::string& name) {
  return records_in(KDISPATCH_VERSION1_DIR "/" + name + ".bin");
}

/// Integers from -7 to 7, times `unit`.
template <class T>
std::vector<T> pattern(Index rows, Index cols, Index first_row = 0, float unit = 1) {
  std::vector<T> values;
  for (Index row = first_row; row < first_row + rows; ++row) {
    for (Index col = 0; col < cols; ++col) {
      const auto integer = static_cast<float>((row * 7 + col * 3 + row * col) % 15 - 7);
      values.push_back(static_cast<T>(unit * integer));
    }
  }
  return values;
}

/// Opens the record, and returns this instruction set's bytes for the same weights.
template <class T, class Out = T>
Bytes check_matrix(const Bytes& record, Index k, Index n) {
  const std::vector<T> values = pattern<T>(k, n);
  const auto b = kd::view(values, {k, n});
  const auto loaded = kd::load_weights<kd::PackedWeights<T>>(record);
  EXPECT_TRUE(near(read_back<Out>(loaded), values_of(b), 0));
  const auto as_weights = [&] { return read_back(kd::load_weights<kd::Weights>(record)); };
  if constexpr (std::same_as<Out, float>) {
    EXPECT_TRUE(near(as_weights(), values_of(b), 0));
  } else {
    EXPECT_TRUE(refuses(as_weights, {"the bytes hold PackedWeights", "expected Weights"}));
  }
  Bytes saved = kd::save_weights(kd::pack_weights(b));
  EXPECT_TRUE(kd::save_weights(loaded) == saved);
  return saved;
}

void check_filter(const Bytes& record, const Extents<4>& extents, Index groups) {
  const auto values = pattern<float>(extents[0], extents[1] * extents[2] * extents[3]);
  const auto raw = kd::view(values, extents);
  const auto loaded = kd::load_weights<kd::PackedConvWeights>(record);
  ASSERT_EQ(loaded.extents(), extents);
  EXPECT_TRUE(refuses([&] { kd::load_weights<kd::Weights>(record); }, {"PackedConvWeights"}));

  Random random(1);
  const kd::ConvOptions options{.groups = groups};
  const Tensor<float, 4> x(random, {1, extents[1] * groups, 26, 26});
  const Tensor<float, 4> y(random, kd::conv2d_output_extents(x.view().extents(), extents, options));
  kd::conv2d(kd::RuntimeDispatcher{{.path = kd::Path::Common}}, x.view(), raw, y.view(), options);
  const Values expected = y.values();
  kd::conv2d(kd::RuntimeDispatcher{{.path = kd::Path::Tiled}}, x.view(), loaded, y.view(), options);
  EXPECT_TRUE(holds(y, expected, 1e-3));

  // The planner need not pick Winograd for so few channels, so compare the floats themselves.
  const auto floats = [](const Bytes& bytes) {
    std::vector<float> payload((bytes.size() - 128) / sizeof(float));
    std::memcpy(payload.data(), &bytes[128], bytes.size() - 128);
    return Values(payload.begin(), payload.end());
  };
  EXPECT_TRUE(near(floats(kd::save_weights(loaded)),
                   floats(kd::save_weights(kd::pack_conv_weights(raw, options))), 1e-6));
}

TEST(Version1, PanelsOfEveryWidthOpen) {
  int written_alike = 0;
  for (const int width : {2, 8, 16, 64}) {
    SCOPED_TRACE(width);
    const std::vector<Bytes> records = records_of(printed("width", width));
    ASSERT_EQ(records.size(), 5U);
    written_alike += check_matrix<float>(records[0], 4, 67) == records[0] ? 1 : 0;
    written_alike += check_matrix<double>(records[1], 3, 35) == records[1] ? 1 : 0;
    check_filter(records[2], {5, 1, 2, 2}, 5);   // channelwise
    check_filter(records[3], {12, 2, 1, 3}, 4);  // channelwise from a width of 16 on
    check_filter(records[4], {9, 8, 3, 3}, 1);   // with a Winograd form
  }
  EXPECT_EQ(written_alike, 2);
}

void check_quantized(const Bytes& record, Index k, kd::QuantizeOptions options, float unit,
                     bool has_zero_points) {
  constexpr Index n = 18;
  const Index blocks = (k + options.block - 1) / options.block;
  const auto codes = pattern<std::int8_t>(k, n);
  const auto zeros = pattern<std::int8_t>(blocks, n, 1, has_zero_points ? 1 : 0);
  const auto scales = pattern<float>(blocks, n, 2, unit);
  Values expected;
  for (Index at = 0; at < k * n; ++at) {
    const Index block_at = at / n / options.block * n + at % n;
    expected.push_back(scales[block_at] * static_cast<float>(codes[at] - zeros[block_at]));
  }
  const auto loaded = kd::load_weights<kd::QuantizedWeights>(record);
  EXPECT_EQ(loaded.bits(), options.bits);
  EXPECT_EQ(loaded.block(), options.block);
  EXPECT_TRUE(near(read_back(loaded), expected, 0));
  EXPECT_TRUE(near(read_back(kd::load_weights<kd::Weights>(record)), expected, 0));
  EXPECT_TRUE(record == kd::save_weights(kd::import_quantized_weights(
                            kd::view(codes, {k, n}), kd::view(scales, {blocks, n}),
                            kd::view(zeros, {blocks, n}), options)));
}

TEST(Version1, NarrowWeightsOpenAndAreWrittenAlike) {
  const std::vector<Bytes> records = records_of("narrow");
  ASSERT_EQ(records.size(), 7U);
  EXPECT_TRUE((check_matrix<kd::bfloat16, float>(records[0], 7, 18)) == records[0]);
  EXPECT_TRUE((check_matrix<kd::float16, float>(records[1], 7, 18)) == records[1]);
  EXPECT_TRUE(check_matrix<std::int8_t>(records[2], 9, 18) == records[2]);
  check_quantized(records[3], 37, {8, 16}, 1 + 0x1p-8F, false);  // float16 scales
  check_quantized(records[4], 70, {4, 64}, 0.5F, true);          // bfloat16
  check_quantized(records[5], 33, {8, 32}, 1 + 0x1p-12F, true);  // float
  check_quantized(records[6], 20, {4, 16}, 0.25F, false);
}

}  // namespace version1_test
