// Filters in 8 bits, and the saved filters of version 3. The files in version3/ stand for weights
// that users have saved. They must open for ever, so never write them anew, nor change `Patterned`.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>

#include "support/configs.hpp"
#include "support/conv_case.hpp"
#include "support/records.hpp"

namespace kd = kdispatch;
using namespace support;

namespace filters_test {

/// The filter of one group, as its response to each single input.
Values read_back(const kd::QuantizedConvWeights& weights, bool quantize_activations) {
  const auto [outputs, inputs, height, width] = weights.extents();
  const Index depth = inputs * height * width;
  std::vector<float> x(depth * depth);
  for (Index i = 0; i < depth; ++i) x[i * depth + i] = 1;
  std::vector<float> y(depth * outputs);
  kd::conv2d(kd::view(x, {depth, inputs, height, width}), weights,
             kd::view(y, {depth, outputs, 1, 1}), {.quantize_activations = quantize_activations});
  return values_of(kd::view(y, {depth, outputs}).transposed());
}

TEST(QuantizedConv, NoWeightMovesByMoreThanItsChannelAllows) {
  Random random(1);
  const Tensor<float, 4> w(random, {21, 16, 3, 2}, Storage::Permuted);
  for (Index output = 0; output < 21; ++output) {
    const float scale = output == 0 ? 0 : std::ldexp(1.0F, static_cast<int>(8 * output - 88));
    for_each_element(w.view().select(0, output), [&](float& weight) { weight *= scale; });
  }
  const Values exact = w.values();
  for (const bool integers : {false, true}) {
    const Values found = read_back(kd::quantize_conv_weights(w.view()), integers);
    for (std::size_t first = 0; first < exact.size(); first += 96) {
      double largest = 0;
      for (std::size_t i = first; i < first + 96; ++i)
        largest = std::max(largest, std::abs(exact[i]));
      for (std::size_t i = first; i < first + 96; ++i)
        ASSERT_NEAR(found[i], exact[i], largest / 252);
    }
  }
}

/// Makes the values whole 128ths, with the largest in the first channel of each group, so that 8
/// bits hold them exactly.
void put_on_the_grid(Random& random, const kd::View<float, 4>& values, Index group_channels) {
  for_each_element(values,
                   [&](float& x) { x = static_cast<float>(random.between(-127, 127)) / 128; });
  for (Index channel = 0; channel < values.extent(1); channel += group_channels)
    fill(values.select(1, channel), 127.0F / 128);
}

TEST(QuantizedConv, LayersOfSeveralBlocksAreRightAndReproducible) {
  Random random(2);
  for (const kd::ConvProblem& problem :
       std::initializer_list<kd::ConvProblem>{{2, 32, 40, {40, 45}, 3, 1, 1},
                                              {1, 520, 150, 6, 3, 2, 1},
                                              {1, 64, 64, 30, 1, 1, 0, 1, 2}}) {
    ConvCase c(random, problem);
    put_on_the_grid(random, c.x.view, c.w.view.extent(1));
    put_on_the_grid(random, c.w.view, c.w.view.extent(1));
    c.compute_reference();
    c.options.quantize_activations = true;
    const auto weights = kd::quantize_conv_weights(c.w.view, c.options);
    const Values bits = c.run({.max_threads = 1, .reproducible = true}, weights);
    EXPECT_LE(c.error(bits), 1e-6) << problem;
    for (kd::Config config : unit_configs()) {
      config.reproducible = true;
      ASSERT_TRUE(same_bits(c.run(config, weights), bits)) << problem << '\n' << config;
    }
  }
}

TEST(QuantizedConv, BadWeightsAreRefused) {
  std::vector<float> w(24, 1);
  const auto filter = kd::view(w, {6, 4, 1, 1});
  EXPECT_TRUE(refuses([&] { kd::quantize_conv_weights(filter, {.groups = 4}); }, {"4 groups"}));
  const auto convolve = [&](const kd::QuantizedConvWeights& weights) {
    std::vector<float> y(6);
    kd::conv2d(kd::view(w.data(), {1, 4, 1, 1}), weights, kd::view(y, {1, 6, 1, 1}));
  };
  EXPECT_TRUE(
      refuses([&] { convolve(kd::quantize_conv_weights(filter, {.groups = 2})); }, {"for 2"}));
  EXPECT_TRUE(refuses([&] { convolve({}); }, {"conv2d"}));
  w[5] = NAN;
  EXPECT_TRUE(
      refuses([&] { kd::quantize_conv_weights(filter); }, {"quantize_conv_weights", "finite"}));
}

/// Whole numbers, with 127 first in each row of `extents[0]`, so that 8 bits hold them exactly.
struct Patterned {
  explicit Patterned(const Extents<4>& extents)
      : values(extents[0] * extents[1] * extents[2] * extents[3]) {
    const Index row = std::ssize(values) / extents[0];
    for (Index i = 0; i < std::ssize(values); ++i)
      values[i] = static_cast<float>(i % row == 0 ? 127 : i * 37 % 255 - 127);
    view = kd::view(values.data(), extents);
  }

  std::vector<float> values;
  kd::View<float, 4> view;
};

template <class Weights>
Values spread_by(const Weights& weights, Index groups) {
  const kd::ConvOptions options{.stride = 2, .groups = groups};
  const Patterned x({1, weights.extents()[0], 2, 3});
  const Patterned y(
      kd::conv_transpose2d_output_extents(x.view.extents(), weights.extents(), options));
  kd::conv_transpose2d(x.view, weights, y.view, options);
  return values_of(y.view);
}

TEST(SavedFilters, OfVersion3OpenAndAreWrittenAlike) {
  const std::vector<Bytes> records = records_in(KDISPATCH_VERSION3_DIR "/filters.bin");
  ASSERT_EQ(records.size(), 3U);
  const Patterned quantized({19, 20, 3, 2});
  const auto loaded = kd::load_weights<kd::QuantizedConvWeights>(records[0]);
  EXPECT_TRUE(near(read_back(loaded, false), values_of(quantized.view), 0));
  EXPECT_TRUE(near(read_back(loaded, true), values_of(quantized.view), 1e-6));
  EXPECT_TRUE(kd::save_weights(kd::quantize_conv_weights(quantized.view)) == records[0]);

  for (const Index groups : {2, 6}) {  // in panels, and channelwise
    const Patterned w({6, groups == 2 ? 19 : 1, 3, 2});
    const Guarded unaligned(records[groups == 2 ? 1 : 2], 1);
    const auto weights = kd::load_weights<kd::PackedConvTransposeWeights>(unaligned.bytes);
    EXPECT_TRUE(near(spread_by(weights, groups), spread_by(w.view, groups), 0));
    EXPECT_TRUE(kd::save_weights(weights) ==
                kd::save_weights(kd::pack_conv_transpose_weights(w.view, {.groups = groups})));
  }
}

// Its record has whole panels, which are now as narrow as the outputs are few.
TEST(SavedFilters, OfVersion3WithFewOutputsOpen) {
  const std::vector<Bytes> records = records_in(KDISPATCH_VERSION3_DIR "/few_outputs.bin");
  ASSERT_EQ(records.size(), 1U);
  const auto weights = kd::load_weights<kd::PackedConvTransposeWeights>(records[0]);
  EXPECT_TRUE(near(spread_by(weights, 1), spread_by(Patterned({3, 2, 2, 4}).view, 1), 0));
}

TEST(SavedFilters, OpenOnlyAsTheirOwnKind) {
  const std::vector<Bytes> records = records_in(KDISPATCH_VERSION3_DIR "/filters.bin");
  EXPECT_TRUE(refuses([&] { kd::load_weights<kd::PackedConvWeights>(records.at(0)); },
                      {"hold QuantizedConvWeights", "expected PackedConvWeights"}));
  EXPECT_TRUE(refuses([&] { kd::load_weights<kd::PackedConvWeights>(records.at(1)); },
                      {"hold PackedConvTransposeWeights"}));
  EXPECT_TRUE(refuses([&] { kd::load_weights<kd::Weights>(records.at(0)); }, {"expected Weights"}));
  const Bytes forward = kd::save_weights(kd::pack_conv_weights(Patterned({2, 2, 1, 1}).view));
  EXPECT_TRUE(refuses([&] { kd::load_weights<kd::PackedConvTransposeWeights>(forward); },
                      {"hold PackedConvWeights"}));
}

}  // namespace filters_test
