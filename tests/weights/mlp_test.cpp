// gated_mlp.
#include "weights/problems.hpp"

namespace {

using namespace differential;

class Mlp : public WithProblems {
 protected:
  Problem problem_of(const MlpCase& spec, Flavour flavour = Flavour::Plain) {
    Draw draw(random, flavour);
    return mlp_problem(draw, spec);
  }

  testing::AssertionResult works(const MlpCase& spec, const Configs& configs = path_configs()) {
    return is_right(problem_of(spec), configs);
  }

  /// As `down`, it shows each hidden value alone, where no sum can hide an error in it.
  static KnownWeights identity(Random& /*random*/, Index k, Index n) {
    std::vector<std::int8_t> codes(k * n);
    for (Index i = 0; i < n; ++i) codes[i * n + i] = 1;
    const float one = 1;
    const auto scales = kd::view(&one, {(k + 31) / 32, n}, {0, 0});
    return known(kd::import_quantized_weights(kd::view(codes, {k, n}), scales),
                 Values(codes.begin(), codes.end()));
  }
};

TEST_F(Mlp, IsRightInEachFormat) {
  for (const GgufLayout& layout : gguf_layouts) {
    const Index depth = 96 % layout.weights == 0 ? 96 : 256;
    const WeightsMaker maker = maker_of(layout.type);
    for (const Activations kind : {Activations::Unrounded, Activations::OnTheGrid}) {
      ASSERT_TRUE(works({.inputs = depth, .inner = depth, .gate = maker, .activations = kind}));
      ASSERT_TRUE(works({.rows = random.among({3, 18}),
                         .inputs = depth,
                         .inner = 37,
                         .outputs = 37,
                         .gate = maker,
                         .down = identity,
                         .activations = kind}));
    }
  }
}

TEST_F(Mlp, ThePairTakesTheGatesEntryInATuningTable) {
  // Every hidden value is silu(64) * 64, which is 4096 in floats.
  const std::vector<float> ones(64 * 96, 1);
  const kd::Weights wide = kd::pack_weights(kd::view(ones, {64, 96}));
  const kd::GatedMlp mlp{wide, wide, kd::pack_weights(kd::view(ones.data(), {96, 1}))};
  const auto forks_with = [&](const kd::TunedChoice& choice) {
    struct Pool {
      static int threads() { return 2; }
      void run(int count, const std::function<void(int)>& body) {
        ++forks;
        for (int i = 0; i < count; ++i) body(i);
      }
      int forks = 0;
    } pool;
    const std::array entries{kd::TuningEntry{
        kd::MatmulProblem{.m = 64, .n = 96, .k = 64, .b = kd::Layout::Packed}, choice}};
    std::vector<float> y(64);
    const kd::RuntimeDispatcher dispatcher{{.kernel = {.par_threshold = 1 << 30}},
                                           kd::TuningTable(entries)};
    const auto x = kd::view(ones.data(), {64, 64});
    kd::gated_mlp(choice.path == kd::Path::Blas ? dispatcher : dispatcher.on(pool), x, mlp,
                  kd::view(y, {64, 1}));
    EXPECT_EQ(y, std::vector<float>(64, 96 * 4096)) << choice;
    return pool.forks;
  };
  EXPECT_EQ(forks_with({}), 0);
  EXPECT_EQ(forks_with({.path = kd::Path::Tiled, .threads = 2}), 1);
  forks_with({.path = kd::Path::Blas});  // the BLAS cannot take a pair
}

// Each of these prepares A in a way of its own.
TEST_F(Mlp, TakesGateAndUpOfDifferentFormats) {
  const std::vector<WeightsMaker> makers{maker_of(GgufType::F32),  maker_of(GgufType::BF16),
                                         maker_of(GgufType::Q5_1), maker_of(GgufType::Q4_K),
                                         maker_of(GgufType::Q6_K), quantized_weights};
  for (const WeightsMaker& gate : makers) {
    for (const WeightsMaker& up : makers) {
      ASSERT_TRUE(works({.rows = random.among({1, 2, 17}),
                         .inner = 21,
                         .outputs = 21,
                         .gate = gate,
                         .up = up,
                         .down = identity,
                         .activations = Activations::OnTheGrid}));
    }
  }
}

TEST_F(Mlp, TakesGateAndUpThatAreJoinedAtDifferentPlacesOrCutFromOneMatrix) {
  const auto joined_at = [](Index cut) {
    return [cut](Random& source, Index k, Index n) {
      return joined({gguf_weights(source, GgufType::Q4_K, k, cut),
                     gguf_weights(source, GgufType::Q8_0, k, n - cut)});
    };
  };
  const KnownWeights both = gguf_weights(random, GgufType::MXFP4, 256, 128);
  const auto half_from = [&](Index first) {
    return [&both, first](Random&, Index, Index n) { return sliced(both, first, n); };
  };
  for (const Index rows : {1, 18}) {
    for (const Activations kind : {Activations::Unrounded, Activations::OnTheGrid}) {
      MlpCase spec{.rows = rows,
                   .inner = 64,
                   .outputs = 64,
                   .gate = joined_at(5),
                   .up = joined_at(40),
                   .down = identity,
                   .activations = kind};
      ASSERT_TRUE(works(spec));
      spec.gate = half_from(0);
      spec.up = half_from(64);
      ASSERT_TRUE(works(spec));
    }
  }
}

TEST_F(Mlp, AppliesEachActivationToTheGateAlone) {
  for (const kd::Activation activation : activations) {
    ASSERT_TRUE(works({.rows = 5,
                       .inputs = 32,
                       .inner = 35,
                       .outputs = 35,
                       .gate = maker_of(GgufType::Q4_0),
                       .down = identity,
                       .amplitude = 4,
                       .options = {.activation = activation}}));
  }
}

TEST_F(Mlp, ClampsTheGateFromAboveAndUpFromBothSides) {
  static_assert(kd::ClampedSwiglu{}.limit == 7 && kd::ClampedSwiglu{}.alpha == 1.702F);
  for (const kd::ClampedSwiglu clamped : {kd::ClampedSwiglu{}, {.limit = 2, .alpha = 0.5F}}) {
    for (const float amplitude : {1.0F, 8.0F, 256.0F}) {
      const MlpCase spec{.rows = random.among({2, 18}),
                         .inputs = 32,
                         .inner = 35,
                         .outputs = 35,
                         .gate = maker_of(GgufType::MXFP4),
                         .down = identity,
                         .amplitude = amplitude,
                         .options = {.clamped = clamped}};
      ASSERT_TRUE(works(spec));
      ASSERT_TRUE(is_right(problem_of(spec, Flavour::NonFinite)));
    }
  }
}

TEST_F(Mlp, IsRightInPlaceAndAcrossBlocksUnderAnyTiling) {
  for (const auto& [rows, width, inner] :
       {Extents<3>{1, 256, 512}, {3, 64, 2336}, {35, 96, 160}, {300, 32, 64}, {1100, 9, 20}}) {
    for (const bool in_place : {false, true}) {
      const MlpCase spec{
          .rows = rows, .inputs = width, .inner = inner, .outputs = width, .in_place = in_place};
      ASSERT_TRUE(works(with_options(random, spec), all_configs()));
    }
  }
}

TEST_F(Mlp, TakesBatchesAndEmptyExtents) {
  for (int trial = 0; trial < 30; ++trial) {
    std::array<Index, 5> extents{random.between(1, 7), 32, 64, 19, random.between(1, 3)};
    if (trial < 20) extents[trial % 5] = 0;
    const auto [rows, inputs, inner, outputs, batch] = extents;
    ASSERT_TRUE(works(with_options(random, {rows, inputs, inner, outputs, batch})));
  }
}

TEST_F(Mlp, WithNoInputsGatesTheBiasesInEachFormat) {
  for (const GgufLayout& layout : gguf_layouts) {
    for (const Index rows : {1, 3, 50}) {
      for (int trial = 0; trial < 3; ++trial) {
        ASSERT_TRUE(works(with_options(random, {.rows = rows,
                                                .inputs = 0,
                                                .inner = 32,
                                                .gate = maker_of(layout.type),
                                                .down = maker_of(GgufType::F32)})));
      }
    }
  }
}

TEST_F(Mlp, IsRightUnderEachPolicy) {
  for (int trial = 0; trial < 20; ++trial) {
    Draw draw(random, Flavour::Plain);
    ASSERT_TRUE(is_right(draw_gated_mlp(draw), policy_configs(kd::OpKind::GatedMlp)));
  }
}

TEST_F(Mlp, WithFewRowsIsOneForkUnlessItIsForcedIntoItsParts) {
  const kd::Config native{.kernel = eager};
  const kd::Config common{.kernel = eager,
                          .dispatch = {.force_common_kinds = {kd::OpKind::GatedMlp}}};
  const kd::GatedMlpProblem shape{.rows = 2, .inputs = 256, .inner = 256, .outputs = 256};
  EXPECT_TRUE(kd::RuntimeDispatcher{native}.plan(shape).fused);
  EXPECT_FALSE(kd::RuntimeDispatcher{common}.plan(shape).fused);
  for (const WeightsMaker& maker : {maker_of(GgufType::Q4_K), WeightsMaker(any_weights)}) {
    const Problem problem =
        problem_of(with_options(random, {.rows = 2, .outputs = 256, .gate = maker}));
    EXPECT_EQ(forks_of(problem, native), 1);
    EXPECT_GE(forks_of(problem, common), 3);
  }
}

TEST_F(Mlp, HasAKindAndAPlan) {
  const kd::GatedMlpProblem problem{.rows = 1, .inputs = 2048, .inner = 8192, .outputs = 1024};
  expect_plans_by_policy(kd::OpKind::GatedMlp, problem);
  EXPECT_EQ(printed(kd::OpKind::GatedMlp), "gated_mlp");
  EXPECT_TRUE(mentions(printed(problem), {"gated_mlp", "2048", "8192", "1024"}));
  const pools::Busy pool;
  const kd::GatedMlpPlan plan = kd::RuntimeDispatcher{}.on(pool).plan(problem);
  EXPECT_EQ(plan.threads, pool.size);
  EXPECT_TRUE(mentions(printed(plan), {"fused", plan.reason}));
  EXPECT_EQ(kd::RuntimeDispatcher{{.max_threads = 1}}.plan(problem).threads, 1);
  EXPECT_TRUE(refuses(
      [] {
        (void)kd::RuntimeDispatcher{}.plan(kd::GatedMlpProblem{1, 1, -1, 1});
      },
      {"negative"}));
}

TEST_F(Mlp, ReproducibleBitsDependOnNeitherThreadsNorRows) {
  for (int trial = 0; trial < 6; ++trial) {
    const MlpCase spec = with_options(random, {.rows = trial < 2 ? 70 : 12,
                                               .inputs = trial < 2 ? 32 : 256,
                                               .inner = trial % 2 == 0 ? 96 : 256});
    Draw draw(random, Flavour::Plain);
    const KnownMlp known(draw, spec);
    const Tensor<float, 2> x(random, {spec.rows, spec.inputs});
    const Tensor<float, 2> y(random, {spec.rows, spec.outputs});
    kd::GatedMlpOptions options = spec.options;
    options.quantize_activations = trial % 3 != 0;
    const auto call = [&](const kd::RuntimeDispatcher& on, Index first, Index rows) {
      kd::gated_mlp(on, x.view().slice(0, first, rows), known.mlp, y.view().slice(0, first, rows),
                    options);
    };
    ASSERT_TRUE(is_reproducible(random, y, call)) << trial;
  }
}

TEST_F(Mlp, RefusesBadInputBeforeItWrites) {
  const auto weights = [&](Index k, Index n) {
    return gguf_weights(random, GgufType::Q4_0, k, n).weights;
  };
  const kd::GatedMlp good{.gate = weights(32, 64), .up = weights(32, 64), .down = weights(64, 32)};
  const Tensor<float, 2> inputs(random, {3, 96});
  const Tensor<float, 2> outputs(random, {3, 96});
  const Values before = outputs.values();
  const auto x = inputs.view().slice(1, 0, 32);
  const auto y = outputs.view().slice(1, 0, 32);
  const auto call = [](const kd::View<float, 2>& from, const kd::GatedMlp& mlp,
                       const kd::View<float, 2>& to, const kd::GatedMlpOptions& options = {}) {
    return [=] { kd::gated_mlp(kd::RuntimeDispatcher{}, from, mlp, to, options); };
  };
  const auto with = [&](auto kd::GatedMlp::*member, const auto& value) {
    kd::GatedMlp changed = good;
    changed.*member = value;
    return call(x, changed, y);
  };
  const auto row = [](const Tensor<float, 2>& of, Index count) {
    return of.input().select(0, 0).slice(0, 0, count);
  };
  using kd::GatedMlp;
  EXPECT_TRUE(refuses(call(inputs.view(), good, y), {"gated_mlp", "96", "32"}));
  EXPECT_TRUE(refuses(call(x, good, outputs.view()), {"gated_mlp", "96", "32"}));
  EXPECT_TRUE(refuses(call(x.slice(0, 0, 2), good, y), {"gated_mlp", "extents"}));
  EXPECT_TRUE(refuses(with(&GatedMlp::up, weights(96, 64)), {"gated_mlp", "up", "96"}));
  EXPECT_TRUE(refuses(with(&GatedMlp::up, weights(32, 65)), {"up", "65", "64"}));
  EXPECT_TRUE(refuses(with(&GatedMlp::down, weights(96, 32)), {"down", "96", "64"}));
  EXPECT_TRUE(refuses(with(&GatedMlp::gate, kd::Weights()), {"gated_mlp"}));
  EXPECT_TRUE(refuses(with(&GatedMlp::gate_bias, row(inputs, 63)), {"gate_bias", "63", "64"}));
  EXPECT_TRUE(refuses(with(&GatedMlp::up_bias, row(inputs, 32)), {"up_bias", "32", "64"}));
  EXPECT_TRUE(refuses(with(&GatedMlp::down_bias, row(inputs, 64)), {"down_bias", "64", "32"}));
  EXPECT_TRUE(refuses(with(&GatedMlp::gate_bias, row(outputs, 64)), {"overlaps", "gate_bias"}));
  EXPECT_TRUE(refuses(with(&GatedMlp::up_bias, row(outputs, 64)), {"overlaps", "up_bias"}));
  EXPECT_TRUE(refuses(with(&GatedMlp::down_bias, row(outputs, 32)), {"overlaps", "down_bias"}));
  EXPECT_TRUE(refuses(call(outputs.view().slice(1, 1, 32), good, y), {"y overlaps x"}));
  EXPECT_TRUE(refuses(call(x, good, kd::view(y.data(), {3, 32}, {0, 1})), {"y overlaps itself"}));
  EXPECT_TRUE(refuses(call(x, good, y, {.activation = kd::Activation{99}}), {"activation", "99"}));
  EXPECT_TRUE(refuses(
      call(x, good, y, {.activation = kd::Activation::Gelu, .clamped = kd::ClampedSwiglu{}}),
      {"gated_mlp", "clamped", "gelu"}));
  for (const float wrong : {-1.0F, NAN}) {
    EXPECT_TRUE(refuses(call(x, good, y, {.clamped = kd::ClampedSwiglu{wrong}}), {"limit"}));
    EXPECT_TRUE(refuses(call(x, good, y, {.clamped = kd::ClampedSwiglu{7, wrong}}), {"alpha"}));
  }
  EXPECT_TRUE(same_bits(outputs.values(), before));
}

}  // namespace
