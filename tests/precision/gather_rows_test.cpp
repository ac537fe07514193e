#include <gtest/gtest.h>

#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "support/allocations.hpp"
#include "support/checks.hpp"
#include "support/quantized.hpp"

namespace gather_rows_test {

namespace kd = kdispatch;
using namespace support;

/// `b` holds the [k, n] matrix.
template <class Out, class Integer, class Weights>
testing::AssertionResult gathers_right(Random& random, const Weights& weights, const Values& b) {
  const Index k = weights.extent(0);
  const Index n = weights.extent(1);
  const Index count = n == 0 ? 0 : random.between(0, 9);
  const Tensor<Integer, 1> indices(random, {count}, random.among(input_storages), Fill::Poison);
  fill_between(random, indices.view(), 0, n - 1);
  const Tensor<Out, 2> out(random, {count, k}, random.among(output_storages), Fill::Poison);
  const auto call = [&] { kd::gather_rows(weights, indices.input(), out.view()); };
  if (allocations_of(call).count > 0) return testing::AssertionFailure() << "it allocated";
  Values expected;
  for (Index i = 0; i < count; ++i) {
    const auto col = static_cast<Index>(indices.view()(i));
    for (Index row = 0; row < k; ++row) expected.push_back(b[row * n + col]);
  }
  return holds(out, expected);
}

template <class T, class Out, class Integer>
void check_packed() {
  Random random(1);
  for (int trial = 0; trial < 50; ++trial) {
    const Tensor<T, 2> table(random, {random.between(0, 130), random.between(0, 40)});
    if constexpr (std::is_integral_v<T>) fill_between(random, table.view(), -128, 127);
    const auto b = table.input().transposed();
    ASSERT_TRUE((gathers_right<Out, Integer>(random, kd::pack_weights(b), values_of(b))));
  }
}

TEST(GatherRows, ReadsPackedWeightsBack) {
  check_packed<float, float, int>();
  check_packed<double, double, std::size_t>();
  check_packed<kd::bfloat16, float, std::uint8_t>();
  check_packed<kd::float16, float, std::int16_t>();
  check_packed<std::int8_t, std::int8_t, Index>();
}

TEST(GatherRows, ReadsQuantizedWeightsBack) {
  Random random(2);
  for (int trial = 0; trial < 100; ++trial) {
    const Index k = random.between(0, 130);
    const Index n = random.between(0, 40);
    const Imported<std::uint8_t> b(random, k, n, random_quantize_options(random), Scales::Float,
                                   trial % 2 == 0);
    ASSERT_TRUE((gathers_right<float, unsigned>(random, b.weights, b.values)));
  }
}

TEST(GatherRows, RefusesBadInputBeforeItWrites) {
  const std::vector<float> table(200 * 3, 1);
  const auto weights = kd::quantize_weights(kd::view(table, {200, 3}).transposed());
  std::vector<float> memory(2 * 3);
  const auto out = kd::view(memory, {2, 3});
  const auto gather = [&](auto last, const kd::View<float, 2>& to) {
    return [&weights, to, indices = std::array<decltype(last), 2>{0, last}] {
      kd::gather_rows(weights, kd::view(indices, {2}), to);
    };
  };
  EXPECT_TRUE(refuses(gather(200, out), {"gather_rows", "indices(1) is 200", "200 rows"}));
  EXPECT_TRUE(refuses(gather(std::int8_t{-100}, out), {"indices(1) is -100"}));
  EXPECT_TRUE(refuses(gather(UINT64_MAX, out), {"indices(1) is 18446744073709551615"}));
  EXPECT_TRUE(refuses(gather(1, out.transposed()), {"out has extents"}));
  EXPECT_TRUE(refuses(gather(1, kd::view(memory, {2, 3}, {0, 1})), {"out overlaps itself"}));
  const auto inside = kd::view(reinterpret_cast<const char*>(memory.data()), {2});
  EXPECT_TRUE(refuses([&] { kd::gather_rows(weights, inside, out); }, {"out overlaps indices"}));
  EXPECT_EQ(memory, std::vector<float>(2 * 3));
}

}  // namespace gather_rows_test
