// Convolution, attention and the MLP under `Precision::Fast`, against the same calls under `Full`.
// tests/differential has the random problems, against double precision.
#include <gtest/gtest.h>

#include <cfenv>
#include <kdispatch/kdispatch.hpp>

#include "support/allocations.hpp"
#include "support/fast.hpp"
#include "support/known_weights.hpp"

namespace fast_layers_test {

namespace kd = kdispatch;
using namespace support;
using enum kd::Precision;

constexpr kd::Config in_floats{.reproducible = true};

struct LayerShape {
  kd::ConvProblem conv;
  bool transposed = false;
};

constexpr auto layer_shapes = std::to_array<LayerShape>({
    {{2, 64, 48, {13, 14}, 3, 1, 1}},                       // may take Winograd
    {{1, 3, 32, {30, 33}, 7, 2, 3}},                        // rounds windows
    {{2, 16, 40, {12, 11}, 3, 2, 1}},                       // rounds windows
    {{1, 530, 33, {7, 9}, 1}},                              // has two blocks in a pixel
    {{1, 70, 64, {1, 90}, {1, 7}, 1, {0, 9}, {1, 3}, 2}},   // 1-D, dilated, in groups
    {{1, 48, 32, {1, 70}, {1, 96}, 1, {0, 48}}},            // has several blocks of taps in a row
    {{2, 48, 32, {6, 7}, 4, 2, 1}, true},                   // doubles an image
    {{1, 64, 32, {1, 30}, {1, 16}, {1, 8}, {0, 4}}, true},  // as in a vocoder
    {{1, 24, 64, {6, 7}, 5, 1, 2, 1, 2}, true},             // has few inputs, in groups
});

/// Gaussian, with the channels last in memory unless it is `planar`.
struct Layer {
  Layer(Random& random, const LayerShape& shape, bool planar = false)
      : p(shape.conv),
        transposed(shape.transposed),
        options{p.stride, p.padding, p.dilation, p.groups},
        w(gaussian<4>(random, {transposed ? p.in_channels : p.out_channels,
                               (transposed ? p.out_channels : p.in_channels) / p.groups,
                               p.filter.height, p.filter.width})),
        x(image(random, {p.batch, p.in_channels, p.image.height, p.image.width}, planar)),
        y(image(random,
                transposed
                    ? kd::conv_transpose2d_output_extents(x.extents(), w.view().extents(), options)
                    : kd::conv2d_output_extents(x.extents(), w.view().extents(), options),
                planar)) {}

  using Call = std::function<void(const kd::RuntimeDispatcher&, Index first, Index count)>;

  /// Of `count` images, on raw weights or on those that `packer` packs, and that may be `saved`.
  Call call(const std::optional<kd::Config>& packer, bool saved = false) const {
    const auto stored = [&]<class Weights>(const Weights& weights) {
      return saved ? kd::load_weights<Weights>(kd::save_weights(weights)) : weights;
    };
    const auto forward = [&](const auto& weights) -> Call {
      return [this, weights](const kd::RuntimeDispatcher& on, Index first, Index count) {
        kd::conv2d(on, x.slice(0, first, count), weights, y.slice(0, first, count), options);
      };
    };
    const auto backward = [&](const auto& weights) -> Call {
      return [this, weights](const kd::RuntimeDispatcher& on, Index first, Index count) {
        kd::conv_transpose2d(on, x.slice(0, first, count), weights, y.slice(0, first, count),
                             options);
      };
    };
    if (!packer) return transposed ? backward(w.input()) : forward(w.input());
    const kd::RuntimeDispatcher on{*packer};
    return transposed ? backward(stored(kd::pack_conv_transpose_weights(on, w.input(), options)))
                      : forward(stored(kd::pack_conv_weights(on, w.input(), options)));
  }

  /// Pixel by pixel.
  Values output() const { return values_of(y.permuted({0, 2, 3, 1})); }

  Values run(const kd::Config& config, const std::optional<kd::Config>& packer = {},
             bool saved = false) const {
    fill(y, NAN);
    call(packer, saved)(kd::RuntimeDispatcher{config}, 0, p.batch);
    return output();
  }

  /// Multiplies each pixel by `factor(row, col)`.
  void light(const std::function<double(Index, Index)>& factor) const {
    for (Index row = 0; row < p.image.height; ++row) {
      for (Index col = 0; col < p.image.width; ++col)
        scale_by(x.select(2, row).select(2, col), factor(row, col));
    }
  }

  kd::View<float, 4> image(Random& random, const Extents<4>& e, bool planar) {
    images.push_back(gaussian<4>(random, planar ? e : Extents<4>{e[0], e[2], e[3], e[1]}));
    return planar ? images.back().view() : images.back().view().permuted({0, 3, 1, 2});
  }

  std::vector<Tensor<float, 4>> images;
  const kd::ConvProblem p;
  const bool transposed;
  const kd::ConvOptions options;
  const Tensor<float, 4> w;
  const kd::View<float, 4> x, y;
};

void for_each_layer(Random& random, const std::function<void(const Layer&)>& body) {
  for (const LayerShape& shape : layer_shapes) {
    SCOPED_TRACE(printed(shape.conv, shape.transposed ? " transposed" : ""));
    body(Layer(random, shape, random.one_in(3)));
  }
}

/// Calls `check(output)` for raw and packed weights, with and without `reproducible`.
void for_each_form(const Layer& layer, const std::function<void(const Values&)>& check) {
  for (const kd::Config& config :
       {fast_config, always_rounding, under_fast({.path = kd::Path::Common})}) {
    SCOPED_TRACE(printed(config));
    check(layer.run(config));
    SCOPED_TRACE("packed");
    check(layer.run(config, config));
  }
}

TEST(FastConv, EachPixelIsAccurateOnGaussianData) {
  Random random(1);
  Configs configs = path_configs();
  for (const kd::Config& config : unit_configs()) configs.push_back(config);
  for_each_layer(random, [&](const Layer& layer) {
    const Values expected = layer.run(in_floats);
    for (const kd::Config& config : under_fast_all(configs)) {
      const auto packer = random.among<std::optional<kd::Config>>(
          {std::nullopt, kd::Config{}, config, fast_config});
      const Values found = layer.run(config, packer, random.one_in(2));
      ASSERT_LE(relative_error(found, expected), 3e-4) << config;
      ASSERT_LE(relative_error(found, expected, layer.p.out_channels), 1e-3) << config;
    }
    EXPECT_GT(relative_error(layer.run(always_rounding, always_rounding), expected), beyond_floats);
  });
}

TEST(FastConv, TheBrightnessMayVaryAcrossAnImage) {
  Random random(2);
  const std::vector<std::function<double(Index, Index)>> lights{
      [&](Index /*row*/, Index /*col*/) { return std::pow(10.0, 6 * random.real()); },
      [&](Index /*row*/, Index /*col*/) { return std::pow(10.0, 30 * random.real()); },
      [](Index row, Index col) { return std::pow(2.0, (row + col) % 40); },
      [](Index /*row*/, Index col) { return col < 3   ? 0
                                            : col < 5 ? 1e-4
                                                      : 1; }};
  for (const auto& light : lights) {
    for_each_layer(random, [&](const Layer& layer) {
      layer.light(light);
      const Values expected = layer.run(in_floats);
      for_each_form(layer, [&](const Values& found) {
        EXPECT_LE(relative_error(found, expected, layer.p.out_channels), 1e-3);
      });
    });
  }
}

TEST(FastConv, ImagesAndFiltersMayHaveAnyMagnitude) {
  Random random(3);
  for (const auto& sizes : {std::pair{1e-40, 1e36}, {1e36, 1e-40}, {1e-19, 1e-19}, {1e17, 1e18}}) {
    SCOPED_TRACE(sizes.first);
    for_each_layer(random, [&](const Layer& layer) {
      const Values unscaled = layer.run(in_floats);
      scale_by(layer.x, sizes.first);
      scale_by(layer.w.view(), sizes.second);
      Values expected;
      for (const double value : unscaled) expected.push_back(value * sizes.first * sizes.second);
      for (const kd::Config& config : {fast_config, always_rounding})
        EXPECT_LE(relative_error(layer.run(config, config), expected, layer.p.out_channels), 1e-3);
    });
  }
}

TEST(FastConv, ANanOrAnInfinityReachesOnlyTheOutputsThatDependOnIt) {
  Random random(4);
  for_each_layer(random, [&](const Layer& layer) {
    layer.x(0, 0, 0, 0) = NAN;
    layer.x(0, layer.p.in_channels - 1, layer.p.image.height / 2, layer.p.image.width - 2) =
        INFINITY;
    const Values expected = layer.run(in_floats);
    for_each_form(layer, [&](const Values& found) {
      EXPECT_TRUE(all_agree(found, expected, [](double x, double y) {
        return std::isfinite(y) ? std::abs(x - y) < 0.05 : std::isnan(x) || x == y;
      }));
    });
  });
}

TEST(FastConv, ANanInAFilterReachesOnlyItsOutputChannel) {
  Random random(9);
  for_each_layer(random, [&](const Layer& layer) {
    const Values clean = layer.run(in_floats);
    layer.w.view()(layer.transposed ? 1 : 5, layer.transposed ? 5 : 1, 0, 0) = NAN;
    const Values expected = layer.run(in_floats);
    for_each_form(layer, [&](const Values& found) {
      for (Index at = 0; at < std::ssize(found); ++at) {
        if (at % layer.p.out_channels != 5) {
          ASSERT_NEAR(found[at], clean[at], 0.05) << at;
        } else if (std::isnan(expected[at])) {
          ASSERT_TRUE(std::isnan(found[at])) << at;
        }
      }
    });
  });
}

TEST(FastConv, NoSumOverflowsInAnyRoundingMode) {
  Random random(5);
  for_each_layer(random, [&](const Layer& layer) {
    fill(layer.x, 3);
    fill(layer.w.view(), -5);
    const Values expected = layer.run(in_floats);
    for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
      for_each_q16_tile([&] {
        std::fesetround(mode);
        const Values found = layer.run(always_rounding, always_rounding);
        std::fesetround(FE_TONEAREST);
        EXPECT_TRUE(near(found, expected, 0x1p-9)) << mode;
      });
    }
  });
}

TEST(FastConv, ReproducibleBitsDependOnNoPackingLayoutTileOrBatch) {
  Random random(6);
  Configs configs = unit_configs();
  configs.push_back({.kernel = finely_cut});
  for (const LayerShape& shape : layer_shapes) {
    SCOPED_TRACE(printed(shape.conv, shape.transposed ? " transposed" : ""));
    const std::array<Layer, 2> layers{Layer(random, shape), Layer(random, shape, true)};
    assign(layers[1].x, values_of(layers[0].x));
    assign(layers[1].w.view(), layers[0].w.values());
    const Values expected = layers[0].run(always_rounding);
    for_each_q16_tile([&] {
      for (kd::Config config : under_fast_all(configs)) {
        config.reproducible = true;
        const Layer& layer = layers.at(random.between(0, 1));
        const auto packer = random.among<std::optional<kd::Config>>(
            {std::nullopt, kd::Config{}, config, fast_config});
        const Layer::Call call = layer.call(packer, random.one_in(2));
        const Index images = random.one_in(2) ? 1 : layer.p.batch;
        fill(layer.y, NAN);
        for (Index first = 0; first < layer.p.batch; first += images)
          call(kd::RuntimeDispatcher{config}, first, images);
        ASSERT_TRUE(same_bits(layer.output(), expected))
            << config << "\npacked under " << (packer ? printed(*packer) : "nothing");
      }
    });
  }
}

TEST(FastConv, ReproducibleBitsOnCommonDependOnNoPacking) {
  Random random(8);
  const kd::Config config = under_fast({.path = kd::Path::Common, .reproducible = true});
  for_each_layer(random, [&](const Layer& layer) {
    const Values expected = layer.run(config, config);
    EXPECT_TRUE(same_bits(layer.run(config), expected));
    EXPECT_TRUE(same_bits(layer.run(config, kd::Config{}), expected));
  });
}

TEST(FastConv, ThePlanSaysWhetherTheCallRounds) {
  Random random(7);
  std::vector shapes(layer_shapes.begin(), layer_shapes.end());
  shapes.push_back({{1, 96, 96, 20, 5}});
  shapes.push_back({{1, 40, 3, 9, 3}});
  shapes.push_back({{1, 40, 40, 9, 3, 1, 1, 1, 40}});
  for (LayerShape shape : shapes) {
    shape.conv.weights = kd::ConvWeightsForm::Raw;
    const Layer layer(random, shape);
    const Values expected = layer.run(in_floats);
    for (const kd::Config& config : under_fast_all(path_configs())) {
      const auto check = [&](const auto& problem) {
        const auto plan = kd::RuntimeDispatcher{config}.plan(problem);
        SCOPED_TRACE(printed(problem, '\n', config, '\n', plan));
        EXPECT_EQ(relative_error(layer.run(config), expected) > beyond_floats,
                  plan.precision == Fast);
        EXPECT_EQ(printed(plan).find("precision=fast") != std::string::npos,
                  plan.precision == Fast);
      };
      shape.transposed ? check(kd::ConvTransposeProblem{shape.conv}) : check(shape.conv);
    }
  }
  const kd::ConvProblem large{1, 256, 256, 28, 1};
  EXPECT_EQ(kd::plan(fast_config, large, {}).precision, Fast);
  EXPECT_EQ(kd::plan({}, large, {}).precision, Full);
  EXPECT_EQ(
      kd::plan(always_rounding, kd::ConvProblem{1, 256, 256, 28, 3, 1, 1, 1, 256}, {}).precision,
      Full);
}

TEST(FastConv, ARepeatedCallAllocatesNothing) {
  Random random(8);
  for_each_layer(random, [&](const Layer& layer) {
    for (const bool reproducible : {false, true}) {
      const kd::RuntimeDispatcher on{under_fast({.max_threads = 1, .reproducible = reproducible})};
      for (const Layer::Call& call : {layer.call({}), layer.call(on.config())}) {
        on_new_thread([&] {
          call(on, 0, layer.p.batch);
          EXPECT_EQ(allocations_of([&] { call(on, 0, layer.p.batch); }).count, 0U);
        });
      }
    }
  });
}

struct Attention {
  Attention(Random& random, const kd::SdpaProblem& problem)
      : p(problem),
        q(gaussian<4>(random, {p.batch, p.heads, p.queries, p.head_dim})),
        k(gaussian<4>(random, {p.batch, p.kv_heads, p.keys, p.head_dim})),
        v(gaussian<4>(random, {p.batch, p.kv_heads, p.keys, p.value_dim})),
        out(random, {p.batch, p.heads, p.queries, p.value_dim}, Storage::Padded),
        options{.causal = p.causal, .window = p.window} {}

  void call(const kd::RuntimeDispatcher& on) const {
    kd::sdpa(on, q.input(), k.input(), v.input(), out.view(), options);
  }

  Values run(const kd::Config& config) const {
    fill(out.view(), NAN);
    call(kd::RuntimeDispatcher{config});
    return out.values();
  }

  const kd::SdpaProblem p;
  const Tensor<float, 4> q, k, v, out;
  kd::SdpaOptions options;
};

constexpr kd::SdpaProblem prefill{.queries = 256, .head_dim = 64};

TEST(FastSdpa, EachQueryIsAccurateOnGaussianDataAndThePlanSaysWhetherItRounds) {
  using enum kd::Causal;
  Random random(1);
  for (const kd::SdpaProblem& problem : {prefill,
                                         {1, 2, 1, 131, 131, 128, 128, TopLeft},
                                         {2, 1, 1, 70, 700, 50, 35, BottomRight},
                                         {1, 1, 1, 300, 300, 32, 80, TopLeft, 90},
                                         {1, 4, 2, 1, 300, 64}}) {
    const Attention attention(random, problem);
    const Values expected = attention.run(in_floats);
    for (const kd::Config& config : path_configs()) {
      const auto plan = kd::RuntimeDispatcher{under_fast(config)}.plan(problem);
      SCOPED_TRACE(printed(problem, '\n', config, '\n', plan));
      const Values found = attention.run(under_fast(config));
      EXPECT_LE(relative_error(found, expected, problem.value_dim), 1e-3);
      EXPECT_EQ(relative_error(found, expected) > beyond_floats, plan.precision == Fast);
      EXPECT_EQ(printed(plan).find("precision=fast") != std::string::npos, plan.precision == Fast);
      if (config.path != kd::Path::Common && config.path != kd::Path::Blas && problem.queries > 1)
        continue;
      EXPECT_TRUE(same_bits(found, attention.run(config)));
    }
  }
  EXPECT_EQ(kd::RuntimeDispatcher{fast_config}.plan(prefill).precision == Fast,
            has_fast_instructions());
  EXPECT_EQ(kd::RuntimeDispatcher{}.plan(prefill).precision, Full);
}

TEST(FastSdpa, OperandsMayHaveAnyMagnitude) {
  Random random(2);
  for (const double size : {1e-39, 1e-36, 1e-33, 1e-20, 1e20, 1e36}) {
    for (const bool of_values : {false, true}) {
      const Attention attention(random, prefill);
      scale_by((of_values ? attention.v : attention.q).view(), size);
      if (!of_values) scale_by(attention.k.view(), std::min(1 / size, 1e37));
      EXPECT_LE(relative_error(attention.run(fast_config), attention.run(in_floats), 64), 1e-3)
          << (of_values ? "values" : "queries") << " times " << size;
    }
  }
}

TEST(FastSdpa, NoSumOverflowsInAnyRoundingMode) {
  Random random(3);
  const Attention attention(random, {.queries = 128, .keys = 1100, .head_dim = 64});
  fill(attention.q.view(), 0.5F);
  fill(attention.k.view(), 0.5F);
  fill(attention.v.view(), -3);
  fill(attention.k.view().slice(2, 0, 100), -0.5F);
  fill(attention.v.view().slice(2, 0, 100), 3);
  const Values expected = attention.run(in_floats);
  for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    for_each_q16_tile([&] {
      std::fesetround(mode);
      const Values found = attention.run(fast_config);
      std::fesetround(FE_TONEAREST);
      EXPECT_LE(relative_error(found, expected, 1), 0x1p-9) << mode;
    });
  }
}

TEST(FastSdpa, HiddenKeysAndValuesSpoilNoQuery) {
  Random random(4);
  constexpr Index seen = 141;
  const std::vector<std::int64_t> lengths{seen};
  const Tensor<bool, 4> mask(random, {1, 1, 1, prefill.keys});
  const Tensor<float, 4> bias(random, {1, 1, 1, prefill.keys});
  fill(mask.view(), true);
  fill(mask.view().slice(3, seen, prefill.keys - seen), false);
  fill(bias.view().slice(3, seen, prefill.keys - seen), -INFINITY);
  std::array<kd::SdpaOptions, 4> ways;
  ways[0].causal = kd::Causal::TopLeft;
  ways[1].kv_lengths = kd::view(lengths, {1});
  ways[2].mask = mask.input();
  ways[3].bias = bias.input();
  for (std::size_t way = 0; way < ways.size(); ++way) {
    for (const double size : {3.0, 7.0, 15.0, 60.0, 1e4, 1e30, double{INFINITY}, double{NAN}}) {
      for (const bool of_keys : {false, true}) {
        Attention attention(random, prefill);
        attention.options = ways.at(way);
        Values expected = attention.run(in_floats);
        expected.resize(seen * prefill.value_dim);
        scale_by((of_keys ? attention.k : attention.v).view().slice(2, seen, prefill.keys - seen),
                 size);
        EXPECT_LE(relative_error(attention.run(fast_config), expected, prefill.value_dim), 1e-3)
            << "way " << way << (of_keys ? ", keys times " : ", values times ") << size;
      }
    }
  }
}

// The kernels take keys in steps of four, and a panel's last visible key may lie inside a step.
TEST(FastSdpa, OneNonFiniteElementSpoilsNoEarlierQuery) {
  Random random(6);
  const Attention attention(random, {1, 3, 1, 64, 64, 64, 64, kd::Causal::TopLeft});
  const auto queries_before = [&](Index key, const kd::Config& config) {
    attention.run(config);
    return values_of(attention.out.view().slice(2, 0, key));
  };
  for (Index key = 1; key < 32; ++key) {
    const Values expected = queries_before(key, in_floats);
    for (const float special : {INFINITY, NAN, std::nanf("0x7FFF")}) {
      for (float* const element :
           {&attention.k.view()(0, 0, key, 9), &attention.v.view()(0, 0, key, 9)}) {
        const float before = std::exchange(*element, special);
        for_each_q16_tile([&] {
          EXPECT_LE(relative_error(queries_before(key, fast_config), expected, 64), 1e-3)
              << special << " at key " << key;
        });
        *element = before;
      }
    }
  }
}

TEST(FastSdpa, KeysBeforeTheWindowSpoilNoQuery) {
  Random random(5);
  for (const double size : {1e4, 1e30, double{NAN}}) {
    const Attention attention(random, {1, 1, 1, 256, 256, 64, 64, kd::Causal::TopLeft, 100});
    const auto late_queries = [&](const kd::Config& config) {
      attention.run(config);
      return values_of(attention.out.view().slice(2, 110, 146));
    };
    const Values expected = late_queries(in_floats);
    scale_by(attention.k.view().slice(2, 0, 5), size);
    scale_by(attention.v.view().slice(2, 5, 5), size);
    EXPECT_LE(relative_error(late_queries(fast_config), expected, 64), 1e-3) << size;
  }
}

TEST(FastSdpa, ReproducibleBitsDependOnNoThreadsTileOrBatch) {
  Random random(6);
  const Attention attention(random, {2, 2, 1, 150, 330, 64, 40, kd::Causal::BottomRight});
  const Values expected = attention.run(always_rounding);
  EXPECT_EQ(relative_error(expected, attention.run(in_floats)) > beyond_floats,
            has_fast_instructions());
  for_each_q16_tile([&] {
    for (const kd::Config& config : under_fast_all(reproducible_configs()))
      EXPECT_TRUE(same_bits(attention.run(config), expected)) << config;
  });
  fill(attention.out.view(), NAN);
  for (const Index item : {0, 1}) {
    const auto one = [&](const Tensor<float, 4>& all) { return all.view().slice(0, item, 1); };
    kd::sdpa(kd::RuntimeDispatcher{always_rounding}, one(attention.q), one(attention.k),
             one(attention.v), one(attention.out), attention.options);
  }
  EXPECT_TRUE(same_bits(attention.out.values(), expected));
}

TEST(FastSdpa, ARepeatedCallAllocatesNothing) {
  Random random(7);
  const Attention attention(random, prefill);
  const kd::RuntimeDispatcher on{under_fast({.max_threads = 1})};
  on_new_thread([&] {
    attention.call(on);
    EXPECT_EQ(allocations_of([&] { attention.call(on); }).count, 0U);
  });
}

TEST(FastBlocks, AnAttentionBlockIsAccurateAndItsPlanSaysWhetherItRounds) {
  Random random(1);
  const auto qkv = gaussian<2>(random, {128, 384});
  const auto out = gaussian<2>(random, {128, 128});
  scale_by(qkv.view(), 1 / std::sqrt(128));
  for (const Index seq : {1, 200}) {
    const auto x = gaussian<3>(random, {1, seq, 128});
    const Tensor<float, 3> y(random, {1, seq, 128});
    const auto run = [&](const kd::Config& config) {
      fill(y.view(), NAN);
      kd::attention_block(kd::RuntimeDispatcher{config}, x.input(), qkv.input(), out.input(),
                          y.view(), {.heads = 2});
      return y.values();
    };
    const Values expected = run(in_floats);
    for (const kd::Config& config : under_fast_all(path_configs())) {
      const auto plan = kd::RuntimeDispatcher{config}.plan(
          kd::AttentionBlockProblem{.seq = seq, .model_dim = 128, .heads = 2, .head_dim = 64});
      const Values found = run(config);
      EXPECT_LE(relative_error(found, expected, 128), 1e-3) << config;
      EXPECT_EQ(relative_error(found, expected) > beyond_floats, plan.precision == Fast)
          << seq << ' ' << plan;
    }
  }
}

/// Three experts, the first of which also serves as an MLP.
class FastMlp : public testing::Test {
 protected:
  static constexpr Index tokens = 100;
  static constexpr Index width = 130;
  static constexpr Index inner = 530;

  /// With the same floats for either precision.
  static std::vector<kd::GatedMlp> experts_under(kd::Precision packing) {
    Random source(2);
    std::vector<kd::GatedMlp> experts(3);
    for (kd::GatedMlp& expert : experts) {
      expert.gate = float_weights(source, width, inner, packing).weights;
      expert.up = float_weights(source, width, inner, packing).weights;
      expert.down = float_weights(source, inner, width, packing).weights;
    }
    return experts;
  }

  void SetUp() override { fill_between(random, chosen.view(), 0, 2); }

  void call(const kd::RuntimeDispatcher& on, const std::vector<kd::GatedMlp>& experts, bool mixes,
            Index first = 0, Index count = tokens) const {
    const auto rows = [&](const auto& all) { return all.view().slice(0, first, count); };
    if (!mixes) return kd::gated_mlp(on, rows(x), experts[0], rows(y));
    kd::mixture_of_experts(on, rows(x), experts, rows(chosen), rows(shares), rows(y));
  }

  Values run(const kd::Config& config, const std::vector<kd::GatedMlp>& experts, bool mixes,
             Index at_once = tokens) const {
    fill(y.view(), NAN);
    for (Index first = 0; first < tokens; first += at_once)
      call(kd::RuntimeDispatcher{config}, experts, mixes, first, std::min(at_once, tokens - first));
    return y.values();
  }

  Random random{1};
  const Tensor<float, 2> x = gaussian<2>(random, {tokens, width});
  const Tensor<float, 2> y{random, {tokens, width}};
  const Tensor<std::int64_t, 2> chosen{random, {tokens, 1}};
  const Tensor<float, 2> shares{random, {tokens, 1}};
  const std::vector<kd::GatedMlp> floats = experts_under(Full);
  const std::vector<kd::GatedMlp> codes = experts_under(Fast);
};

TEST_F(FastMlp, EachTokenIsAccurateAndThePlanSaysWhetherItRounds) {
  for (const bool mixes : {false, true}) {
    const Values expected = run(in_floats, floats, mixes);
    for (const kd::Config& config : under_fast_all(path_configs())) {
      const kd::RuntimeDispatcher on{config};
      for (const kd::ElementType type : {kd::ElementType::F32, kd::ElementType::Q16}) {
        SCOPED_TRACE(printed(config, ' ', type, mixes ? " experts" : " MLP"));
        const Values found = run(config, type == kd::ElementType::F32 ? floats : codes, mixes);
        EXPECT_LE(relative_error(found, expected, width), 1e-3);
        // The plan of a mixture assumes an even spread, which floats may round differently for.
        if (mixes && type == kd::ElementType::F32) continue;
        const kd::Precision planned =
            mixes ? on.plan(kd::ExpertsProblem{tokens, 1, 3, width, inner, width, type}).precision
                  : on.plan(kd::GatedMlpProblem{tokens, width, inner, width, type}).precision;
        EXPECT_EQ(relative_error(found, expected) > beyond_floats, planned == Fast);
      }
    }
  }
}

TEST_F(FastMlp, ReproducibleBitsDependOnNoPackingThreadsOrBatch) {
  for (const bool mixes : {false, true}) {
    const Values expected = run(always_rounding, codes, mixes);
    for (const kd::Config& config : under_fast_all(reproducible_configs())) {
      const Index at_once = random.among<Index>({3, 17, tokens});
      EXPECT_TRUE(same_bits(run(config, floats, mixes, at_once), expected)) << config;
      EXPECT_TRUE(same_bits(run(config, codes, mixes, at_once), expected)) << config;
    }
  }
}

TEST_F(FastMlp, ARepeatedCallAllocatesNothing) {
  const kd::RuntimeDispatcher on{under_fast({.max_threads = 1})};
  for (const bool mixes : {false, true}) {
    on_new_thread([&] {
      call(on, codes, mixes);
      EXPECT_EQ(allocations_of([&] { call(on, codes, mixes); }).count, 0U);
    });
  }
}

}  // namespace fast_layers_test
