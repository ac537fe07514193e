// Small problems in any layout are in differential/conv.hpp.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>
#include <set>

#include "support/configs.hpp"
#include "support/conv_case.hpp"

namespace kd = kdispatch;
using namespace support;

namespace conv_transpose_test {

/// Each input pixel adds itself times the filter to the output.
Values scattered(const kd::View<float, 4>& x, const kd::View<float, 4>& w, const Extents<4>& y,
                 const kd::ConvOptions& options) {
  const Index inputs = w.extent(0);
  const Index outputs = w.extent(1);
  const Index height = w.extent(2);
  const Index width = w.extent(3);
  const Values taps = values_of(w.permuted({0, 2, 3, 1}));
  Values sums(y[0] * y[1] * y[2] * y[3]);
  Index at = 0;
  for_each_element(x, [&](double value) {
    const Index plane = at / (x.extent(2) * x.extent(3));
    const Index first =
        plane / inputs * y[1] + plane % inputs / (inputs / options.groups) * outputs;
    for (Index tap = 0; tap < height * width; ++tap) {
      const Index row = at / x.extent(3) % x.extent(2) * options.stride.height +
                        tap / width * options.dilation.height - options.padding.top;
      const Index col = at % x.extent(3) * options.stride.width +
                        tap % width * options.dilation.width - options.padding.left;
      if (row < 0 || row >= y[2] || col < 0 || col >= y[3]) continue;
      for (Index output = 0; output < outputs; ++output) {
        sums[((first + output) * y[2] + row) * y[3] + col] +=
            value * taps[(plane % inputs * height * width + tap) * outputs + output];
      }
    }
    ++at;
  });
  return sums;
}

struct Layer {
  Extents<4> x;
  Extents<4> w;
  kd::ConvOptions options;
  kd::HeightWidth output_padding = 0;
};

TEST(ConvTranspose, LayersOfSeveralBlocksAreRightAndReproducibleUnderEachPreset) {
  Random random(1);
  for (const Layer& layer : std::initializer_list<Layer>{
           {{1, 600, 5, 7}, {600, 70, 2, 2}, {.stride = 2}},
           {{2, 20, 37, 41}, {20, 17, 3, 3}, {.stride = 2, .padding = 1}, 1},
           {{1, 40, 1, 700}, {40, 20, 1, 16}, {.stride = {1, 8}, .padding = {0, 4}}},
           {{1, 12, 30, 33}, {12, 5, 4, 3}, {{3, 4}, {2, 0, 1, 3}, {2, 6}, 3}, {2, 5}},
           {{1, 24, 40, 40}, {24, 1, 4, 4}, {.stride = 2, .padding = 1, .groups = 24}}}) {
    const Extents<4> extents =
        kd::conv_transpose2d_output_extents(layer.x, layer.w, layer.options, layer.output_padding);
    for (const bool channels_last : {true, false}) {
      const Image x(random, layer.x, channels_last, Storage::Dense, Fill::Reals);
      const Image w(random, layer.w, false, Storage::Dense, Fill::Reals);
      const Image y(random, extents, channels_last, Storage::Dense, Fill::Poison);
      const auto packed = kd::pack_conv_transpose_weights(w.view, layer.options);
      const auto run = [&](const kd::Config& config, const auto& weights) {
        fill(y.view, NAN);
        kd::conv_transpose2d(kd::RuntimeDispatcher{config}, x.view, weights, y.view, layer.options);
        return values_of(y.view);
      };
      const Values bits = run({.reproducible = true}, w.view);
      ASSERT_TRUE(near(bits, scattered(x.view, w.view, extents, layer.options), 1e-4));
      for (kd::Config config : unit_configs()) {
        config.reproducible = true;
        ASSERT_TRUE(same_bits(run(config, packed), bits)) << layer.x[1] << '\n' << config;
      }
    }
  }
}

/// Of 1 to 3 outputs in each group, mostly at a large stride.
Layer draw_few_outputs(Random& random) {
  const bool flat = random.one_in(2);
  const Index groups = random.one_in(4) ? random.between(2, 3) : 1;
  const Index inputs = groups * random.among({1, 5, 70, 140});
  const kd::HeightWidth stride{flat ? 1 : random.between(1, 9),
                               flat ? random.among({1, 3, 8, 50, 256}) : random.between(1, 9)};
  const kd::HeightWidth filter{flat ? 1 : random.between(2, 12),
                               random.between(flat ? 8 : 4, flat ? 3 * stride.width + 80 : 20)};
  const Index width = flat ? random.among({Index{1}, Index{7}, 300 / (1 + stride.width / 20)})
                           : random.between(1, 14);
  return {{random.between(1, 2), inputs, flat ? 1 : random.between(1, 12), width},
          {inputs, random.between(1, 3), filter.height, filter.width},
          {stride,
           {random.between(0, (filter.height - 1) / 2), random.between(0, (filter.width - 1) / 2),
            0, random.between(0, (filter.width - 1) / 2)},
           {random.among({1, 1, 3}), 1},
           groups},
          {random.between(0, stride.height - 1), random.between(0, stride.width - 1)}};
}

void turn_on_its_side(Layer& layer) {
  kd::ConvOptions& options = layer.options;
  std::swap(layer.x[2], layer.x[3]);
  std::swap(layer.w[2], layer.w[3]);
  std::swap(options.padding.top, options.padding.left);
  std::swap(options.padding.bottom, options.padding.right);
  for (kd::HeightWidth* pair : {&options.stride, &options.dilation, &layer.output_padding})
    std::swap(pair->height, pair->width);
}

TEST(ConvTranspose, FewOutputsAreRightWithWeightsInEachForm) {
  Random random(3);
  int by_overlap_add = 0;
  for (int round = 0; round < 60; ++round) {
    Layer layer = draw_few_outputs(random);
    if (random.one_in(3)) turn_on_its_side(layer);
    kd::ConvOptions& options = layer.options;
    const Extents<4> extents =
        kd::conv_transpose2d_output_extents(layer.x, layer.w, options, layer.output_padding);
    const Image x = Image::any(random, layer.x, input_storages);
    const Image w(random, layer.w, random.one_in(4), Storage::Dense, Fill::Reals);
    const Image y = Image::any(random, extents, output_storages);
    const Image residual = Image::any(random, extents, input_storages);
    const Tensor<float, 1> bias(random, {extents[1]});
    options.bias = bias.input();
    options.residual = residual.view;
    options.activation = kd::Activation::Relu;
    options.residual_after_activation = random.one_in(2);
    Values expected = scattered(x.view, w.view, extents, options);
    const Values added = values_of(residual.view);
    for (Index at = 0; at < std::ssize(expected); ++at) {
      const double sum = expected[at] + bias.view()(at / (extents[2] * extents[3]) % extents[1]);
      expected[at] = options.residual_after_activation ? std::max(sum, 0.0) + added[at]
                                                       : std::max(sum + added[at], 0.0);
    }
    const auto check = [&](const kd::Config& config, const auto& weights) {
      fill(y.view, NAN);
      kd::conv_transpose2d(kd::RuntimeDispatcher{config}, x.view, weights, y.view, options);
      EXPECT_TRUE(near(values_of(y.view), expected, 2e-4)) << round << '\n' << config;
      EXPECT_TRUE(y.tensor.gaps_untouched());
    };
    const auto packed = kd::pack_conv_transpose_weights(w.view, options);
    for (const kd::Config& config : Configs{{.max_threads = 1}, {.kernel = finely_cut}}) {
      check(config, w.view);
      check(config, packed);
    }
    const auto loaded = kd::load_weights<kd::PackedConvTransposeWeights>(kd::save_weights(packed));
    check({}, loaded);
    check({.reproducible = true}, loaded);
    const kd::ConvTransposeProblem problem{{layer.x[0],
                                            layer.x[1],
                                            extents[1],
                                            {layer.x[2], layer.x[3]},
                                            {layer.w[2], layer.w[3]},
                                            options.stride,
                                            options.padding,
                                            options.dilation,
                                            options.groups},
                                           layer.output_padding};
    by_overlap_add +=
        kd::plan({}, problem, {.isa = kd::Isa::Avx2}).kernel == kd::ConvKernel::OverlapAdd ? 1 : 0;
  }
  EXPECT_GE(by_overlap_add, 20);
}

TEST(ConvTranspose, AnInverseStftRunsAsAnOverlapAdd) {
  const kd::ConvTransposeProblem problem{{1, 1026, 1, {1, 400}, {1, 1024}, {1, 256}}};
  for (const kd::Isa isa : {kd::Isa::Sse4, kd::Isa::Neon, kd::Isa::Avx2, kd::Isa::Avx512}) {
    EXPECT_EQ(kd::plan({}, problem, {.isa = isa}).kernel, kd::ConvKernel::OverlapAdd);
    EXPECT_EQ(kd::plan({.reproducible = true}, problem, {.isa = isa}).kernel,
              kd::ConvKernel::Implicit);
  }
}

TEST(ConvFromMemory, TransposedIsRightOnImagesLargerThanTheCaches) {
  const kd::ConvTransposeProblem problem{{1, 8, 16, 800, 2, 2}};
  const kd::RuntimeDispatcher dispatcher{{.path = kd::Path::Tiled}};
  if (!dispatcher.plan(problem).schedule.prefetches_pixels) GTEST_SKIP() << "the caches hold it";
  std::vector<float> x(800 * 800 * 8, 1);
  std::vector<float> y(x.size() * 8);
  kd::conv_transpose2d(dispatcher, kd::view(x, {1, 800, 800, 8}).permuted({0, 3, 1, 2}),
                       kd::view(x.data(), {8, 16, 2, 2}),
                       kd::view(y, {1, 1600, 1600, 16}).permuted({0, 3, 1, 2}), {.stride = 2});
  EXPECT_EQ(std::count(y.begin(), y.end(), 8.0F), std::ssize(y));
}

// Zero times infinity would be NaN.
TEST(ConvTranspose, MultipliesNoInsertedZeros) {
  const std::vector<float> x{1, 2};
  const std::vector<float> w{INFINITY, 1};
  for (const kd::Config& config : path_configs()) {
    std::vector<float> y(5);
    kd::conv_transpose2d(kd::RuntimeDispatcher{config}, kd::view(x, {1, 1, 1, 2}),
                         kd::view(w, {1, 1, 1, 2}), kd::view(y, {1, 1, 1, 5}), {.stride = {1, 3}});
    EXPECT_EQ(y, (std::vector<float>{INFINITY, 1, 0, INFINITY, 2})) << config;
  }
}

TEST(ConvTranspose, PresetsGiveDifferentPlans) {
  const kd::ConvTransposeProblem problem{{1, 256, 256, 56, 4, 2, 1}};
  EXPECT_TRUE(mentions(printed(problem), {"conv_transpose2d", "output_padding"}));
  std::set<std::string> tilings;
  for (const kd::UnitTiling preset : kd::unit_tilings) {
    const kd::RuntimeDispatcher dispatcher{{.unit = kd::UnitStrategy::fixed(preset)}};
    tilings.insert(printed(dispatcher.plan(problem).tiling));
  }
  EXPECT_EQ(tilings.size(), kd::unit_tilings.size());
}

TEST(ConvTranspose, BadInputLeavesTheOutputUntouched) {
  Random random(2);
  const Tensor<float, 4> x(random, {1, 4, 3, 3});
  const Tensor<float, 4> w(random, {4, 6, 3, 3});
  const Tensor<float, 4> y(random, {1, 6, 5, 5});
  const Values before = y.values();
  const auto refused = [&](const auto& weights, const kd::ConvOptions& options, Phrases phrases) {
    EXPECT_TRUE(
        refuses([&] { kd::conv_transpose2d(x.view(), weights, y.view(), options); }, phrases));
    EXPECT_TRUE(holds(y, before));
  };
  refused(w.view(), {.stride = 2}, {"conv_transpose2d", "output_padding", "7x7 to 8x8"});
  refused(w.view(), {.padding = 1}, {"output_padding", "3x3"});
  refused(w.view(), {.padding = 3}, {"conv_transpose2d", "padding"});
  refused(w.view(), {.groups = 3}, {"3 groups", "4 input"});
  refused(w.view(), {.groups = 2}, {"y has extents", "1, 12, 5, 5"});
  refused(w.view().permuted({1, 0, 2, 3}), {}, {"weights has extents", "x has 4 channels"});
  refused(w.view(), {.stride = 0}, {"stride is 0x0"});
  refused(w.view(), {.stride = Index{1} << 62}, {"stride"});
  refused(w.view(), {.bias = kd::view(x.input().data(), {4})}, {"bias"});
  refused(kd::pack_conv_transpose_weights(w.view(), {.groups = 2}), {}, {"packed for 2"});
  refused(w.view(), {.stride = 4, .padding = 6}, {"an image of 1x1 to 2x2"});
  EXPECT_TRUE(refuses(
      [] {
        kd::conv_transpose2d_output_extents({1, 1, 1, 0}, {1, 1, 1, 1});
      },
      {"empty image of 1x0"}));
  refused(kd::PackedConvTransposeWeights{}, {}, {"conv_transpose2d"});
  EXPECT_TRUE(
      refuses([&] { kd::pack_conv_transpose_weights(w.view(), {.groups = 3}); }, {"3 groups"}));
  EXPECT_TRUE(refuses(
      [&] {
        kd::conv_transpose2d_output_extents({1, 4, 3, 3}, {4, 6, 3, 3}, {.stride = 2}, 2);
      },
      {"output_padding"}));
}

}  // namespace conv_transpose_test
