#include <gtest/gtest.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "support/allocations.hpp"
#include "support/block_case.hpp"
#include "support/configs.hpp"
#include "support/environment.hpp"
#include "support/threads.hpp"

namespace attention_block_test {

namespace kd = kdispatch;
using namespace support;

BlockCase random_case(Random& random) {
  BlockCase spec{.batch = random.between(1, 3),
                 .seq = random.among({1, 1, 1, 2, 3, 8, 17, 33, 65}),
                 .model_dim = random.among({1, 7, 32, 50, 130}),
                 .kv_heads = random.between(1, 2),
                 .head_dim = random.among({1, 2, 8, 16, 19, 32}),
                 .any_layout = !random.one_in(4),
                 .packed_qkv = random.one_in(2),
                 .packed_out = random.one_in(2),
                 .in_place = random.one_in(4)};
  spec.heads = spec.kv_heads * random.between(1, 3);
  if (!spec.in_place) spec.out_dim = random.among({1, 5, 48, 70});
  return spec;
}

/// Each path fused and separate, and the ways to force the block or its parts to the common form.
Configs block_configs() {
  using enum kd::OpKind;
  Configs configs{fused({.kernel = eager}),
                  {.dispatch = {.force_common_kinds = {AttentionBlock}}},
                  fused({.kernel = eager, .dispatch = {.force_common_kinds = {Sdpa, Rope}}}),
                  fused({.kernel = eager,
                         .tile = smallest_tiles,
                         .load = load_combinations.back(),
                         .path = kd::Path::Tiled})};
  for (const kd::Config& config : path_configs()) {
    configs.insert(configs.end(), {fused(config), separate(config)});
  }
  return configs;
}

class AttentionBlock : public testing::Test {
 protected:
  Random random{12};
};

TEST_F(AttentionBlock, OptionsInCombination) {
  for (int round = 0; round < 150; ++round) {
    BlockOperands block(random, random_case(random));
    block.add_random_options();
    ASSERT_TRUE(block.is_right(block_configs()));
  }
}

TEST_F(AttentionBlock, NoKvHeadsMeansAsManyAsHeads) {
  BlockOperands block(random, {.seq = 5, .heads = 3, .kv_heads = 3});
  block.options.kv_heads = 0;
  EXPECT_TRUE(block.is_right({{}}));
}

TEST_F(AttentionBlock, EmptyExtents) {
  for (const BlockCase& spec : {BlockCase{.batch = 0},
                                {.seq = 0},
                                {.model_dim = 0, .out_dim = 3},
                                {.out_dim = 0},
                                {.head_dim = 0}}) {
    BlockOperands block(random, spec);
    block.add_qkv_bias();
    block.add_out_bias();
    block.add_rope(spec.head_dim / 2);
    EXPECT_TRUE(block.is_right(block_configs()));
    block.add_ragged_cache(4);
    EXPECT_TRUE(block.is_right(block_configs()));
  }
}

TEST_F(AttentionBlock, PaddingIsNeverAKey) {
  BlockOperands block(random, {.seq = 2});
  const std::int64_t real = 1;
  block.options.sdpa = {.causal = kd::Causal::BottomRight, .q_lengths = kd::view(&real, {1})};
  const Values expected = block.run({}).y;
  fill(block.x.view().select(1, 1), not_a_number);
  for (const kd::Config& config : block_configs()) {
    EXPECT_TRUE(near(block.run(config).y, expected, BlockOperands::tolerance)) << config;
  }
}

TEST_F(AttentionBlock, AllocatesNothingAsTheCacheFills) {
  BlockOperands block(random, {.any_layout = true});
  block.add_cache(2000, {1999});
  on_new_thread([&] {
    const kd::Config config{.reproducible = true};  // the same paths on every target
    block.lengths[0] = 0;
    block.call(config);
    for (const std::int64_t held : {100, 600, 1999}) {
      block.lengths[0] = held;
      EXPECT_EQ(allocations_of([&] { block.call(config); }).count, 0U) << held;
    }
  });
}

TEST_F(AttentionBlock, BetaAddsWhatTheOutputHeld) {
  BlockOperands block(random, {.batch = 2, .seq = 5, .in_place = true});
  block.add_out_bias();
  for (const kd::Config& config : block_configs()) {
    block.options.beta = 0;
    Values expected = block.run(config).y;
    const Values held = block.x.values();
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] -= 2 * held[i];
    block.options.beta = -2;
    block.run(config);
    EXPECT_TRUE(holds(block.y, expected, BlockOperands::tolerance)) << config;
  }
}

TEST_F(AttentionBlock, FusedAndSeparateGiveTheSameBits) {
  Configs configs = path_configs();
  configs.push_back({.kernel = eager});
  for (int round = 0; round < 60; ++round) {
    BlockOperands block(random, random_case(random));
    block.add_random_options();
    for (const kd::Config& config : configs) {
      ASSERT_TRUE(same_bits(block.run(fused(config)), block.run(separate(config))))
          << block.description() << '\n'
          << config;
    }
  }
}

TEST_F(AttentionBlock, TokenByTokenEqualsOneCausalPrefill) {
  constexpr Index tokens = 70;
  for (const Index window : {0, 9}) {
    BlockOperands block(random, {.batch = 2, .seq = tokens});
    block.add_qkv_bias();
    block.add_rope(4);
    block.options.sdpa = {.causal = kd::Causal::BottomRight, .window = window};
    const Values without_cache = block.run({}).y;
    block.add_cache(tokens, {0, 0});
    ASSERT_TRUE(block.is_right({{}}));
    const Values prefilled_cache = block.outputs().cache;
    for (const kd::Config& config : block_configs()) {
      block.reset();
      for (Index token = 0; token < tokens; ++token) {
        std::fill(block.lengths.begin(), block.lengths.end(), token);
        kd::attention_block(kd::RuntimeDispatcher{config}, block.x.view().slice(1, token, 1),
                            block.qkv_weights.input(), block.out_weights.input(),
                            block.y.view().slice(1, token, 1), block.options);
      }
      EXPECT_TRUE(holds(block.y, without_cache, BlockOperands::tolerance)) << config;
      EXPECT_TRUE(near(block.outputs().cache, prefilled_cache, BlockOperands::tolerance)) << config;
    }
  }
}

TEST_F(AttentionBlock, ReproducibleGivesTheSameBitsOnAnyThreadsPathAndPacking) {
  for (int round = 0; round < 30; ++round) {
    BlockOperands block(random, random_case(random));
    block.add_random_options();
    const BlockOutputs first = block.run({.reproducible = true});
    for (const kd::Config& config : reproducible_configs()) {
      block.spec.packed_qkv = random.one_in(2);
      block.spec.packed_out = random.one_in(2);
      for (const kd::Config& form : {fused(config), separate(config)}) {
        ASSERT_TRUE(same_bits(block.run(form), first)) << block.description() << '\n' << form;
      }
    }
  }
}

TEST_F(AttentionBlock, ReproducibleGivesTheSameBitsAloneAndInABatch) {
  const kd::RuntimeDispatcher dispatcher{{.kernel = eager, .reproducible = true}};
  for (const Index seq : {1, 3, 20}) {
    BlockOperands block(random, {.batch = 12, .seq = seq});
    block.add_rope(4);
    block.add_ragged_cache(700);
    block.options.sdpa.causal = kd::Causal::BottomRight;
    const BlockOutputs together = block.run(dispatcher.config());
    block.reset();
    for (Index item = 0; item < block.spec.batch; ++item) {
      const auto one = [&](const auto& all) { return all.slice(0, item, 1); };
      const kd::KvCache& cache = *block.options.cache;
      kd::AttentionBlockOptions options = block.options;
      options.cache = {one(cache.k), one(cache.v), one(cache.lengths)};
      kd::attention_block(dispatcher, one(block.x.view()), block.qkv_weights.input(),
                          block.out_weights.input(), one(block.y.view()), options);
    }
    EXPECT_TRUE(same_bits(block.outputs(), together)) << block.description();
  }
}

TEST_F(AttentionBlock, AllocatesNothingAfterTheFirstCall) {
  for (int round = 0; round < 6; ++round) {
    BlockOperands block(random, random_case(random));
    block.add_random_options();
    for (const kd::Config& config : block_configs()) {
      on_new_thread([&] {
        block.run(config);
        EXPECT_EQ(allocations_of([&] { block.call(config); }).count, 0U)
            << block.description() << '\n'
            << config;
      });
    }
  }
}

TEST(AttentionBlockPlan, FusesUpToTheThreshold) {
  const auto plan = [](const kd::Config& config, Index batch, Index seq) {
    const kd::AttentionBlockProblem problem{
        .batch = batch, .seq = seq, .model_dim = 384, .heads = 12, .head_dim = 32};
    return kd::plan(config, problem, {.threads = 8});
  };
  constexpr Index threshold = kd::KernelConfig{}.fuse_attn_threshold;
  EXPECT_TRUE(mentions(printed(plan({}, 1, threshold)), {" fused ", "fuse_attn_threshold"}));
  EXPECT_TRUE(mentions(printed(plan({}, 1, threshold + 1)), {" separate ", "fuse_attn_threshold"}));
  EXPECT_TRUE(plan({.kernel = {.fuse_attn_threshold = 12}}, 3, 4).fused);
  EXPECT_FALSE(plan({.kernel = {.fuse_attn_threshold = 11}}, 3, 4).fused);
  EXPECT_FALSE(plan({.path = kd::Path::Common}, 1, 1).fused);
  EXPECT_FALSE(
      plan({.dispatch = {.force_common_kinds = {kd::OpKind::AttentionBlock}}}, 1, 1).fused);
  EXPECT_TRUE(refuses([&] { plan({}, 1, -1); }, {"seq=-1"}));
}

[[noreturn]] void run_block_and_exit(Index seq) {
  Random random(1);
  BlockOperands(random, {.seq = seq}).run({.max_threads = 1, .reproducible = true});
  std::_Exit(0);
}

TEST(AttentionBlockDeathTest, TheVerboseLineSaysWhetherItFused) {
  const ScopedVariable verbose("KDISPATCH_VERBOSE", "1");
  constexpr Index threshold = kd::KernelConfig{}.fuse_attn_threshold;
  const auto line = [](Index seq, const char* form) {
    return printed("kdispatch: attention_block batch=1 seq=", seq, " [^\n]* ", form,
                   " [^\n]* us\n$");
  };
  EXPECT_EXIT(run_block_and_exit(threshold), testing::ExitedWithCode(0), line(threshold, "fused"));
  EXPECT_EXIT(run_block_and_exit(threshold + 1), testing::ExitedWithCode(0),
              line(threshold + 1, "separate"));
}

testing::AssertionResult fused_calls_are_right(int seed) {
  Random random(seed);
  BlockOperands block(random, {.batch = 2, .seq = random.between(1, 12), .any_layout = true});
  block.add_random_options();
  return block.is_right(Configs(4, fused({.kernel = eager})));
}

TEST(FusedCallers, ManyThreadsAtOnce) {
  on_threads(6, [](int thread) {
    for (int round = 0; round < 6; ++round) EXPECT_TRUE(fused_calls_are_right(6 * thread + round));
  });
}

TEST(FusedCallers, InsideTheirOwnTasks) {
  tbb::parallel_for(0, 40, [](int task) { EXPECT_TRUE(fused_calls_are_right(task)); });
}

TEST(FusedCallers, InsideAnArenaOfOneThread) {
  tbb::task_arena(1).execute([] { EXPECT_TRUE(fused_calls_are_right(1)); });
}

TEST(FusedCallers, ACancelledTaskStillGetsItsWholeOutput) {
  tbb::task_group group;
  group.run_and_wait([&] {
    group.cancel();
    EXPECT_TRUE(fused_calls_are_right(2));
  });
}

/// Each test spoils a part of a good call: 2 sequences of 3 tokens, 4 + 2 + 2 heads of 8.
class AttentionBlockErrors : public AttentionBlock {
 protected:
  struct Call {
    kd::View<float, 3> x;
    kd::View<const float, 2> qkv;
    kd::View<const float, 2> out;
    kd::View<float, 3> y;
    kd::AttentionBlockOptions options;
  };

  AttentionBlockErrors() {
    block.add_rope(4);
    block.add_cache(10, {2, 7});
  }

  /// Also checks that y and the cache are as they were.
  testing::AssertionResult refused(const std::function<void(Call&)>& spoil, Phrases words) {
    Call call{block.x.view(), block.qkv_weights.view(), block.out_weights.view(), block.y.view(),
              block.options};
    spoil(call);
    const BlockOutputs before = block.outputs();
    for (const kd::Config& config : {fused({}), separate({})}) {
      const auto attempt = [&] {
        kd::attention_block(kd::RuntimeDispatcher{config}, call.x, call.qkv, call.out, call.y,
                            call.options);
      };
      testing::AssertionResult result = refuses(attempt, words);
      if (result) result = refuses(attempt, {"attention_block: "});
      if (result) result = same_bits(block.outputs(), before);
      if (!result) return result;
    }
    return testing::AssertionSuccess();
  }

  auto lengths(std::int64_t first, std::int64_t second) {
    lengths_ = {first, second};
    return kd::view(lengths_, {2});
  }

  BlockOperands block{random, {.batch = 2, .seq = 3}};

 private:
  std::array<std::int64_t, 2> lengths_{};
};

TEST_F(AttentionBlockErrors, HeadCountsAndExtents) {
  EXPECT_TRUE(refused([](Call& c) { c.options.kv_heads = 3; }, {"3", "do not divide", "4"}));
  EXPECT_TRUE(refused([](Call& c) { c.options.heads = 0; }, {"heads is 0"}));
  EXPECT_TRUE(refused([](Call& c) { c.options.kv_heads = -2; }, {"kv_heads -2"}));
  EXPECT_TRUE(refused([](Call& c) { c.options.heads = 6; }, {"qkv_weights", "[24, 64]", "divide"}));
  EXPECT_TRUE(refused([](Call& c) { c.x = c.x.slice(2, 0, 23); }, {"qkv_weights", "23 rows"}));
  EXPECT_TRUE(refused([](Call& c) { c.out = c.out.slice(0, 0, 31); }, {"out_weights", "32 rows"}));
  EXPECT_TRUE(refused([](Call& c) { c.y = c.y.slice(1, 0, 2); }, {"y has", "[2, 3, 24]"}));
  EXPECT_TRUE(
      refused([](Call& c) { c.options.qkv_bias = c.out.select(0, 0); }, {"qkv_bias", "[64]"}));
  EXPECT_TRUE(
      refused([](Call& c) { c.options.out_bias = c.qkv.select(0, 0); }, {"out_bias", "[24]"}));
}

TEST_F(AttentionBlockErrors, TheCache) {
  const auto held = [&](std::int64_t first, std::int64_t second) {
    return [=, this](Call& c) { c.options.cache->lengths = lengths(first, second); };
  };
  EXPECT_TRUE(refused(held(2, 8), {"cache is full", "sequence 1", "8 of 10", "adds 3"}));
  EXPECT_TRUE(refused(held(2, 11), {"cache.lengths[1] is 11", "10"}));
  EXPECT_TRUE(refused(held(-1, 0), {"cache.lengths[0] is -1"}));
  EXPECT_TRUE(refused([](Call& c) { c.options.cache->lengths = {}; }, {"cache.lengths", "[2]"}));
  EXPECT_TRUE(refused([](Call& c) { c.options.cache->k = c.options.cache->k.slice(1, 0, 1); },
                      {"cache.k has", "[2, 2, 10, 8]"}));
  EXPECT_TRUE(refused([](Call& c) { c.options.cache->v = c.options.cache->v.slice(2, 0, 9); },
                      {"cache.v has", "[2, 2, 10, 8]"}));
  EXPECT_TRUE(refused([&](Call& c) { c.options.sdpa.kv_lengths = lengths(1, 1); },
                      {"kv_lengths", "with a cache"}));
}

TEST_F(AttentionBlockErrors, RopeAndAttentionOptions) {
  const auto with = [](const kd::SdpaOptions& sdpa) {
    return [=](Call& c) { c.options.sdpa = sdpa; };
  };
  const std::array<bool, 3> mask{};
  EXPECT_TRUE(refused(with({.causal = kd::Causal::BottomRight, .window = -2}), {"window is -2"}));
  EXPECT_TRUE(refused(with({.window = 2}), {"with a cache", "window", "causal"}));
  EXPECT_TRUE(refused(with({.mask = kd::view(mask, {1, 1, 1, 3})}),
                      {"mask", "broadcast", "[2, 4, 3, 10]"}));
  EXPECT_TRUE(
      refused(with({.bias = block.x.view().reshaped({2, 3, 3, 8})}), {"bias", "broadcast"}));
  EXPECT_TRUE(refused(with({.softcap = -1}), {"softcap is -1"}));
  EXPECT_TRUE(refused(with({.q_lengths = lengths(3, 4)}), {"q_lengths[1] is 4"}));
  EXPECT_TRUE(
      refused([](Call& c) { c.options.frequencies = c.out.select(0, 0); }, {"frequencies has 24"}));
  EXPECT_TRUE(refused([](Call& c) { c.options.rope.style = kd::RopeStyle{7}; }, {"style 7"}));
  block.options.positions = lengths(0, 0).reshaped({1, 2});
  EXPECT_TRUE(refused([](Call& /*c*/) {}, {"positions", "[2, 3]"}));
  EXPECT_TRUE(refused([](Call& c) { c.options.frequencies.reset(); }, {"no frequencies"}));
}

TEST_F(AttentionBlockErrors, Overlaps) {
  const auto rows_at = [](float* data) { return kd::view(data, {2, 3, 24}); };
  const kd::KvCache cache = *block.options.cache;
  EXPECT_TRUE(refused(
      [](Call& c) {
        c.y = kd::view(c.y.data(), {2, 3, 24}, {0, 24, 1});
      },
      {"y overlaps itself"}));
  EXPECT_TRUE(refused(
      [](Call& c) {
        c.x = kd::view(c.y.data(), {2, 3, 24}, {24, 48, 1});
      },
      {"y overlaps x"}));
  EXPECT_TRUE(refused([&](Call& c) { c.y = rows_at(block.qkv_weights.view().data()); },
                      {"y overlaps qkv_weights"}));
  EXPECT_TRUE(refused([](Call& c) { c.options.out_bias = kd::view(c.y.data(), {24}); },
                      {"y overlaps out_bias"}));
  EXPECT_TRUE(
      refused([&](Call& c) { c.options.cache->v = cache.k; }, {"cache.k overlaps cache.v"}));
  EXPECT_TRUE(refused([&](Call& c) { c.x = rows_at(cache.k.data()); }, {"cache.k overlaps x"}));
  EXPECT_TRUE(refused([&](Call& c) { c.y = rows_at(cache.v.data()); }, {"cache.v overlaps y"}));
}

TEST(OutputGate, MultipliesTheOutputBeforeItsProjection) {
  constexpr Index heads = 4, dim = 8, width = heads * dim, kv = 2 * 2 * dim, tokens = 11;
  Random random(4);
  const Tensor<float, 3> x(random, {2, tokens, 6}), attended(random, {2, tokens, width}),
      y(random, {2, tokens, 5});
  const Tensor<float, 2> after_v(random, {6, 2 * width + kv}), after_q(random, {6, 2 * width + kv});
  const Tensor<float, 2> identity(random, {width, width}), out(random, {width, 5});
  const Tensor<float, 1> frequencies(random, {3}), gamma(random, {dim});
  fill(identity.view(), 0);
  for (Index i = 0; i < width; ++i) identity.view()(i, i) = 1;
  const auto gate = after_v.view().slice(1, width + kv, width);
  const auto pairs = after_q.view().slice(1, 0, 2 * width).reshaped({6, heads, 2, dim});
  kd::copy(after_v.view().slice(1, 0, width).reshaped({6, heads, dim}), pairs.select(2, 0));
  kd::copy(gate.reshaped({6, heads, dim}), pairs.select(2, 1));
  kd::copy(after_v.view().slice(1, width, kv), after_q.view().slice(1, 2 * width, kv));

  kd::AttentionBlockOptions options{
      .heads = heads, .kv_heads = 2, .frequencies = frequencies.view(), .q_norm = gamma.view()};
  kd::attention_block(x.view(), after_v.input().slice(1, 0, width + kv), identity.input(),
                      attended.view(), options);
  Values gated = reference::matmul(x.view(), gate.reshaped({1, 6, width}), attended.view());
  const Values plain = attended.values();
  for (std::size_t i = 0; i < gated.size(); ++i) gated[i] = plain[i] / (1 + std::exp(-gated[i]));
  assign(attended.view(), gated);
  const Values expected =
      reference::matmul(attended.view(), out.view().reshaped({1, width, 5}), y.view());
  for (kd::Config config : path_configs()) {
    config.kernel.fuse_attn_threshold = config.max_threads == 1 ? 0 : 100;
    for (const kd::OutputGate place : {kd::OutputGate::AfterV, kd::OutputGate::AfterEachQ}) {
      options.output_gate = place;
      const auto weights = (place == kd::OutputGate::AfterV ? after_v : after_q).input();
      fill(y.view(), NAN);
      kd::attention_block(kd::RuntimeDispatcher{config}, x.view(), weights, out.input(), y.view(),
                          options);
      EXPECT_TRUE(holds(y, expected, 1e-5)) << config;
    }
  }

  const std::array<std::int64_t, 2> lengths{tokens, 3};
  options.sdpa.q_lengths = kd::view(lengths, {2});
  x.view()(1, 5, 0) = NAN;
  kd::attention_block(x.view(), after_q.input(), out.input(), y.view(), options);
  EXPECT_EQ(y.view()(1, 5, 0), 0) << "a padded token";
}

}  // namespace attention_block_test
