// Tuning tables, and the tuner's logic. Which candidate wins is a matter for the benchmarks.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>
#include <kdispatch/tune.hpp>
#include <vector>

#include "support/checks.hpp"

namespace tuning_test {

namespace kd = kdispatch;
using namespace support;
using enum kd::Path;

constexpr kd::MatmulProblem product{.m = 100, .n = 200, .k = 300};
constexpr kd::SdpaProblem attention{.heads = 2, .queries = 50, .head_dim = 16};
constexpr kd::ConvProblem convolution{
    .in_channels = 16, .out_channels = 16, .image = 20, .filter = 3};
constexpr kd::TileConfig odd_tile{1, 1, 2, 3, 2, 1, 2};
constexpr kd::StaticTuningTable compiled_in{std::array{
    kd::TuningEntry{product, {Tiled, 1, odd_tile}}, kd::TuningEntry{attention, {Simd, 1}},
    kd::TuningEntry{convolution,
                    {Tiled, 1, {}, {}, kd::UnitStrategy::fixed(kd::UnitTiling::Wide)}}}};

static_assert(compiled_in.find(product)->tile == odd_tile);
static_assert(compiled_in.find(kd::MatmulProblem{.m = 100, .n = 200, .k = 301}) == nullptr);

template <class D>
void expect_tuned_plans(const D& dispatcher) {
  EXPECT_EQ(dispatcher.plan(product).tile, odd_tile);
  EXPECT_EQ(dispatcher.plan(product).threads, 1);
  EXPECT_TRUE(mentions(printed(dispatcher.plan(product)), {"tuning table"}));
  EXPECT_EQ(dispatcher.plan(attention).path, Simd);
  EXPECT_EQ(dispatcher.plan(convolution).tiling, kd::detail::preset_tiling(kd::UnitTiling::Wide));
  const kd::MatmulProblem other{.m = 100, .n = 200, .k = 300, .b = kd::Layout::Packed};
  EXPECT_EQ(printed(dispatcher.plan(other)), printed(kd::Dispatcher<>{}.plan(other)));
}

TEST(TuningTable, SteersBothDispatchers) {
  expect_tuned_plans(kd::Dispatcher<kd::Config{}, &compiled_in>{});
  expect_tuned_plans(kd::RuntimeDispatcher{{}, kd::TuningTable(compiled_in.entries())});
}

TEST(TuningTable, YieldsToWhatTheConfigForcesOrForbids) {
  const auto plan = [](const kd::Config& config, const kd::TunedChoice& choice) {
    return kd::RuntimeDispatcher{config,
                                 kd::TuningTable(std::array{kd::TuningEntry{product, choice}})}
        .plan(product);
  };
  EXPECT_EQ(plan({.path = Simd}, {Tiled}).path, Simd);
  EXPECT_EQ(plan({.dispatch = {kd::KernelDispatchPolicy::ForceCommon}}, {Tiled}).path, Common);
  EXPECT_EQ(plan({.max_threads = 1}, {Tiled, 64}).threads, 1);
  EXPECT_EQ(plan({.reproducible = true}, {Blas}).path, Tiled);
}

TEST(TuningTable, FindsEachOfManyEntriesAndTheLaterOfTwo) {
  std::vector<kd::TuningEntry> entries;
  for (int i = 1; i <= 1000; ++i)
    entries.push_back({kd::MatmulProblem{i % 10, i / 10, 64}, {Simd, i}});
  entries.push_back({entries[0].problem, {Simd, 7}});
  const kd::TuningTable table(entries);
  for (int i = 1; i <= 1000; ++i) {
    ASSERT_NE(table.find(kd::MatmulProblem{i % 10, i / 10, 64}), nullptr);
    EXPECT_EQ(table.find(kd::MatmulProblem{i % 10, i / 10, 64})->threads, i == 1 ? 7 : i);
    EXPECT_EQ(table.find(kd::MatmulProblem{i % 10, i / 10, 65}), nullptr);
  }
}

TEST(TuningTable, RefusesABadEntry) {
  const std::array entries{kd::TuningEntry{product, {Tiled, 1, {.grid_x = 1}}}};
  EXPECT_TRUE(refuses([&] { kd::TuningTable{entries}; }, {"tuning table", "m=100"}));
}

template <class Problem>
void expect_candidates_keep_the_bits(const Problem& problem) {
  const kd::detail::Workload workload = kd::detail::workload_for(problem);
  const kd::Config config{.reproducible = true};
  const Values expected = workload.result(kd::RuntimeDispatcher{config});
  const auto candidates = kd::detail::first_candidates(problem, {.threads = 4});
  EXPECT_GE(candidates.size(), 6U);
  for (const kd::TunedChoice& choice : candidates) {
    const kd::TuningTable table(std::array{kd::TuningEntry{problem, choice}});
    EXPECT_TRUE(same_bits(workload.result(kd::RuntimeDispatcher{config, table}), expected))
        << choice;
  }
}

TEST(Tuner, NoCandidateChangesAReproducibleResult) {
  expect_candidates_keep_the_bits(product);
  expect_candidates_keep_the_bits(attention);
  expect_candidates_keep_the_bits(convolution);
}

TEST(Tuner, NeverPicksACandidateWithAWrongResult) {
  // Every candidate takes no time at all, and is wrong.
  const auto is_default = [](const kd::RuntimeDispatcher& dispatcher) {
    return dispatcher.config() == kd::Config{};
  };
  int timed_candidates = 0;
  const kd::detail::Workload workload{[&](const kd::RuntimeDispatcher& dispatcher) {
                                        timed_candidates += is_default(dispatcher) ? 0 : 1;
                                      },
                                      [&](const kd::RuntimeDispatcher& dispatcher) {
                                        return Values{is_default(dispatcher) ? 1 : 1.01};
                                      }};
  const kd::TuneResult result =
      kd::detail::Search(product, {}, workload).run(kd::detail::seconds_now() + 0.3);
  EXPECT_EQ(result.entry.choice, kd::TunedChoice{});
  EXPECT_EQ(timed_candidates, 0);
}

TEST(Tuner, AWinMustExceedTheNoise) {
  const auto wins = [](double ratio, double noise, int pairs) {
    kd::detail::Race race;
    for (int i = 0; i < pairs; ++i) race.add(1, ratio + noise * (2.0 * i / pairs - 1));
    return race.challenger_won(0.015);
  };
  EXPECT_TRUE(wins(0.95, 0.01, 20));
  EXPECT_FALSE(wins(0.95, 0.2, 20));
  EXPECT_FALSE(wins(0.95, 0.01, 3));
  EXPECT_FALSE(wins(0.99, 0, 100));
}

TEST(Tuner, GivesAnEntryThatATableTakes) {
  for (const kd::TunableProblem& problem :
       std::array<kd::TunableProblem, 3>{product, attention, convolution}) {
    const kd::TuneResult result = kd::tune(problem, {.seconds = 0.05});
    EXPECT_EQ(result.entry.problem, problem);
    EXPECT_GT(result.tuned_seconds, 0);
    EXPECT_LE(result.tuned_seconds, result.default_seconds);
    EXPECT_EQ(kd::TuningTable(std::array{result.entry}).entries().size(), 1U);
  }
}

TEST(Tuner, RefusesWhatItCannotRun) {
  EXPECT_TRUE(refuses([] { kd::tune(product, {.seconds = 0}); }, {"seconds"}));
  EXPECT_TRUE(refuses([] { kd::tune(kd::MatmulProblem{0, 4, 4}); }, {"nothing to compute"}));
  EXPECT_TRUE(refuses([] { kd::tune(kd::MatmulProblem{1 << 20, 1 << 20, 4}); }, {"too large"}));
  EXPECT_TRUE(refuses([] { kd::tune(kd::SdpaProblem{1, 3, 2, 4, 4, 4}); }, {"kv_heads"}));
  constexpr kd::MatmulProblem deep{.m = 1, .n = 4, .k = 70000, .type = kd::ElementType::I8};
  EXPECT_TRUE(refuses([&] { kd::tune(deep); }, {"too large", "65793"}));
}

TEST(Tuner, TriesCandidatesForEveryWeightFormat) {
  using enum kd::ElementType;
  for (const kd::ElementType type : {BF16, F16, I8, Q8, Q4}) {
    const kd::MatmulProblem problem{.m = 20,
                                    .n = 70,
                                    .k = 64,
                                    .type = type,
                                    .b = kd::Layout::Packed,
                                    .quantize_activations = type == Q4 || type == BF16};
    const kd::TuneResult result = kd::tune(problem, {.seconds = 0.05});
    EXPECT_EQ(result.entry.problem, kd::TunableProblem{problem});
    EXPECT_GT(result.tuned_seconds, 0);
    EXPECT_GT(kd::detail::first_candidates(problem, {}).size(), 1U);
  }
}

TEST(TuningOfQuantizedWeights, AnEntryServesBothModesUnlessTheOtherHasItsOwn) {
  const kd::MatmulProblem exact{
      .m = 2, .n = 70, .k = 64, .type = kd::ElementType::Q4, .b = kd::Layout::Packed};
  kd::MatmulProblem rounded = exact;
  rounded.quantize_activations = true;
  const auto path = [](const kd::MatmulProblem& problem,
                       const std::vector<kd::TuningEntry>& entries) {
    return kd::RuntimeDispatcher{{}, kd::TuningTable(entries)}.plan(problem).path;
  };
  EXPECT_EQ(path(rounded, {{exact, {kd::Path::Tiled}}}), kd::Path::Tiled);
  EXPECT_EQ(path(exact, {{rounded, {kd::Path::Tiled}}}), kd::Path::Simd);
  EXPECT_EQ(path(rounded, {{rounded, {kd::Path::Simd}}, {exact, {kd::Path::Tiled}}}),
            kd::Path::Simd);
}

TEST(Tuner, StatesItsProblemAsACallWould) {
  kd::ConvProblem strided = convolution;
  strided.stride = 2;
  const kd::TuneResult result = kd::tune(strided, {.seconds = 0.01});
  strided.weights = kd::ConvWeightsForm::Packed;
  EXPECT_EQ(result.entry.problem, kd::TunableProblem{strided});
}

}  // namespace tuning_test
