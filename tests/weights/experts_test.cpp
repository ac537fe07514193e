// mixture_of_experts.

#include "weights/problems.hpp"

namespace {

using namespace differential;

class Experts : public WithProblems {
 protected:
  testing::AssertionResult works(const MlpCase& spec, const Routing& routing,
                                 const Configs& configs = path_configs()) {
    Draw draw(random, Flavour::Plain);
    return is_right(experts_problem(draw, spec, routing), configs);
  }

  /// Operands that a test may change between calls.
  struct Layer {
    Layer(Random& random, const MlpCase& spec, const Routing& routing)
        : biases(random, Flavour::Plain),
          x(random, {spec.rows, spec.inputs}),
          chosen(random, {spec.rows, routing.slots}),
          shares(random, {spec.rows, routing.slots}),
          y(random, {spec.rows, spec.outputs}),
          options(spec.options) {
      while (std::ssize(experts) < routing.experts) experts.push_back(KnownMlp(biases, spec).mlp);
      routing.choose(random, chosen.view());
    }

    void call(const kd::RuntimeDispatcher& on, Index first, Index rows) const {
      const auto part = [&](const auto& whole) { return whole.view().slice(0, first, rows); };
      kd::mixture_of_experts(on, part(x), experts, part(chosen), part(shares), part(y), options);
    }

    Values run(const kd::Config& config) const {
      call(kd::RuntimeDispatcher{config}, 0, x.view().extent(0));
      return y.values();
    }

    Draw biases;
    std::vector<kd::GatedMlp> experts;
    Tensor<float, 2> x;
    Tensor<std::int64_t, 2> chosen;
    Tensor<float, 2> shares;
    Tensor<float, 2> y;
    kd::GatedMlpOptions options;
  };
};

TEST_F(Experts, AreRightInTheFormatsOfRealFiles) {
  for (const GgufType type : {GgufType::Q4_K, GgufType::MXFP4, GgufType::F16}) {
    for (const Activations kind : {Activations::Unrounded, Activations::OnTheGrid}) {
      ASSERT_TRUE(works({.rows = random.among({1, 5}),
                         .gate = maker_of(type),
                         .down = maker_of(GgufType::Q6_K),
                         .activations = kind},
                        {}));
    }
  }
}

// With one expert, or more slots than experts, each token chooses some expert twice.
TEST_F(Experts, AreRightForAnyRoutingAndFormatsInPlaceAndUnderAnyTiling) {
  for (const Routing& routing :
       {Routing{1, 2}, {3, 5}, {40, 2}, {8, 1, 95}, {8, 3, 95}, {4, 2, 100}}) {
    for (const Index rows : {1, 6, 70}) {
      const MlpCase spec{
          .rows = rows, .inputs = 32, .inner = 64, .outputs = 32, .in_place = random.one_in(2)};
      ASSERT_TRUE(works(with_options(random, spec), routing, all_configs()));
    }
  }
}

TEST_F(Experts, AreRightForManyTokensAndManyExperts) {
  const MlpCase spec{.rows = 1100,
                     .inputs = 9,
                     .inner = 8,
                     .outputs = 9,
                     .gate = maker_of(GgufType::F16),
                     .in_place = true,
                     .options = {.beta = 1}};
  EXPECT_TRUE(works(spec, {300, 2}));
  EXPECT_TRUE(works(spec, {5, 3, 98}));
}

TEST_F(Experts, TakeEmptyExtents) {
  for (int trial = 0; trial < 20; ++trial) {
    std::array<Index, 5> extents{3, 32, 64, 19, 2};
    extents[trial % 5] = 0;
    const auto [rows, inputs, inner, outputs, slots] = extents;
    ASSERT_TRUE(works(with_options(random, {rows, inputs, inner, outputs}), {3, slots}));
  }
}

TEST_F(Experts, AreRightUnderEachPolicy) {
  for (int trial = 0; trial < 20; ++trial) {
    Draw draw(random, Flavour::Plain);
    Configs configs = policy_configs(kd::OpKind::MixtureOfExperts);
    configs.push_back({.dispatch = {.force_common_kinds = {kd::OpKind::GatedMlp}}});
    ASSERT_TRUE(is_right(draw_experts(draw), configs));
  }
}

// As floats, 1 is lost beside 2^25, so the sum of these three terms shows whether 1 came last.
TEST_F(Experts, AreSummedInSlotOrder) {
  constexpr std::array terms{0x1p25F, 1.0F, -0x1p25F};
  const auto scalar = [](float value) { return kd::pack_weights(kd::view(&value, {1, 1})); };
  std::vector<kd::GatedMlp> experts(terms.size());
  std::ranges::transform(terms, experts.begin(), [&](float term) {
    return kd::GatedMlp{.gate = scalar(1), .up = scalar(1), .down = scalar(term)};
  });
  for (const Index rows : {6, 120}) {
    const Tensor<float, 2> y(random, {rows, 1});
    std::vector<std::int64_t> chosen;
    Values expected;
    for (std::array order{0, 1, 2}; std::ssize(expected) < rows;
         std::ranges::next_permutation(order)) {
      chosen.insert(chosen.end(), order.begin(), order.end());
      expected.push_back(terms[order[0]] + terms[order[1]] + terms[order[2]]);
    }
    const float one = 1;
    const auto ones = kd::view(&one, {rows, 3}, {0, 0});
    for (const kd::Config& config : all_configs()) {
      kd::mixture_of_experts(kd::RuntimeDispatcher{config}, ones.slice(1, 0, 1), experts,
                             kd::view(chosen, {rows, 3}), ones, y.view(),
                             {.activation = kd::Activation::None});
      ASSERT_TRUE(holds(y, expected)) << config;
    }
  }
}

TEST_F(Experts, ThatNoTokenChoosesAreNeverRead) {
  for (const Index rows : {1, 40}) {
    Layer layer(
        random,
        {.rows = rows, .inputs = 32, .inner = 32, .outputs = 32, .gate = maker_of(GgufType::Q5_0)},
        {5, 2});
    for_each_element(layer.chosen.view(), [&](std::int64_t& at) { at = random.among({1, 3}); });
    const std::vector<kd::GatedMlp> readable = layer.experts;

    // Loading borrows the bytes, which are then made to fault.
    const Guarded file(kd::save_weights(readable[0].gate));
    const auto sealed = kd::load_weights<kd::Weights>(file.bytes);
    const auto pages = file.memory.bytes();
    forbid_pages(pages.data(), pages.size());
    const auto bias = kd::view(file.memory.forbidden<const float>(), {32});
    for (const kd::Config& config : path_configs()) {
      layer.options.quantize_activations = random.one_in(2);
      layer.experts = readable;
      const Values expected = layer.run(config);
      for (const int unchosen : {0, 2, 4})
        layer.experts[unchosen] = {sealed, sealed, sealed, bias, bias, bias};
      ASSERT_TRUE(same_bits(layer.run(config), expected)) << config;
    }
  }
}

TEST_F(Experts, AllocateOnlyInTheirFirstCallHoweverTheRoutingChanges) {
  for (const Index rows : {1, 3, 70}) {
    for (const kd::Config& config : path_configs()) {
      // These take one expert after another, with scratch for the rows that it gets.
      if (config.path == kd::Path::Common || config.path == kd::Path::Blas) continue;
      const MlpCase spec{.rows = rows,
                         .inputs = 256,
                         .inner = 64,
                         .gate = maker_of(random.among(gguf_layouts).type),
                         .down = maker_of(GgufType::Q8_0)};
      Layer layer(random, spec, {6, 2, random.among({0, 100})});
      layer.options.quantize_activations = random.one_in(2);
      layer.run(config);  // the process starts its threads
      on_new_thread([&] {
        const auto call = [&] { layer.call(kd::RuntimeDispatcher{config}, 0, rows); };
        call();
        for (const Routing& routing : {Routing{6, 2}, {1, 2}, {3, 2, 90}, {6, 2}, {6, 2, 100}}) {
          routing.choose(random, layer.chosen.view());
          ASSERT_EQ(allocations_of(call).count, 0U) << rows << " rows on " << config.path << "\n"
                                                    << config;
        }
      });
    }
  }
}

TEST_F(Experts, ReproducibleBitsDependOnNeitherThreadsNorTheOtherTokens) {
  for (int trial = 0; trial < 6; ++trial) {
    const MlpCase spec{.rows = trial < 4 ? 50 : 8, .inputs = trial < 4 ? 32 : 256, .inner = 64};
    Layer layer(random, with_options(random, spec), {4, 3, trial % 3 * 45});
    layer.options.quantize_activations = trial % 2 == 0;
    const auto call = [&](const kd::RuntimeDispatcher& on, Index first, Index rows) {
      layer.call(on, first, rows);
    };
    ASSERT_TRUE(is_reproducible(random, layer.y, call)) << trial;
  }
}

TEST_F(Experts, ShareOneExpertAmongAllThreadsInOneFork) {
  Layer layer(random,
              {.inputs = 64, .inner = 1024, .outputs = 512, .gate = maker_of(GgufType::Q4_0)},
              {2, 1});
  pools::Busy busy{4};
  pools::Watched<pools::Busy> pool{busy};
  const auto on = kd::RuntimeDispatcher{{.kernel = eager}}.on(pool);
  EXPECT_TRUE(on.plan(kd::ExpertsProblem{1, 1, 2, 64, 1024, 512}).fused);
  layer.call(on, 0, 1);
  EXPECT_EQ(pool.runs, 1);
  EXPECT_EQ(pool.most_count, 4);
}

TEST_F(Experts, HaveAKindAndAPlan) {
  kd::ExpertsProblem problem{
      .tokens = 1, .slots = 8, .experts = 32, .inputs = 1024, .inner = 512, .outputs = 768};
  expect_plans_by_policy(kd::OpKind::MixtureOfExperts, problem);
  EXPECT_EQ(printed(kd::OpKind::MixtureOfExperts), "mixture_of_experts");
  EXPECT_TRUE(mentions(printed(problem), {"mixture_of_experts", "32", "1024", "512", "768"}));
  const kd::ExpertsPlan plan = kd::RuntimeDispatcher{{.max_threads = 1}}.plan(problem);
  EXPECT_EQ(plan.threads, 1);
  EXPECT_TRUE(mentions(printed(plan), {plan.reason}));
  EXPECT_FALSE(kd::RuntimeDispatcher{{.path = kd::Path::Common}}.plan(problem).fused);
  problem.slots = -1;
  EXPECT_TRUE(refuses([&] { (void)kd::RuntimeDispatcher{}.plan(problem); }, {"negative"}));
}

TEST_F(Experts, RefuseBadInputBeforeTheyWrite) {
  const Layer layer(random, {.rows = 3, .inputs = 32, .inner = 64, .outputs = 32}, {5, 2});
  fill(layer.chosen.view(), 0);  // an expert must be sound even when no token chooses it
  const Values before = layer.y.values();
  struct Arguments {
    kd::View<const float, 2> x;
    std::vector<kd::GatedMlp> experts;
    kd::View<const std::int64_t, 2> chosen;
    kd::View<const float, 2> shares;
    kd::View<float, 2> y;
    kd::GatedMlpOptions options{};
  };
  const Arguments good{layer.x.view(), layer.experts, layer.chosen.view(), layer.shares.view(),
                       layer.y.view()};
  Arguments next = good;
  const auto refused = [&](Phrases phrases) {
    const auto call = [bad = std::exchange(next, good)] {
      kd::mixture_of_experts(kd::RuntimeDispatcher{}, bad.x, bad.experts, bad.chosen, bad.shares,
                             bad.y, bad.options);
    };
    const testing::AssertionResult named = refuses(call, {"mixture_of_experts"});
    return named ? refuses(call, phrases) : named;
  };

  for (const std::int64_t wrong : {std::int64_t{-2}, std::int64_t{5}, std::int64_t{1} << 32}) {
    layer.chosen.view()(2, 1) = wrong;
    EXPECT_TRUE(refused({"chosen", printed(wrong), "5"}));
  }
  layer.chosen.view()(2, 1) = 0;
  next.experts.clear();
  EXPECT_TRUE(refused({"expert"}));
  Draw draw(random, Flavour::Plain);
  for (const auto& [inputs, inner, outputs] :
       {Extents<3>{96, 64, 32}, {32, 96, 32}, {32, 64, 96}}) {
    next.experts[4] = KnownMlp(draw, {1, inputs, inner, outputs}).mlp;
    EXPECT_TRUE(refused({"4", "96"}));
  }
  next.experts[3].up_bias = good.x.select(0, 0);
  EXPECT_TRUE(refused({"up_bias", "32", "64"}));
  next.experts[3].down_bias = good.y.select(0, 1);
  EXPECT_TRUE(refused({"overlaps", "down_bias"}));
  next.x = good.x.slice(1, 0, 31);
  EXPECT_TRUE(refused({"31", "32"}));
  next.y = good.y.slice(1, 0, 31);
  EXPECT_TRUE(refused({"31", "32"}));
  next.y = good.y.slice(0, 0, 2);
  EXPECT_TRUE(refused({"extents"}));
  next.chosen = good.chosen.slice(0, 0, 2);
  EXPECT_TRUE(refused({"chosen", "extents"}));
  next.shares = good.shares.slice(1, 0, 1);
  EXPECT_TRUE(refused({"shares", "extents"}));
  next.shares = good.y.slice(1, 0, 2);
  EXPECT_TRUE(refused({"y overlaps shares"}));
  next.x = kd::view(good.y.data(), {3, 32}, {1, 3});
  EXPECT_TRUE(refused({"y overlaps x"}));
  next.y = kd::view(good.y.data(), {3, 32}, {0, 1});
  EXPECT_TRUE(refused({"y overlaps itself"}));
  next.options = {.activation = kd::Activation::Relu, .clamped = kd::ClampedSwiglu{}};
  EXPECT_TRUE(refused({"clamped", "relu"}));
  EXPECT_TRUE(same_bits(layer.y.values(), before));
}

}  // namespace
