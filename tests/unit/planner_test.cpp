// The planner is a pure function, so these tests describe machines that they do not run on.
#include <gtest/gtest.h>
#include <limits>

#include <algorithm>
#include <kdispatch/plan/plan.hpp>
#include <set>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"

namespace planner_test {

namespace kd = kdispatch;
using namespace support;
using enum kd::KernelDispatchPolicy;
using kd::Path;

constexpr kd::Machine server{.threads = 16};
constexpr kd::Machine no_vectors{
    .threads = 16, .isa = kd::Isa::Scalar, .cpu = kd::Cpu("no_vectors")};
constexpr kd::MatmulProblem large{.m = 1024, .n = 1024, .k = 1024};
constexpr kd::MatmulProblem one_row{.m = 1, .n = 1024, .k = 1024};
constexpr kd::SdpaProblem prefill{.heads = 8, .queries = 512, .head_dim = 64};
constexpr kd::SdpaProblem decode{.heads = 8, .queries = 1, .keys = 512, .head_dim = 64};
constexpr kd::RowProblem softmax{.op = kd::OpKind::Softmax, .rows = 512, .cols = 512};

static_assert(kd::plan({}, one_row, server).path == Path::Simd);

TEST(Planner, AutoPicksEachNativePath) {
  const Path without_vectors = kd::detail::has_blas ? Path::Blas : Path::Tiled;
  EXPECT_EQ(kd::plan({}, one_row, server).path, Path::Simd);
  EXPECT_EQ(kd::plan({}, large, server).path, Path::Tiled);
  EXPECT_EQ(kd::plan({}, large, no_vectors).path, without_vectors);
  EXPECT_EQ(kd::plan({}, decode, server).path, Path::Simd);
  EXPECT_EQ(kd::plan({}, prefill, server).path, Path::Tiled);
  EXPECT_EQ(kd::plan({}, prefill, no_vectors).path, without_vectors);
  EXPECT_EQ(kd::plan({}, large, {.isa = kd::Isa::Scalar}).path, Path::Tiled);
  EXPECT_EQ(kd::plan({}, softmax, no_vectors).path, Path::Simd);
}

TEST(Planner, AutoAvoidsBlasThatWouldBreakTheConfig) {
  for (const kd::Config& config : {kd::Config{.max_threads = 4}, {.reproducible = true}}) {
    EXPECT_EQ(kd::plan(config, large, no_vectors).path, Path::Tiled) << config;
    EXPECT_EQ(kd::plan(config, prefill, no_vectors).path, Path::Tiled) << config;
  }
  kd::Machine small_pool = no_vectors;
  small_pool.blas_threads = 4;
  EXPECT_EQ(kd::plan({.max_threads = 4}, large, small_pool).path == Path::Blas,
            kd::detail::has_blas);
}

TEST(Planner, NativeKindsBeatCommonKindsWhichBeatThePolicy) {
  constexpr kd::OpKindSet matmul{kd::OpKind::Matmul};
  constexpr kd::OpKindSet other{kd::OpKind::Sdpa};
  const auto path = [](const kd::KernelDispatchConfig& dispatch) {
    return kd::plan({.dispatch = dispatch}, large, server).path;
  };
  for (const auto policy : {PreferNative, ForceCommon, ForceNative}) {
    EXPECT_EQ(path({policy, other, other}), policy == ForceCommon ? Path::Common : Path::Tiled);
    EXPECT_EQ(path({policy, matmul, other}), Path::Common);
    EXPECT_EQ(path({policy, matmul, matmul}), Path::Tiled);
  }
}

TEST(Planner, AForcedPathBeatsThePolicy) {
  for (const Path path : {Path::Simd, Path::Blas, Path::Tiled, Path::Common}) {
    if (path == Path::Blas && !kd::detail::has_blas) continue;
    for (const auto policy : {ForceCommon, ForceNative}) {
      const kd::Config config{.dispatch = {policy}, .path = path};
      EXPECT_EQ(kd::plan(config, one_row, server).path, path);
      EXPECT_EQ(kd::plan(config, prefill, server).path, path);
    }
  }
}

TEST(Planner, AnOpThatLacksTheForcedPathPlansAsAutoAndSaysSo) {
  const kd::Plan plan = kd::plan({.path = Path::Tiled}, softmax, server);
  EXPECT_EQ(plan.path, Path::Simd);
  EXPECT_TRUE(mentions(printed(plan), {"Simd", "lacks the forced path"}));
  EXPECT_EQ(kd::plan({.dispatch = {ForceCommon}, .path = Path::Tiled}, softmax, server).path,
            Path::Common);
  EXPECT_FALSE(kd::plan({.path = Path::Simd}, softmax, server).lacks_forced_path);
}

TEST(Planner, APrintedPlanSaysWhatAndWhy) {
  EXPECT_TRUE(mentions(printed(kd::plan({}, one_row, server)), {"Simd", "neon_seq_threshold"}));
  EXPECT_TRUE(mentions(printed(kd::plan({}, large, server)), {"Tiled", "threads=16", "grid="}));
  EXPECT_TRUE(mentions(printed(kd::plan({}, decode, server)), {"kernel=decode"}));
}

TEST(Planner, RefusesNegativeExtents) {
  EXPECT_TRUE(refuses([] { kd::plan({}, kd::MatmulProblem{.m = -1}, server); }, {"m=-1"}));
  EXPECT_TRUE(refuses([] { kd::plan({}, kd::SdpaProblem{.keys = -1}, server); }, {"keys=-1"}));
  EXPECT_TRUE(refuses([] { kd::plan({}, kd::RowProblem{.cols = -1}, server); }, {"cols=-1"}));
}

TEST(Knobs, SeqThresholdCountsAllRowsThatMeetOneB) {
  const auto path = [](const auto& problem) {
    return kd::plan({.kernel = {.neon_seq_threshold = 40}}, problem, server).path;
  };
  using Problem = kd::MatmulProblem;
  EXPECT_EQ(path(Problem{.m = 39, .n = 512, .k = 512}), Path::Simd);
  EXPECT_EQ(path(Problem{.m = 40, .n = 512, .k = 512}), Path::Tiled);
  EXPECT_EQ(path(Problem{.m = 10, .n = 512, .k = 512, .batch = 4}), Path::Simd);
  EXPECT_EQ(path(Problem{.m = 10, .n = 512, .k = 512, .batch = 4, .shared_b = true}), Path::Tiled);
  EXPECT_EQ(path(kd::SdpaProblem{.batch = 3, .queries = 13, .head_dim = 64}), Path::Simd);
  EXPECT_EQ(path(kd::SdpaProblem{.batch = 4, .queries = 10, .head_dim = 64}), Path::Tiled);
}

TEST(Knobs, ParThresholdAndMaxThreadsSetTheThreads) {
  const auto check = [](const auto& problem) {
    EXPECT_EQ(kd::plan({.kernel = eager}, problem, server).threads, 16) << problem;
    EXPECT_EQ(kd::plan({.kernel = {.par_threshold = Index{1} << 40}}, problem, server).threads, 1);
    EXPECT_EQ(kd::plan({.kernel = eager, .max_threads = 2}, problem, server).threads, 2);
    EXPECT_EQ(kd::plan({.kernel = eager, .max_threads = 99}, problem, server).threads, 16);
  };
  check(large);
  check(one_row);
  check(prefill);
  check(softmax);
  EXPECT_EQ(kd::plan({.kernel = {.par_threshold = 512 * 512 + 1}}, softmax, server).threads, 1);
  EXPECT_GT(kd::plan({.kernel = {.par_threshold = Index{512} * 512}}, softmax, server).threads, 1);
}

TEST(Knobs, QueriesPickTheAttentionKernelWhateverTheBatch) {
  for (const Index batch : {1, 64}) {
    for (kd::SdpaProblem problem : {decode, prefill}) {
      problem.batch = batch;
      EXPECT_EQ(kd::plan({}, problem, server).decode, problem.queries == 1) << problem;
    }
  }
}

TEST(Knobs, EveryTileFieldChangesTheBlocking) {
  const auto schedule = [](const kd::TileConfig& tile) {
    const kd::MatmulPlan plan = kd::plan({.tile = tile}, large, server);
    EXPECT_EQ(plan.tile, tile);
    const auto blocking = kd::detail::blocking_for(plan.tile, large, server);
    std::string text = printed(blocking.kc, ' ', blocking.mc, ' ', blocking.nc);
    for (Index site = 0; site < blocking.sites(); ++site) {
      text += printed(' ', blocking.site(site)[0].begin, ',', blocking.site(site)[1].begin);
    }
    return text;
  };
  using Tile = kd::TileConfig;
  constexpr Tile base{2, 2, 4, 4, 2, 1, 1};
  std::set<std::string> schedules{schedule(base)};
  for (const auto field : {&Tile::grid_x, &Tile::grid_y, &Tile::per_core_m, &Tile::per_core_n,
                           &Tile::in0_block_w, &Tile::out_subblock_h, &Tile::out_subblock_w}) {
    Tile changed = base;
    changed.*field *= 2;
    EXPECT_TRUE(schedules.insert(schedule(changed)).second) << changed;
  }
}

TEST(Knobs, LoadersCountAgainstMaxThreads) {
  for (const auto load : load_combinations) {
    for (int threads = 1; threads <= 16; ++threads) {
      const kd::MatmulPlan plan = kd::plan({.load = load, .max_threads = threads}, large, server);
      EXPECT_EQ(plan.roles.load_only > 0, load.has_specialization() && threads > 1) << plan;
      EXPECT_EQ(plan.roles.main_flow + plan.roles.load_only, plan.threads) << plan;
      EXPECT_LE(plan.threads, threads) << plan;
      const auto tasks = kd::detail::blocking_for(plan.tile, large, server, plan.load).load_tasks();
      EXPECT_EQ(plan.roles, plan.load.to_plane_roles(plan.roles.main_flow, tasks)) << plan;
    }
  }
}

TEST(Blocking, SitesCoverTheOutputExactlyOnce) {
  Random random(1);
  for (int round = 0; round < 400; ++round) {
    const kd::TileConfig tile = random.one_in(20) ? huge_tiles : random_tiles(random);
    const kd::MatmulProblem problem{
        .m = random.between(1, 400),
        .n = random.between(1, 400),
        .k = 64,
        .type = random.among({kd::ElementType::F32, kd::ElementType::F64})};
    const kd::Machine machine{.isa = static_cast<kd::Isa>(random.between(0, 4))};
    const auto blocking = kd::detail::blocking_for(tile, problem, machine);
    std::vector<int> visits(problem.m * problem.n);
    for (Index site = 0; site < blocking.sites(); ++site) {
      const auto [rows, cols] = blocking.site(site);
      ASSERT_TRUE(rows.begin >= 0 && rows.end <= problem.m && cols.begin >= 0 &&
                  cols.end <= problem.n);
      for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = cols.begin; j < cols.end; ++j) ++visits[i * problem.n + j];
      }
    }
    ASSERT_EQ(std::count(visits.begin(), visits.end(), 1), std::ssize(visits))
        << problem << ' ' << tile << ' ' << machine;
  }
}

struct Spread {
  double balance;   ///< the mean work of all threads over that of the busiest
  double b_copies;  ///< how often each element of B is packed
};

/// Hands each site in turn to the thread that has had the least work.
Spread spread_of(const kd::MatmulProblem& problem, const kd::Machine& machine) {
  const kd::MatmulPlan plan = kd::plan({}, problem, machine);
  const auto blocking = kd::detail::blocking_for(plan.tile, problem, machine);
  std::vector<Index> work(plan.roles.main_flow);
  Index packed_cols = 0;
  for (Index site = 0; site < blocking.sites(); ++site) {
    const auto [rows, cols] = blocking.site(site);
    *std::min_element(work.begin(), work.end()) += rows.size() * cols.size();
    packed_cols += rows.empty() ? 0 : cols.size();
  }
  const Index busiest = *std::max_element(work.begin(), work.end());
  return {
      static_cast<double>(problem.m * problem.n) / static_cast<double>(busiest * machine.threads),
      static_cast<double>(packed_cols) / static_cast<double>(problem.n)};
}

TEST(ManyThreads, PlansAreBalancedAndDoNotPackBOnEveryWorker) {
  for (const kd::Isa isa : {kd::Isa::Avx2, kd::Isa::Avx512, kd::Isa::Neon}) {
    for (const int threads : {8, 12, 16, 24, 32, 48, 64, 96, 128}) {
      for (const kd::MatmulProblem& problem : {kd::MatmulProblem{4096, 4096, 4096},
                                               {2048, 2048, 2048},
                                               {512, 11008, 4096},
                                               {3001, 5003, 1000},
                                               {128, 32000, 4096}}) {
        const kd::Machine machine{.threads = threads, .isa = isa};
        const Spread spread = spread_of(problem, machine);
        EXPECT_GE(spread.balance, 0.8) << problem << ' ' << machine;
        EXPECT_LE(spread.b_copies, 1.5 * std::sqrt(threads)) << problem << ' ' << machine;
      }
    }
  }
}

TEST(Planner, ForcedTilesAreKeptForANarrowProduct) {
  const kd::MatmulProblem narrow{.m = 512, .n = 4, .k = 512};
  EXPECT_TRUE(kd::plan({}, narrow, {}).transposed);
  EXPECT_NE(kd::plan({.path = kd::Path::Tiled}, narrow, {}).tile, kd::TileConfig{});
}

TEST(Planner, LoadersHavePanelsToGetAheadOn) {
  const kd::MatmulProblem cube{.m = 512, .n = 512, .k = 512};
  const kd::Machine machine{.threads = 2};
  const auto plan =
      kd::plan({.load = {.rhs = kd::SpecializationTensorConfig::LoadFlowOnly}}, cube, machine);
  EXPECT_GT(kd::detail::blocking_for(plan.tile, cube, machine, plan.load).load_tasks().rhs, 1);
}

TEST(Planner, AHugePoolingWindowIsFoldedByRunsThatNeedNoScratch) {
  const auto plan = [](kd::Index side) {
    return kd::plan({}, kd::PoolProblem{.channels = 64, .image = side, .window = side},
                    {.threads = 4});
  };
  EXPECT_EQ(plan(7).run_channels, 0);
  EXPECT_GT(plan(2240).run_channels, 0);
  EXPECT_EQ(plan(2240).threads, 4);
}

TEST(Planner, EachSequenceOfARaggedBatchGetsItsOwnKernelAndCut) {
  const kd::SdpaProblem problem{
      .batch = 32, .heads = 8, .kv_heads = 2, .queries = 17, .keys = 32768, .head_dim = 64};
  const auto plan = kd::detail::plan_op({}, problem, server, {.most_queries = 543});
  EXPECT_TRUE(mentions(printed(plan), {"kernel_by_sequence"}));
  const auto prompt = plan.schedule.plan_sequence(problem, 512, 512, 0.5);
  const auto long_answer = plan.schedule.plan_sequence(problem, 1, 32768, 0.4);
  const auto short_answer = plan.schedule.plan_sequence(problem, 1, 1024, 0.001);
  EXPECT_TRUE(!prompt.decodes && prompt.blocks_per_head >= 16);
  EXPECT_TRUE(long_answer.decodes && long_answer.kv_splits >= 16);
  EXPECT_TRUE(short_answer.decodes && short_answer.kv_splits == 1);
}

TEST(Planner, AttentionRoundsOnlyWithPermissionAndWhereItPays) {
  const auto rounds = [](const kd::SdpaProblem& problem, kd::ElementType cache, bool may,
                         kd::Isa isa) {
    const auto plan =
        kd::detail::plan_op({}, problem, {.isa = isa}, {.cache = cache, .may_round = may});
    return static_cast<bool>(mentions(printed(plan), {"integers"}));
  };
  using enum kd::ElementType;
  EXPECT_TRUE(rounds(prefill, F32, true, kd::Isa::Avx2));
  EXPECT_TRUE(rounds(decode, I8, true, kd::Isa::Avx512));
  EXPECT_FALSE(rounds(prefill, I8, false, kd::Isa::Avx2));
  EXPECT_FALSE(rounds(decode, F16, true, kd::Isa::Avx2));
  EXPECT_FALSE(rounds(prefill, F32, true, kd::Isa::Neon));
}

TEST(Planner, NarrowerVectorsForkOnSmallerProducts) {
  constexpr kd::MatmulProblem cube{.m = 64, .n = 64, .k = 64};
  EXPECT_EQ(
      kd::plan({.kernel = {.par_threshold = 20000}}, cube, {.threads = 2, .isa = kd::Isa::Avx2})
          .threads,
      2);
  EXPECT_EQ(
      kd::plan({.kernel = {.par_threshold = 20000}}, cube, {.threads = 2, .isa = kd::Isa::Avx512})
          .threads,
      1);
}

TEST(Tasks, NoneHoldsMoreThanAFifthOfALargeCall) {
  using enum kd::ElementType;
  const auto check = [](const auto& problem) {
    for (const kd::Isa isa : {kd::Isa::Avx2, kd::Isa::Avx512, kd::Isa::Neon}) {
      for (const int threads : {2, 3, 8}) {
        const auto plan = kd::plan({}, problem, {.threads = threads, .isa = isa});
        EXPECT_EQ(plan.threads, threads) << problem << '\n' << plan;
        EXPECT_GE(plan.tasks, std::max(6, 2 * threads)) << problem << '\n' << plan;
      }
    }
  };
  for (const kd::ElementType type : {F32, F64, BF16, I8, Q4}) {
    for (const kd::Layout b : {kd::Layout::RowMajor, kd::Layout::ColumnMajor, kd::Layout::Packed}) {
      if (type == Q4 && b != kd::Layout::Packed) continue;
      for (const Index m : {1, 4, 16, 128, 2048})
        check(kd::MatmulProblem{.m = m, .n = 8192, .k = 8192, .type = type, .b = b});
    }
  }
  check(kd::MatmulProblem{.m = 16, .n = 16, .k = 16, .batch = 10000});
  check(kd::MatmulProblem{.m = 8192, .n = 1, .k = 8192});
  check(kd::SdpaProblem{.heads = 2, .queries = 2048, .head_dim = 64});
  check(kd::SdpaProblem{.heads = 8, .kv_heads = 2, .queries = 1, .keys = 32768, .head_dim = 128});
  check(kd::RowProblem{kd::OpKind::Softmax, 2048, 4096});
  check(kd::RowProblem{kd::OpKind::Convert, 1, Index{1} << 24});
  check(kd::PoolProblem{.batch = 8, .channels = 512, .image = 56, .window = 3, .stride = 2});
  for (const int filter : {1, 3, 5})
    check(kd::ConvProblem{.in_channels = 256, .out_channels = 512, .image = 56, .filter = filter});
  check(kd::ConvProblem{
      .in_channels = 960, .out_channels = 960, .image = 56, .filter = 3, .groups = 960});
}

TEST(LowPrecisionPlans, TakeLoadersWhereThereIsSomethingToPack) {
  using enum kd::SpecializationTensorConfig;
  const auto loaders = [](kd::LoadSpecializationConfig load, kd::ElementType type, kd::Layout b) {
    const kd::MatmulProblem problem{.m = 1024, .n = 1024, .k = 1024, .type = type, .b = b};
    return kd::plan({.load = load}, problem, server).roles.load_only;
  };
  EXPECT_GT(loaders({.lhs = LoadFlowOnly}, kd::ElementType::I8, kd::Layout::Packed), 0);
  EXPECT_GT(loaders({.rhs = LoadFlowOnly}, kd::ElementType::BF16, kd::Layout::RowMajor), 0);
  EXPECT_GT(loaders({.rhs = LoadFlowOnly}, kd::ElementType::Q4, kd::Layout::Packed), 0);
  EXPECT_EQ(loaders({.rhs = LoadFlowOnly}, kd::ElementType::BF16, kd::Layout::Packed), 0);
}

// As constants, so that an overflow or a division by zero does not compile.
constexpr Index huge = std::numeric_limits<Index>::max();
constexpr kd::Machine two_cores{.threads = 2};
static_assert(kd::plan({}, kd::MatmulProblem{0, 2048, 4096}, two_cores).tasks > 0);
static_assert(kd::plan({}, kd::MatmulProblem{1, huge, 1}, two_cores).tasks > 0);
static_assert(
    kd::plan({}, kd::MatmulProblem{1, 64, huge, 1, kd::ElementType::BF16}, two_cores).tasks > 0);
static_assert(kd::plan({.tile = {2, 1, 1, 1, 1, 1, 1}}, kd::MatmulProblem{huge, huge, 1}, two_cores)
                  .tasks > 0);
static_assert(kd::plan({}, kd::SdpaProblem{huge, huge, 1, 1}, two_cores).tasks > 0);
static_assert(kd::plan({}, kd::ConvProblem{0, 0, 0, 9, 3}, two_cores).tasks > 0);
static_assert(kd::plan({}, kd::ConvProblem{huge, 4, 4, 9, 3}, two_cores).tasks > 0);

TEST(MatmulSchedules, CutKOnlyWhenOneStripHoldsAllTheRows) {
  for (const Index k : {1024, 16384, 131072, 1 << 20}) {
    const kd::MatmulProblem problem{.m = 15, .n = 64, .k = k, .type = kd::ElementType::BF16};
    const auto schedule = kd::plan({}, problem, two_cores).schedule;
    EXPECT_TRUE(schedule.k_parts == 1 || schedule.stage_rows >= problem.m) << problem;
  }
}

TEST(MatmulSchedules, TakeTheSameScratchAtAnyAlignment) {
  for (const Index k : {64, 256, 4096}) {
    const kd::MatmulProblem problem{.m = 48, .n = 64, .k = k};
    kd::detail::MatmulFacts facts = kd::detail::usual_facts(problem);
    const auto aligned = kd::detail::plan_op({}, problem, {}, facts).schedule;
    facts.b_aligned = false;
    const auto unaligned = kd::detail::plan_op({}, problem, {}, facts).schedule;
    EXPECT_EQ(aligned.reserves_b, unaligned.reserves_b) << problem;
    EXPECT_EQ(aligned.is_one_block(k), unaligned.is_one_block(k)) << problem;
  }
}

TEST(PrintedPlans, ShowWhatTheDriversDo) {
  const auto shows = [](const auto& problem, std::initializer_list<std::string_view> words) {
    return mentions(printed(kd::plan({}, problem, {.threads = 2})), words);
  };
  using Matmul = kd::MatmulProblem;
  EXPECT_TRUE(shows(Matmul{1, 1024, 4096}, {"tasks=", "kernel=f32_sweep", "k_parts="}));
  EXPECT_TRUE(shows(Matmul{.m = 1, .n = 1024, .k = 4096, .b = kd::Layout::ColumnMajor},
                    {"kernel=f32_dot"}));
  Matmul quantized{
      .m = 64, .n = 1024, .k = 1024, .type = kd::ElementType::Q4, .b = kd::Layout::Packed};
  EXPECT_TRUE(shows(quantized, {"kernel=q4_expanded", "packs_b", "staged"}));
  quantized.quantize_activations = true;
  EXPECT_TRUE(shows(quantized, {"kernel=q4_pairs", "packs_a"}));
  EXPECT_TRUE(
      shows(kd::ConvProblem{.in_channels = 512, .out_channels = 512, .image = 7, .filter = 3},
            {"patches=", "channel_shares="}));
  EXPECT_TRUE(shows(kd::SdpaProblem{.queries = 1, .keys = 4096, .head_dim = 64}, {"key_chunks=8"}));
  EXPECT_TRUE(shows(kd::RowProblem{kd::OpKind::Softmax, 1000, 5}, {"across"}));
  EXPECT_TRUE(shows(kd::PoolProblem{.channels = 8, .image = 200, .window = 200}, {"by_runs"}));
  EXPECT_TRUE(shows(kd::ConvProblem{.in_channels = 64, .out_channels = 2, .image = 56, .filter = 3},
                    {"dots"}));
  EXPECT_TRUE(shows(kd::ConvProblem{.in_channels = 32,
                                    .out_channels = 32,
                                    .image = 112,
                                    .filter = 3,
                                    .groups = 32,
                                    .layout = kd::ImageLayout::ChannelsFirst},
                    {"planar_rows="}));
  EXPECT_TRUE(
      shows(Matmul{.m = 32, .n = 1024, .k = 1024, .b = kd::Layout::ColumnMajor}, {"transposed"}));
  EXPECT_TRUE(shows(Matmul{.m = 1024, .n = 1, .k = 1024, .b = kd::Layout::Packed}, {"transposed"}));
}

TEST(Tasks, FewQueriesOnOneKvHeadShareItsKeys) {
  const kd::SdpaProblem problem{
      .heads = 4, .kv_heads = 1, .queries = 9, .keys = 4096, .head_dim = 64};
  EXPECT_EQ(kd::plan({}, problem, {.threads = 2}).threads, 2);
  EXPECT_EQ(kd::plan({.reproducible = true}, problem, {.threads = 2}).schedule.usual.kv_splits, 1);
}

TEST(Strips, LeaveNoStubOfRows) {
  for (Index m = 40; m < 600; ++m) {
    const auto plan =
        kd::plan({}, kd::MatmulProblem{.m = m, .n = 768, .k = 768, .b = kd::Layout::Packed}, {});
    EXPECT_GT(2 * ((m - 1) % plan.schedule.mc + 1), plan.schedule.mc) << m;
  }
}

}  // namespace planner_test
