// Tuning tables, and the tuner's logic. Which candidate wins is a matter for the benchmarks.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>
#include <kdispatch/tune.hpp>
#include <set>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/fast.hpp"
#include "support/gguf.hpp"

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
void expect_candidates_keep_the_bits(const Problem& problem,
                                     const kd::Config& config = {.reproducible = true}) {
  const kd::detail::Workload workload = kd::detail::workload_for(problem);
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
    kd::detail::PairedTimes times;
    for (int i = 0; i < pairs; ++i) times.add(1, ratio + noise * (2.0 * i / pairs - 1));
    return times.challenger_won(0.015);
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
  constexpr kd::MatmulProblem partial{.m = 1, .n = 4, .k = 288, .type = kd::ElementType::Q4_K};
  EXPECT_TRUE(refuses([&] { kd::tune(partial); }, {"k is 288", "q4_k", "multiple of 256"}));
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

TEST(TuningOfGgufWeights, EveryFormatGivesFiniteResultsThatAreNotZero) {
  for (std::size_t row = 0; row < kd::detail::formats.size(); ++row) {
    const auto type = static_cast<kd::ElementType>(row);
    if (!kd::detail::is_gguf(type)) continue;
    // There are so many blocks that random bytes would make some scale infinite.
    const kd::MatmulProblem problem{1, 500, 1024, 1, type, {}, kd::Layout::Packed};
    for (const double value : kd::detail::workload_for(problem).result(kd::RuntimeDispatcher{}))
      ASSERT_TRUE(std::isnormal(value)) << type;
  }
}

void expect_different_schedules_that_agree(const kd::MatmulProblem& problem) {
  const kd::detail::Workload workload = kd::detail::workload_for(problem);
  const Values expected = workload.result(kd::RuntimeDispatcher{});
  const kd::Machine machine{.threads = 2};
  auto candidates = kd::detail::first_candidates(problem, machine);
  for (const auto& choice :
       kd::detail::neighbours({Tiled, 1, kd::best_tile_config(problem, machine)}, problem))
    candidates.push_back(choice);
  std::set<std::string> schedules;
  for (const kd::TunedChoice& choice : candidates) {
    const kd::Config config = kd::detail::with_choice<kd::MatmulProblem>({}, choice, machine);
    if (!schedules.insert(printed(kd::plan(config, problem, machine).schedule)).second) continue;
    EXPECT_TRUE(kd::detail::agree(workload.result(kd::RuntimeDispatcher{config}), expected))
        << problem << ": " << choice;
  }
  EXPECT_GE(schedules.size(), 4U) << problem;
}

TEST(TuningOfGgufWeights, CandidatesDifferForFewAndForManyRows) {
  using enum kd::ElementType;
  for (const kd::ElementType type : {Q4_K, Q6_K, Q5_1, MXFP4}) {
    for (const Index rows : {1, 70}) {
      for (const bool quantize : {false, true}) {
        expect_different_schedules_that_agree(
            {rows, 130, 768, 1, type, {}, kd::Layout::Packed, false, quantize});
      }
    }
  }
}

/// Runs its two workers one after the other.
struct CountingPool {
  int forks = 0;

  int threads() const { return 2; }
  template <class Body>
  void run(int count, const Body& body) {
    ++forks;
    for (int worker = 0; worker < count; ++worker) body(worker);
  }
};

TEST(TuningOfGgufWeights, ARealCallFindsTheTunersEntry) {
  Random random(1);
  const GgufTensor tensor(random, kd::GgufType::Q4_K, 256, 128);
  const kd::Weights weights = kd::import_gguf_weights(kd::GgufType::Q4_K, tensor.bytes, {256, 128});
  for (const Index rows : {1, 70}) {
    const std::vector<float> a(rows * 256, 1);
    std::vector<float> c(rows * 128);
    // The config keeps the call on one thread, unless it finds the entry, which asks for two.
    const auto finds = [&](const kd::TunableProblem& problem, bool quantize) {
      CountingPool pool;
      const kd::RuntimeDispatcher dispatcher{
          {.kernel = {.par_threshold = kd::detail::max_index}},
          kd::TuningTable(std::array{kd::TuningEntry{problem, {Simd, 2}}})};
      kd::matmul(dispatcher.on(pool), kd::view(a.data(), {rows, 256}), weights,
                 kd::view(c.data(), {rows, 128}), {.quantize_activations = quantize});
      return pool.forks > 0;
    };
    for (const bool quantize : {false, true}) {
      const kd::MatmulProblem asked{.m = rows,
                                    .n = 128,
                                    .k = 256,
                                    .type = kd::ElementType::Q4_K,
                                    .quantize_activations = quantize};
      const kd::TuneResult result = kd::tune(asked, {.seconds = 0.02});
      EXPECT_GT(result.tuned_seconds, 0);
      EXPECT_TRUE(finds(result.entry.problem, true)) << asked;
      EXPECT_EQ(finds(result.entry.problem, false), !quantize) << asked;
    }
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

TEST(TuningUnderFast, NoCandidateChangesAReproducibleResult) {
  expect_candidates_keep_the_bits(product, always_rounding);
  expect_candidates_keep_the_bits(attention, always_rounding);
  expect_candidates_keep_the_bits(convolution, always_rounding);
}

TEST(TuningUnderFast, GivesMatmulEntriesThatOnlyAFastCallFinds) {
  for (const kd::Layout b : {kd::Layout::RowMajor, kd::Layout::Packed}) {
    const kd::MatmulProblem asked{.m = 128, .n = 256, .k = 256, .b = b};
    // Where no instruction is faster, raw floats are rounded only under `reproducible`.
    const kd::Config config = under_fast({.reproducible = !has_fast_instructions()});
    const kd::TuneResult result = kd::tune(asked, {.seconds = 0.05, .config = config});
    EXPECT_GT(result.tuned_seconds, 0);
    const auto tuned = std::get<kd::MatmulProblem>(result.entry.problem);
    EXPECT_EQ(tuned.type, kd::ElementType::Q16);
    EXPECT_EQ(tuned.b, b);

    const kd::TuningTable table(std::array{kd::TuningEntry{tuned, {Tiled, 1, odd_tile}}});
    const kd::MatmulProblem called = b == kd::Layout::Packed ? tuned : asked;
    EXPECT_EQ((kd::RuntimeDispatcher{config, table}.plan(called).tile), odd_tile);
    EXPECT_NE((kd::RuntimeDispatcher{{}, table}.plan(asked).tile), odd_tile);
  }
}

TEST(TuningUnderFast, AnEntryForFloatsDoesNotSteerACallThatRounds) {
  const kd::TuningTable table(compiled_in.entries());
  const kd::MatmulPlan plan = kd::RuntimeDispatcher{always_rounding, table}.plan(product);
  EXPECT_EQ(plan.precision, kd::Precision::Fast);
  EXPECT_NE(plan.tile, odd_tile);
}

TEST(TuningUnderFast, RunsAttentionAndConvolution) {
  for (const kd::TunableProblem& problem : std::array<kd::TunableProblem, 2>{
           kd::SdpaProblem{.queries = 128, .head_dim = 64}, kd::ConvProblem{1, 64, 64, 12, 3}}) {
    const kd::TuneResult result = kd::tune(problem, {.seconds = 0.05, .config = fast_config});
    EXPECT_EQ(result.entry.problem, problem);
    EXPECT_GT(result.tuned_seconds, 0);
    EXPECT_LE(result.tuned_seconds, result.default_seconds);
  }
}

TEST(Tuner, StatesItsProblemAsACallWould) {
  kd::ConvProblem strided = convolution;
  strided.stride = 2;
  const kd::TuneResult result = kd::tune(strided, {.seconds = 0.01});
  strided.weights = kd::ConvWeightsForm::Packed;
  EXPECT_EQ(result.entry.problem, kd::TunableProblem{strided});
}

}  // namespace tuning_test
