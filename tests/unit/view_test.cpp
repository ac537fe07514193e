// Views, copy and the detection of overlap.
#include <gtest/gtest.h>

#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <limits>
#include <numeric>
#include <set>
#include <vector>

#include "support/checks.hpp"

namespace view_test {

namespace kd = kdispatch;
using namespace support;

class Views : public testing::Test {
 protected:
  Views() { std::iota(data.begin(), data.end(), 0.0F); }

  std::vector<float> data = std::vector<float>(24);
  const kd::View<float, 3> cube = kd::view(data, {2, 3, 4});
  Random random{1};
};

TEST_F(Views, TakeExtentsOfAnyIntegerType) {
  const auto mixed = kd::view(data, {std::size_t{2}, std::int8_t{3}, 4U});
  EXPECT_EQ(mixed.extents(), (Extents<3>{2, 3, 4}));
  EXPECT_EQ(mixed.strides(), (Extents<3>{12, 4, 1}));
  EXPECT_EQ(mixed(1, 2, 3), 23);
  EXPECT_EQ((kd::view<2, 3, 4>(data).strides()), mixed.strides());
}

TEST_F(Views, TakeZeroAndNegativeStrides) {
  EXPECT_EQ(values_of(kd::view(&data[5], {2, 3}, {0, -2})), (Values{5, 3, 1, 5, 3, 1}));
}

TEST_F(Views, OffsetsPassThirtyTwoBits) {
  const auto sparse = kd::view(data.data(), {3, 1 << 20, 1 << 20}, {1, 0, 0});
  EXPECT_EQ(sparse.size(), Index{3} << 40);
  EXPECT_EQ(sparse(2, 999'999, 999'999), 2);
}

TEST_F(Views, MayBeEmpty) {
  const auto nothing = kd::view(static_cast<float*>(nullptr), {3, 0});
  EXPECT_TRUE(nothing.slice(0, 1, 2).empty());
  EXPECT_TRUE(nothing.select(0, 2).empty());
  EXPECT_EQ(nothing.reshaped({0, 7}).extents(), (Extents<2>{0, 7}));
  EXPECT_TRUE(cube.slice(1, 3, 0).empty());
}

TEST_F(Views, AreCutAndTurnedWithoutCopying) {
  EXPECT_EQ(values_of(cube.slice(2, 1, 2).select(1, 2)), (Values{9, 10, 21, 22}));
  EXPECT_EQ(cube.permuted({2, 0, 1}).extents(), (Extents<3>{4, 2, 3}));
  EXPECT_EQ(&cube.permuted({2, 0, 1})(3, 0, 1), &cube(0, 1, 3));
  EXPECT_EQ(&cube.transposed()(1, 3, 2), &cube(1, 2, 3));
  EXPECT_EQ(&cube.slice(2, 2, 2).reshaped({6, 1, 2})(4, 0, 1), &cube(1, 1, 3));
}

/// Whether some strides lay `offsets` out as a matrix of `cols` columns.
bool is_evenly_spaced(const std::vector<Index>& offsets, Index cols) {
  const Index count = std::ssize(offsets);
  const Index across = cols > 1 ? offsets[1] - offsets[0] : 0;
  const Index down = cols < count ? offsets[cols] - offsets[0] : 0;
  for (Index i = 0; i < count; ++i) {
    if (offsets[i] != offsets[0] + i / cols * down + i % cols * across) return false;
  }
  return true;
}

TEST_F(Views, ReshapeExactlyWhenNoCopyIsNeeded) {
  for (int round = 0; round < 300; ++round) {
    const Tensor<float, 3> tensor(
        random, {random.between(1, 4), random.between(1, 4), random.between(1, 6)},
        random.among(input_storages));
    const auto from = tensor.view();
    std::vector<Index> offsets;
    for_each_element(from, [&](float& element) { offsets.push_back(&element - from.data()); });
    for (Index cols = 1; cols <= from.size(); ++cols) {
      if (from.size() % cols != 0) continue;
      const auto reshape = [&] { return from.reshaped({from.size() / cols, cols}); };
      if (is_evenly_spaced(offsets, cols)) {
        ASSERT_EQ(values_of(reshape()), tensor.values()) << round;
      } else {
        ASSERT_TRUE(refuses(reshape, {"reshaped", "without a copy"})) << round;
      }
    }
  }
}

TEST_F(Views, BadOnesAreRefused) {
  constexpr Index big = Index{1} << 40;
  float* const pointer = data.data();
  EXPECT_TRUE(refuses([&] { kd::view(data, {5, 5}); }, {"view", "24", "25"}));
  EXPECT_TRUE(refuses([&] { kd::view<5, 5>(data); }, {"view", "24", "25"}));
  EXPECT_TRUE(refuses([&] { kd::view(data, {2, 2}, {23, 1}); }, {"view", "24", "25"}));
  EXPECT_TRUE(refuses([&] { kd::view(data, {2}, {-1}); }, {"view", "[-1]", "before"}));
  EXPECT_TRUE(refuses([&] { kd::view(pointer, {2, -3}); }, {"[2, -3]", "negative"}));
  EXPECT_TRUE(refuses([&] { kd::view(pointer, {big, big}); }, {"overflow"}));
  EXPECT_TRUE(refuses([&] { kd::view(pointer, {big}, {-big}); }, {"overflow"}));
  EXPECT_TRUE(
      refuses([&] { kd::view(pointer, {2}, {std::numeric_limits<Index>::min()}); }, {"overflow"}));
  EXPECT_TRUE(refuses([&] { kd::view(pointer, {~std::uint64_t{0}}); }, {"overflow"}));
  EXPECT_TRUE(refuses([] { kd::view(static_cast<float*>(nullptr), {2}); }, {"null"}));
  EXPECT_TRUE(refuses([] { kd::view<2>(static_cast<float*>(nullptr)); }, {"null"}));
}

TEST_F(Views, BadCutsAreRefused) {
  EXPECT_TRUE(refuses([&] { cube.extent(3); }, {"extent", "axis 3", "rank 3"}));
  EXPECT_TRUE(refuses([&] { cube.stride(-1); }, {"stride", "axis -1"}));
  EXPECT_TRUE(refuses([&] { cube.slice(1, 2, 2); }, {"slice", "[2, 3, 4]"}));
  EXPECT_TRUE(refuses([&] { cube.slice(1, -1, 1); }, {"slice", "-1"}));
  EXPECT_TRUE(refuses([&] { cube.slice(1, 1, -1); }, {"slice", "-1"}));
  EXPECT_TRUE(refuses([&] { cube.slice(1, 1, std::numeric_limits<Index>::max()); }, {"slice"}));
  EXPECT_TRUE(refuses([&] { cube.select(0, 2); }, {"select", "index 2"}));
  EXPECT_TRUE(refuses([&] { cube.permuted({0, 1, 1}); }, {"permuted", "repeats axis 1"}));
  EXPECT_TRUE(refuses([&] { cube.permuted({0, 1, 3}); }, {"permuted", "axis 3"}));
  EXPECT_TRUE(refuses([&] { cube.reshaped({5, 5}); }, {"reshaped", "[5, 5]", "24"}));
}

TEST_F(Views, CopyBetweenAnyLayouts) {
  for (const Storage from_storage : input_storages) {
    for (const Storage to_storage : output_storages) {
      for (int round = 0; round < 6; ++round) {
        const Extents<4> extents{random.between(0, 3), random.between(1, 3), random.between(1, 5),
                                 random.between(1, 9)};
        const Tensor<float, 4> from(random, extents, from_storage);
        const Tensor<float, 4> to(random, extents, to_storage, Fill::Poison);
        kd::copy(from.input(), to.view());
        ASSERT_TRUE(holds(to, from.values())) << from_storage << " to " << to_storage;
      }
    }
  }
}

TEST_F(Views, CopyOneElementOfRankZero) {
  const auto row = kd::view(data, {24});
  kd::copy(row.select(0, 7), row.select(0, 0));
  EXPECT_EQ(data[0], 7);
}

TEST_F(Views, CopyOntoItselfOrWithAnErrorChangesNothing) {
  const std::vector<float> before = data;
  kd::copy(cube, cube);
  EXPECT_TRUE(refuses([&] { kd::copy(cube.slice(2, 0, 1), cube.slice(2, 1, 2)); },
                      {"copy", "[2, 3, 2]", "[2, 3, 1]"}));
  EXPECT_TRUE(refuses([&] { kd::copy(cube.slice(2, 0, 2), cube.slice(2, 1, 2)); },
                      {"copy", "to overlaps from"}));
  EXPECT_TRUE(refuses([&] { kd::copy(kd::view(data, {2}), kd::view(&data[9], {2}, {0})); },
                      {"copy", "overlaps itself"}));
  EXPECT_EQ(data, before);
}

TEST(Overlap, AgreesWithBruteForce) {
  Random random(2);
  std::vector<float> memory(400);
  const auto any_view = [&] {
    const auto extent = [&] { return random.between(random.one_in(30) ? 0 : 1, 4); };
    const auto stride = [&] { return random.between(-17, 17); };
    return kd::view(&memory[random.between(180, 220)], {extent(), extent(), extent()},
                    {stride(), stride(), stride()});
  };
  for (int round = 0; round < 20'000; ++round) {
    const auto a = any_view();
    const auto b = any_view();
    std::set<const float*> in_a;
    for_each_element(a, [&](const float& element) { in_a.insert(&element); });
    bool shared = false;
    for_each_element(b, [&](const float& element) { shared |= in_a.contains(&element); });
    ASSERT_EQ(kd::detail::overlap(a, b), shared) << round;
    ASSERT_EQ(kd::detail::overlaps_itself(a), std::ssize(in_a) < a.size()) << round;
  }
}

TEST(Overlap, ComparesBytesAcrossElementTypes) {
  std::vector<float> memory(8);
  const auto evens = kd::view(memory, {4}, {2});
  const auto* const bytes = reinterpret_cast<const char*>(memory.data());
  EXPECT_TRUE(kd::detail::overlap(evens, kd::view(bytes + 11, {1})));
  EXPECT_FALSE(kd::detail::overlap(evens, kd::view(bytes + 12, {2, 4}, {8, 1})));
}

TEST(View, TakesArraysOfExtentsAndStrides) {
  std::vector<float> data(6);
  const auto dense = kd::view(data, std::array<std::size_t, 2>{2, 3});
  const auto turned = kd::view(data, dense.transposed().extents(), dense.transposed().strides());
  EXPECT_EQ(&turned(2, 1), &dense(1, 2));
  EXPECT_EQ(dense.reshaped(turned.extents()).stride(0), 2);
}

}  // namespace view_test
