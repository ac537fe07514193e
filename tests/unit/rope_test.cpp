#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "support/allocations.hpp"
#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/reference.hpp"

namespace rope_test {

namespace kd = kdispatch;
using namespace support;
using kd::RopeStyle;

constexpr double tolerance = 2e-6;
constexpr std::array styles{RopeStyle::HalfSplit, RopeStyle::Interleaved};
constexpr auto configs = std::to_array<kd::Config>(
    {{.path = kd::Path::Simd, .max_threads = 1}, {.kernel = eager}, {.path = kd::Path::Common}});

class Rope : public testing::Test {
 protected:
  /// Checks each config, out of place and then in place.
  testing::AssertionResult turns_right(const Tensor<float, 4>& x,
                                       const reference::Positions& positions,
                                       const kd::View<const float, 1>& frequencies,
                                       RopeStyle style) {
    const Values expected = reference::rope(x.view(), positions, values_of(frequencies), style);
    for (const kd::Config& config : configs) {
      const Storage storage = random.one_in(2) ? Storage::Dense : random.among(output_storages);
      const Tensor<float, 4> y(random, x.view().extents(), storage, Fill::Poison);
      for (const bool in_place : {false, true}) {
        if (in_place) assign(y.view(), x.values());
        kd::rope(kd::RuntimeDispatcher{config}, in_place ? y.view() : x.view(), positions,
                 frequencies, y.view(), {style});
        testing::AssertionResult result = holds(y, expected, tolerance);
        if (result) continue;
        return result << "\nextents=" << testing::PrintToString(x.view().extents())
                      << " pairs=" << frequencies.size() << " style=" << static_cast<int>(style)
                      << " y=" << storage << " in_place=" << in_place << '\n'
                      << config;
      }
    }
    return testing::AssertionSuccess();
  }

  Tensor<std::int64_t, 2> draw_positions(const Extents<2>& extents, Index low, Index high) {
    Tensor<std::int64_t, 2> positions(random, extents, random.among(input_storages), Fill::Poison);
    for_each_element(positions.view(), [&](std::int64_t& at) { at = random.between(low, high); });
    return positions;
  }

  Random random{11};
};

TEST_F(Rope, AQuarterTurnShowsWhichElementsPairUp) {
  const std::array<float, 5> x{1, 2, 3, 4, 5};
  const std::array<float, 2> frequencies{std::numbers::pi_v<float> / 2, 0};
  const std::array<std::int64_t, 1> position{1};
  std::array<float, 5> y{};
  const auto head = kd::view(y, {1, 1, 1, 5});
  kd::rope(kd::view(x, {1, 1, 1, 5}), kd::view(position, {1, 1}), kd::view(frequencies, {2}), head);
  EXPECT_TRUE(near(values_of(head), {-3, 2, 1, 4, 5}, tolerance));
  kd::rope(kd::view(x, {1, 1, 1, 5}), kd::view(position, {1, 1}), kd::view(frequencies, {2}), head,
           {RopeStyle::Interleaved});
  EXPECT_TRUE(near(values_of(head), {-2, 1, 3, 4, 5}, tolerance));
}

TEST_F(Rope, EveryPartOfAHead) {
  const Tensor<float, 4> x(random, {1, 2, 3, 70});
  const auto positions = draw_positions({1, 3}, 0, 500);
  for (Index pairs = 0; pairs <= 35; ++pairs) {
    const Tensor<float, 1> frequencies(random, {pairs});
    for (const RopeStyle style : styles) {
      ASSERT_TRUE(turns_right(x, positions.view(), frequencies.view(), style));
    }
  }
}

TEST_F(Rope, AnyShapeStridesAndBroadcastPositions) {
  for (int round = 0; round < 200; ++round) {
    const Index batch = random.between(1, 3);
    const Index tokens = random.among({1, 2, 7, 19});
    const Index dim = random.among({1, 2, 3, 8, 15, 16, 18, 32, 34, 64, 65, 128});
    const Tensor<float, 4> x(random, {batch, random.between(1, 4), tokens, dim},
                             random.among(input_storages));
    const auto positions =
        draw_positions({random.one_in(3) ? 1 : batch, random.one_in(3) ? 1 : tokens}, -100, 5000);
    const Tensor<float, 1> frequencies(random,
                                       {random.one_in(2) ? dim / 2 : random.between(0, dim / 2)},
                                       random.among(input_storages));
    ASSERT_TRUE(turns_right(x, positions.view(), frequencies.view(), random.among(styles)));
  }
}

TEST_F(Rope, StaysRightAtLongPositions) {
  const Tensor<float, 4> x(random, {1, 1, 16, 64});
  const std::vector<float> frequencies = kd::rope_frequencies(64);
  for (const int bits : {12, 17, 24, 25, 31}) {
    const Index longest = Index{1} << bits;
    const auto positions = draw_positions({1, 16}, longest / 2, longest);
    positions.view()(0, 0) = longest;
    for (const RopeStyle style : styles) {
      ASSERT_TRUE(turns_right(x, positions.view(), kd::view(frequencies, {32}), style)) << bits;
    }
  }
}

TEST_F(Rope, EmptyExtents) {
  for (const Extents<4>& extents :
       {Extents<4>{0, 2, 3, 4}, {2, 0, 3, 4}, {2, 2, 0, 4}, {2, 2, 3, 0}}) {
    const Tensor<float, 1> frequencies(random, {extents[3] / 2});
    EXPECT_TRUE(turns_right({random, extents},
                            draw_positions({extents[0], extents[2]}, 0, 9).view(),
                            frequencies.view(), RopeStyle::HalfSplit));
  }
}

TEST_F(Rope, AllocatesNothingAfterTheFirstCall) {
  const Tensor<float, 4> x(random, {2, 2, 9, 16}, Storage::Strided);
  const Tensor<float, 1> frequencies(random, {8});
  const auto positions = draw_positions({2, 9}, 0, 99);
  for (const kd::Config& config : configs) {
    const auto call = [&] {
      kd::rope(kd::RuntimeDispatcher{config}, x.view(), positions.view(), frequencies.view(),
               x.view());
    };
    call();
    EXPECT_EQ(allocations_of(call).count, 0U) << config;
  }
}

TEST_F(Rope, ErrorsNameTheCauseAndWriteNothing) {
  const Tensor<float, 4> input(random, {2, 2, 3, 8});
  const Tensor<float, 4> output(random, {2, 2, 3, 8});
  const Values before = output.values();
  const auto x = input.view();
  const auto y = output.view();
  const std::array<std::int64_t, 6> places{1, 2, 3, 4, 5, 6};
  const auto positions = kd::view(places, {2, 3});
  const std::array<float, 5> rates{1, 1, 1, 1, 1};
  const auto frequencies = kd::view(rates, {4});
  using Heads = kd::View<float, 4>;
  const auto refused = [&](Heads from, Heads to, Phrases words) {
    return refuses([&] { kd::rope(from, positions, frequencies, to); }, words);
  };
  EXPECT_TRUE(refused(x, y.slice(1, 0, 1), {"rope", "y has", "[2, 1, 3, 8]", "[2, 2, 3, 8]"}));
  EXPECT_TRUE(refused(x, Heads(y.data(), y.extents(), {0, 24, 8, 1}), {"y overlaps itself"}));
  EXPECT_TRUE(refused(y.permuted({1, 0, 2, 3}), y, {"y overlaps x"}));
  EXPECT_TRUE(refuses([&] { kd::rope(x, positions.slice(1, 0, 2), frequencies, y); },
                      {"positions", "[2, 2]", "[2, 3]"}));
  EXPECT_TRUE(refuses([&] { kd::rope(x, positions, kd::view(rates, {5}), y); },
                      {"frequencies has 5", "4 pairs"}));
  EXPECT_TRUE(refuses([&] { kd::rope(x, positions, kd::view(y.data(), {4}), y); },
                      {"y overlaps frequencies"}));
  EXPECT_TRUE(
      refuses([&] { kd::rope(x, positions, frequencies, y, {RopeStyle{7}}); }, {"style 7"}));
  EXPECT_TRUE(holds(output, before));
}

TEST(RopeFrequencies, FallGeometricallyFromOne) {
  const auto values = [](const std::vector<float>& all) { return Values(all.begin(), all.end()); };
  EXPECT_TRUE(near(values(kd::rope_frequencies(8)), {1, 0.1F, 0.01F, 0.001F}, 0));
  EXPECT_TRUE(near(values(kd::rope_frequencies(6, 8)), {1, 0.5, 0.25}, 0));
  EXPECT_TRUE(kd::rope_frequencies(0).empty());
}

// The expected values are those of transformers 5.9.0, from pair 5 on.
TEST(RopeFrequencies, ScaleAsInTransformers) {
  const auto matches = [](const std::vector<float>& found, const Values& expected) {
    Values ratios;
    for (std::size_t i = 0; i < expected.size(); ++i)
      ratios.push_back(found.at(5 + i) / expected[i]);
    return near(ratios, Values(expected.size(), 1), 1e-6);
  };
  EXPECT_TRUE(
      matches(kd::rope_frequencies(32, 5e5, kd::Llama3Scaling{8, 8192}),
              {0.01656044, 0.007292665, 0.003211446, 0.000524846, 7.784655e-05, 3.428102e-05}));
  const kd::YarnScaling qwen{4, 32768};
  EXPECT_TRUE(matches(kd::rope_frequencies(32, 1e6, qwen),
                      {0.01333521, 0.004779901, 0.001659962, 0.00055, 0.0001686786, 4.445699e-05}));
  EXPECT_FLOAT_EQ(qwen.magnitude(), 1.1386294F);
  EXPECT_TRUE(matches(kd::rope_frequencies(32, 1.5e5, kd::YarnScaling{32, 4096, 16, 2, false}),
                      {0.02393195, 0.007387541, 0.001620251, 8.068715e-05, 3.830881e-05}));
}

TEST(RopeFrequencies, RefuseABadScaling) {
  const auto refused = [](const auto& scaling, Phrases words) {
    return refuses([&] { kd::rope_frequencies(8, 1e4, scaling); }, words);
  };
  EXPECT_TRUE(refused(kd::Llama3Scaling{0, 128}, {"factor is 0"}));
  EXPECT_TRUE(
      refused(kd::Llama3Scaling{8, 128, 4, 4}, {"high_freq_factor is 4", "low_freq_factor"}));
  EXPECT_TRUE(refused(kd::YarnScaling{.factor = 4}, {"original_context is 0"}));
  EXPECT_TRUE(refused(kd::YarnScaling{4, 128, 1, 32}, {"beta_fast is 1", "beta_slow"}));
}

TEST(RopeFrequencies, RefuseABadDimOrBase) {
  for (const Index dim : {-2, 7}) {
    EXPECT_TRUE(refuses([&] { kd::rope_frequencies(dim); }, {printed("dim is ", dim)}));
  }
  for (const double base : {0.0, -1.0, infinity, not_a_number}) {
    EXPECT_TRUE(refuses([&] { kd::rope_frequencies(8, base); }, {printed("base is ", base)}));
  }
}

}  // namespace rope_test
