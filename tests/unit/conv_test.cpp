#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>
#include <set>

#include "support/allocations.hpp"
#include "support/configs.hpp"
#include "support/conv_case.hpp"

namespace kd = kdispatch;
using namespace support;

namespace conv_test {

constexpr double direct_tolerance = 1e-6;
constexpr double winograd_tolerance = 2e-5;
constexpr kd::Config tiled{.path = kd::Path::Tiled};
constexpr kd::Config reproducible{.path = kd::Path::Tiled, .reproducible = true};

kd::ConvPlan plan_of(const kd::Config& config, const kd::ConvProblem& problem) {
  return kd::RuntimeDispatcher{config}.plan(problem);
}

void check_every_way(Random& random, const kd::ConvProblem& problem) {
  const ConvCase c(random, problem);
  const kd::PackedConvWeights packed = kd::pack_conv_weights(c.w.view, c.options);
  Configs configs = unit_configs();
  configs.insert(configs.end(), {{}, {.path = kd::Path::Common}, reproducible});
  if (kd::detail::has_blas) configs.push_back({.path = kd::Path::Blas});
  for (const kd::Config& config : configs) {
    const bool winograd = plan_of(config, problem).kernel == kd::ConvKernel::Winograd;
    ASSERT_LE(c.error(c.run(config, c.w.view)), direct_tolerance) << problem << '\n' << config;
    ASSERT_LE(c.error(c.run(config, packed)), winograd ? winograd_tolerance : direct_tolerance)
        << "packed " << problem << '\n'
        << config;
  }
}

kd::ConvProblem random_problem(Random& random) {
  const auto pair = [&](Index most) {
    return random.one_in(2) ? kd::HeightWidth{1}
                            : kd::HeightWidth{random.between(1, most), random.between(1, most)};
  };
  const auto side = [&] { return random.between(0, random.one_in(4) ? 7 : 2); };
  kd::ConvProblem p{.batch = random.between(1, 3), .stride = pair(3), .dilation = pair(3)};
  p.groups = random.among<Index>({1, 1, 1, 2, 3, 8, 19});
  p.in_channels = p.groups * random.between(1, p.groups > 3 || random.one_in(4) ? 3 : 20);
  p.out_channels = p.groups * random.between(1, p.groups > 3 || random.one_in(4) ? 5 : 40);
  if (!random.one_in(4)) p.filter = {random.between(1, 4), random.between(1, 4)};
  if (!random.one_in(3)) p.padding = {side(), side(), side(), side()};
  const auto extent = [&](Index taps, Index dilation, Index padding) {
    return std::max<Index>((taps - 1) * dilation + 1 - padding, 1) + random.between(0, 8);
  };
  p.image = {extent(p.filter.height, p.dilation.height, p.padding.top + p.padding.bottom),
             extent(p.filter.width, p.dilation.width, p.padding.left + p.padding.right)};
  return p;
}

TEST(Conv, RandomProblemsMatchTheReference) {
  for (int seed = 0; seed < 120 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    check_every_way(random, random_problem(random));
  }
}

TEST(Conv, ProblemsOfSeveralBlocksMatchTheReference) {
  Random random(1);
  for (const kd::ConvProblem& problem : std::initializer_list<kd::ConvProblem>{
           {2, 3, 9, {70, 61}, 5, 2, 2},          // patches
           {1, 530, 35, {3, 2}, 3, 1, 1},         // blocks of K
           {1, 230, 290, {2, 2}, 3, 1, 1},        // shares of channels, chunks of raw weights
           {1, 512, 256, {1, 1}, 3, 1, 1, 1, 2},  // the same, by groups
           {1, 35, 70, {33, 31}, 3, 1, 1, 1, 35},
           {2, 70, 50, {13, 11}},
           {2, 300, 300, {23, 70}, 3, {2, 1}, 6, 6, 300},  // phases of rows
           {1, 600, 3, {17, 40}, 3, 1, 4, 5},
           {1, 5, 7, {1, 2100}, {1, 5}, {1, 2}, {0, 2}},  // one dimension
           {1, 48, 20, {1, 50}, {1, 64}, 1, {0, 32}},     // blocks of K within a row of the filter
           {2, 70, 9, {1, 45}, {1, 31}, {1, 2}, {0, 40}, {1, 2}},
           {1, 40, 9, {30, 3}, {41, 1}, 1, {20, 0}},
       }) {
    check_every_way(random, problem);
  }
}

TEST(Conv, DepthwiseWindowsMatchTheReferenceAtEveryEdge) {
  for (int seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto side = [&] { return random.between(0, random.one_in(4) ? 7 : 1); };
    const auto groups = seed % 8 == 1 ? 530 : random.among<Index>({3, 16, 37});
    check_every_way(random, {.batch = random.between(1, 2),
                             .in_channels = groups,
                             .out_channels = groups * (random.one_in(4) ? 2 : 1),
                             .image = {random.between(3, 12), random.between(3, 14)},
                             .filter = 3,
                             .stride = 1 + seed % 2,
                             .padding = {side(), side(), side(), side()},
                             .groups = groups});
  }
}

TEST(Conv, PlanarDepthwiseGivesTheBitsOfChannelsLast) {
  Random random(31);
  for (int round = 0; round < 60; ++round) {
    const Index channels = random.between(2, 5);
    const kd::HeightWidth filter{random.between(1, 5), random.between(2, 5)};
    const Extents<4> extents{random.between(1, 2), channels, random.between(5, 70),
                             random.between(48, 130)};
    const auto pad = [&] { return random.between(0, 6); };
    const Image planar(random, extents, false, Storage::Dense, Fill::Reals);
    const Image last(random, extents, true, Storage::Dense, Fill::Reals);
    kd::copy(planar.view, last.view);
    const Tensor<float, 4> taps(random, {channels, 1, filter.height, filter.width});
    const Tensor<float, 1> bias(random, {channels});
    // Padding is no term of the sum, so it does not turn this into NaN.
    const bool infinite = random.one_in(4);
    if (infinite) taps.view()(1, 0, 0, 0) = INFINITY;
    const kd::ConvOptions options{
        .stride = {random.between(1, 3), random.between(1, 2)},
        .padding = {pad(), pad(), pad(), pad()},
        .groups = channels,
        .bias = bias.input(),
        .activation = infinite ? kd::Activation::None : random.among(activations)};
    const Extents<4> out = kd::conv2d_output_extents(extents, taps.view().extents(), options);
    const Image found(random, out, false, Storage::Dense, Fill::Reals);
    const Image expected(random, out, true, Storage::Dense, Fill::Reals);
    const kd::RuntimeDispatcher on{{.kernel = eager}};
    kd::conv2d(on, planar.view, taps.view(), found.view, options);
    kd::conv2d(on, last.view, taps.view(), expected.view, options);
    if (infinite) {
      const Values ours = values_of(found.view), theirs = values_of(expected.view);
      for (std::size_t i = 0; i < ours.size(); ++i)
        ASSERT_TRUE(ours[i] == theirs[i] || std::abs(ours[i] - theirs[i]) < 1e-5)
            << ours[i] << ' ' << theirs[i];
    } else {
      ASSERT_TRUE(same_bits(values_of(found.view), values_of(expected.view))) << round;
    }
  }
}

TEST(Conv, ReproduciblePlanesTakeOneKernelOnAnyThreads) {
  const kd::ConvProblem problem{.in_channels = 2,
                                .out_channels = 2,
                                .image = 256,
                                .filter = 3,
                                .groups = 2,
                                .layout = kd::ImageLayout::ChannelsFirst};
  for (const int threads : {1, 3}) {
    const kd::ConvPlan plan = kd::plan({.reproducible = true}, problem, {.threads = threads});
    EXPECT_EQ(plan.schedule.plane_rows, 0) << plan;
  }
  EXPECT_GT(kd::plan({}, problem, {}).schedule.plane_rows, 0);
}

TEST(Pooling, AnAverageOverALargeWindowDoesNotOverflow) {
  const std::vector<float> x(Index{3} * 200 * 200, 1e37F);
  for (const bool planar : {false, true}) {
    std::vector<float> y(3);
    kd::average_pool2d(planar ? kd::view(x, {1, 3, 200, 200})
                              : kd::view(x, {1, 200, 200, 3}).permuted({0, 3, 1, 2}),
                       kd::view(y, {1, 3, 1, 1}));
    for (const float mean : y) EXPECT_NEAR(mean / 1e37, 1, 32 * epsilon<float>);
  }
}

TEST(Conv, EmptyExtentsAreLegal) {
  Random random(2);
  for (const int filter : {1, 3}) {
    for (const int groups : {1, 4}) {
      check_every_way(random, {0, 8, 8, 5, filter, 1, 0, 1, groups});
      check_every_way(random, {2, 0, 8, 5, filter, 1, 0, 1, groups});
      check_every_way(random, {2, 8, 0, 5, filter, 1, 0, 1, groups});
      check_every_way(random, {2, 8, 8, {0, 5}, filter, 1, 2, 1, groups});
    }
  }
}

TEST(Conv, EachKernelIsPickedAndRight) {
  using enum kd::ConvKernel;
  Random random(3);
  for (const auto& [kernel, problem] :
       std::initializer_list<std::pair<kd::ConvKernel, kd::ConvProblem>>{
           {Implicit, {1, 9, 21, 9, 3, 2, 1}},
           {Matmul, {2, 19, 21, 7}},
           {Channelwise, {1, 21, 21, 9, 3, 1, 1, 1, 21}},
           {Winograd, {2, 21, 27, {15, 18}, 3, 1, {1, 2, 0, 1}}},
           {Winograd, {1, 33, 24, 12, 3, 1, 4}}}) {
    EXPECT_EQ(plan_of(tiled, problem).kernel, kernel) << problem;
    for (int layouts = 0; layouts < 4; ++layouts) check_every_way(random, problem);
  }
}

TEST(Conv, PresetsAndSelectionsGiveDifferentPlans) {
  std::set<std::string> tilings;
  for (const kd::Config& config : unit_configs()) {
    tilings.insert(printed(plan_of(config, {1, 128, 256, 56, 3, 2, 1}).tiling));
  }
  EXPECT_EQ(tilings.size(), kd::unit_tilings.size() + 2);
}

TEST(Winograd, ErrorIsSmallAndOffWhereRuledOut) {
  Random random(4);
  double worst_winograd = 0;
  double worst_implicit = 0;
  for (const int channels : {24, 64, 160}) {
    const ConvCase c(random, {1, channels, 32, 24, 3, 1, 1}, /*bare=*/true);
    const kd::PackedConvWeights packed = kd::pack_conv_weights(c.w.view, c.options);
    const Values implicit = c.run(tiled, c.w.view);
    const Values winograd = c.run(tiled, packed);
    EXPECT_FALSE(same_bits(winograd, implicit));
    worst_winograd = std::max(worst_winograd, c.error(winograd, 0));
    worst_implicit = std::max(worst_implicit, c.error(implicit, 0));

    const kd::Config fixed{.unit = kd::UnitStrategy::fixed(kd::UnitTiling::Wide),
                           .path = kd::Path::Tiled};
    for (const kd::Config& config : {reproducible, fixed}) {
      EXPECT_EQ(plan_of(config, c.problem).kernel, kd::ConvKernel::Implicit);
      EXPECT_TRUE(same_bits(c.run(config, packed), c.run(config, c.w.view)));
      const auto plain = kd::pack_conv_weights(kd::RuntimeDispatcher{config}, c.w.view, c.options);
      EXPECT_TRUE(same_bits(c.run(tiled, plain), implicit));
    }
  }
  EXPECT_LE(worst_winograd, winograd_tolerance);
  EXPECT_LE(worst_implicit, direct_tolerance);
  RecordProperty("winograd_error", printed(worst_winograd));
  RecordProperty("implicit_error", printed(worst_implicit));
}

TEST(Conv, ReproducibleBitsIgnoreThreadsBatchPackingAndPresets) {
  Random random(5);
  std::vector<kd::ConvProblem> problems{{2, 140, 40, 5, 3, 1, 1}, {3, 600, 40, 3}, {3, 70, 1, 3}};
  while (problems.size() < 40) problems.push_back(random_problem(random));
  for (const kd::ConvProblem& problem : problems) {
    SCOPED_TRACE(printed(problem));
    const ConvCase c(random, problem);
    const kd::PackedConvWeights packed = kd::pack_conv_weights(c.w.view, c.options);
    const Values expected = c.run(reproducible, c.w.view);
    for (kd::Config config : unit_configs()) {
      config.reproducible = true;
      ASSERT_TRUE(same_bits(c.run(config, c.w.view), expected)) << config;
      ASSERT_TRUE(same_bits(c.run(config, packed), expected)) << config;
    }
    c.reset_output();
    for (Index item = 0; item < problem.batch; ++item) {
      kd::ConvOptions options = c.options;
      if (options.residual) options.residual = options.residual->slice(0, item, 1);
      kd::conv2d(kd::RuntimeDispatcher{reproducible}, c.x.view.slice(0, item, 1), packed,
                 c.y.view.slice(0, item, 1), options);
    }
    ASSERT_TRUE(same_bits(values_of(c.y.view), expected));
  }
}

TEST(Conv, ScratchIsBoundedAndTakenOnce) {
  // Ten times the pixels of a 224x224 image: 48 MB, channels-first, so that it must be staged.
  constexpr Index side = 710;
  constexpr Index channels = 24;
  const std::vector<float> input(channels * side * side);
  std::vector<float> output(input.size());
  const auto x = kd::view(input, {1, channels, side, side});
  Configs configs{{.path = kd::Path::Tiled, .max_threads = 1}};
  if (kd::detail::has_blas) configs.push_back({.path = kd::Path::Blas});
  for (const kd::ConvProblem& p :
       std::initializer_list<kd::ConvProblem>{{.filter = 1},
                                              {.filter = 3},
                                              {.filter = 3, .stride = 3},
                                              {.filter = 3, .dilation = 256},
                                              {.filter = 3, .groups = channels}}) {
    const kd::ConvOptions options{.stride = p.stride, .dilation = p.dilation, .groups = p.groups};
    const auto w =
        kd::view(input.data(), {channels, channels / p.groups, p.filter.height, p.filter.width});
    const auto y =
        kd::view(output.data(), kd::conv2d_output_extents(x.extents(), w.extents(), options));
    const kd::PackedConvWeights packed = kd::pack_conv_weights(w, options);
    for (const kd::Config& config : configs) {
      if (config.path == kd::Path::Blas && p.stride == 1) continue;  // one case is slow enough
      const auto call = [&] { kd::conv2d(kd::RuntimeDispatcher{config}, x, packed, y, options); };
      on_new_thread([&] {
        EXPECT_LE(allocations_of(call).bytes, 8U << 20) << p << '\n' << config;
        EXPECT_EQ(allocations_of(call).count, 0U) << p << '\n' << config;
      });
    }
  }
}

TEST(Conv, OutputExtents) {
  EXPECT_EQ(kd::conv2d_output_extents({2, 3, 224, 224}, {64, 3, 7, 7}, {.stride = 2, .padding = 3}),
            (Extents<4>{2, 64, 112, 112}));
  EXPECT_EQ(kd::conv2d_output_extents({1, 4, 9, 9}, {6, 2, 3, 2},
                                      {.padding = {1, 0, 2, 5}, .dilation = {2, 3}, .groups = 2}),
            (Extents<4>{1, 6, 8, 11}));
  EXPECT_TRUE(refuses(
      [] {
        kd::conv2d_output_extents({1, 1, 2, 2}, {1, 1, 3, 3});
      },
      {"3x3", "2x2"}));
}

TEST(Conv, BadInputLeavesTheOutputUntouched) {
  Random random(6);
  const Tensor<float, 4> x(random, {1, 4, 5, 5});
  const Tensor<float, 4> w(random, {6, 4, 3, 3});
  const Tensor<float, 4> y(random, {1, 6, 3, 3});
  const Values before = y.values();
  const auto refused = [&](const auto& weights, const kd::ConvOptions& options, Phrases phrases) {
    EXPECT_TRUE(refuses([&] { kd::conv2d(x.view(), weights, y.view(), options); }, phrases));
    EXPECT_TRUE(holds(y, before));
  };
  refused(w.view(), {.groups = 3}, {"conv2d", "3 groups", "4 input"});
  refused(w.view(), {.groups = 4}, {"4 groups", "6 output"});
  refused(w.view(), {.groups = 0}, {"groups is 0"});
  refused(w.view(), {.groups = 2}, {"weights", "expected 2"});
  refused(w.view(), {.stride = {1, 0}}, {"stride is 1x0"});
  refused(w.view(), {.dilation = 0}, {"dilation is 0x0"});
  refused(w.view(), {.padding = -1}, {"padding is -1"});
  refused(w.view(), {.dilation = 3}, {"7x7", "padded image of 5x5"});
  refused(w.view(), {.padding = 1}, {"y has extents", "1, 6, 5, 5"});
  refused(w.view(), {.bias = kd::view(x.input().data(), {5})}, {"bias"});
  refused(w.view(), {.bias = kd::view(y.input().data(), {6})}, {"y overlaps bias"});
  refused(w.view(), {.residual = x.view()}, {"residual"});
  refused(w.view(), {.residual = y.view().transposed()}, {"y overlaps residual"});
  refused(kd::pack_conv_weights(w.view(), {.groups = 2}), {}, {"groups is 1", "packed for 2"});
  refused(kd::PackedConvWeights{}, {}, {"conv2d"});
  EXPECT_TRUE(refuses([&] { kd::pack_conv_weights(w.view(), {.groups = 4}); }, {"4 groups"}));
}

TEST(ConvFromMemory, DepthwiseKeepsItsBitsOnImagesLargerThanTheCaches) {
  const kd::RuntimeDispatcher dispatcher{{.reproducible = true}};
  constexpr Index channels = 44;
  constexpr Index side = 100;
  const Index batch =
      std::min<Index>(kd::Machine::detect().l3_bytes, 64 << 20) / (4 * channels * side * side) + 1;
  Random random(9);
  const Tensor<float, 4> image(random, {1, side, side, channels}, Storage::Dense, Fill::Reals);
  for (const auto& [filter, step] : {std::pair<Index, Index>{3, 1}, {3, 2}, {5, 2}}) {
    const Tensor<float, 4> weights(random, {channels, 1, filter, filter}, Storage::Dense,
                                   Fill::Reals);
    const Index stride = step;
    const Index padding = filter / 2;
    const Index out = side / stride;
    const auto last_output = [&](Index images) {
      std::vector<float> y(images * out * out * channels);
      kd::conv2d(dispatcher,
                 kd::view(image.view().data(), {images, channels, side, side},
                          {0, 1, side * channels, channels}),
                 weights.view(), kd::view(y, {images, out, out, channels}).permuted({0, 3, 1, 2}),
                 {.stride = stride,
                  .padding = padding,
                  .groups = channels,
                  .activation = kd::Activation::Relu});
      return Values(y.end() - out * out * channels, y.end());
    };
    EXPECT_TRUE(same_bits(last_output(batch), last_output(1))) << stride;
    EXPECT_TRUE(same_bits(last_output(batch / 2 + 1), last_output(1))) << stride;
  }
}

}  // namespace conv_test
