// What must not depend on how a matmul is cut up: reproducible bits, loaders, many threads.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "support/matmul_case.hpp"

namespace matmul_schedule_test {

namespace kd = kdispatch;
using namespace support;

template <class T>
class ReproducibleMatmul : public testing::Test {
 protected:
  MatmulCase next_case() {
    const MatmulCase shape = random.among({MatmulCase{1, 150, 300},
                                           {3, 70, 90},
                                           {5, 1, 200},
                                           {40, 3, 130},
                                           {9, 9, 9},
                                           {37, 75, 100},
                                           {18, 35, 1200},
                                           {2, 17, 50, 9},
                                           {7, 20, 40, 3, 3}});
    MatmulCase spec = with_layouts(random, with_options(random, shape));
    spec.contents = Fill::Reals;
    spec.alpha *= random.among({1.0, 0.3});  // a power of two would hide where it is applied
    spec.beta *= random.among({1.0, 0.7});
    spec.packed = false;
    return spec;
  }

  Random random{sizeof(T)};
};
TYPED_TEST_SUITE(ReproducibleMatmul, RealTypes);

TYPED_TEST(ReproducibleMatmul, SameBitsForAnyThreadsPathTilingAndPacking) {
  for (int round = 0; round < 80; ++round) {
    MatmulOperands<TypeParam> operands(this->random, this->next_case());
    operands.run({.reproducible = true});
    const Values first = operands.c.values();
    ASSERT_TRUE(near(first, operands.expected(), operands.tolerance())) << operands.spec;
    for (const bool packed : {false, true}) {
      if (packed && operands.spec.b_batch > 1) continue;
      operands.spec.packed = packed;
      for (const kd::Config& config : reproducible_configs()) {
        operands.run(config);
        ASSERT_TRUE(same_bits(operands.c.values(), first)) << operands.spec << '\n' << config;
      }
    }
  }
}

TYPED_TEST(ReproducibleMatmul, ARowGivesTheSameBitsAloneAndInABatch) {
  const kd::RuntimeDispatcher dispatcher{{.reproducible = true}};
  for (int round = 0; round < 60; ++round) {
    const MatmulOperands<TypeParam> operands(this->random, this->next_case());
    operands.run(dispatcher.config());
    const Values together = operands.c.values();
    operands.reset();
    for (Index row = 0; row < operands.spec.m; ++row) {
      kd::matmul(dispatcher, operands.a.input().slice(1, row, 1), operands.b.input(),
                 operands.c.view().slice(1, row, 1), operands.options);
    }
    ASSERT_TRUE(same_bits(operands.c.values(), together)) << operands.spec;
  }
}

TEST(MatmulTilings, RandomTileConfigsGiveTheProduct) {
  Random random(3);
  for (int round = 0; round < 60; ++round) {
    const MatmulCase shape{random.between(1, 150), random.between(1, 200), random.between(1, 130)};
    const Configs configs{{.kernel = eager,
                           .tile = random_tiles(random),
                           .load = random.among(load_combinations),
                           .path = kd::Path::Tiled,
                           .max_threads = static_cast<int>(random.between(0, 2))}};
    ASSERT_TRUE(multiplies_right<float>(random, with_layouts(random, with_options(random, shape)),
                                        configs));
  }
}

void fork_on_threads(void* /*threads*/, int workers, kd::detail::WorkerBody body) {
  std::vector<std::thread> threads;
  threads.reserve(workers);
  for (int worker = 0; worker < workers; ++worker) threads.emplace_back(body, worker);
  for (std::thread& thread : threads) thread.join();
}

/// As oneTBB may when its threads are busy.
void fork_in_turn(void* /*threads*/, int workers, kd::detail::WorkerBody body) {
  for (int worker = workers; worker-- > 0;) body(worker);
}

struct Outcome {
  kd::MatmulPlan plan;
  Index loaded_panels = 0;
};

/// Plans for a machine with `threads`, and hands that plan to the drivers.
Outcome run_as_if(int threads, const kd::Config& config, const MatmulOperands<float>& operands,
                  void (*fork)(void*, int, kd::detail::WorkerBody)) {
  namespace detail = kd::detail;
  kd::Machine machine = detail::this_process().machine;
  machine.threads = threads;
  operands.reset();
  auto product = detail::checked_product<float>(config, operands.a.input(), operands.b.input(),
                                                operands.c.view(), operands.options);
  const kd::MatmulPlan plan =
      detail::plan_op(config, product.problem(), machine, product.facts(config.reproducible));
  if (plan.transposed) product.transpose();
  const detail::Workers workers{plan.threads, {fork}};
  const auto& kernels = detail::matmul_kernels<float>(machine.isa);
  if (!plan.schedule.is_streamed())
    return {plan,
            detail::matmul_blocked<detail::RealSteps<float>>(product, plan, kernels, workers)};
  detail::matmul_streamed<detail::RealSteps<float>>(product, plan, kernels, workers);
  return {plan};
}

TEST(MatmulOnManyThreads, ASmallOutputSharesItsDepth) {
  Random random(9);
  for (const MatmulCase& shape : {MatmulCase{64, 64, 6200}, {45, 29, 16500}, {61, 16, 7001}}) {
    const MatmulOperands<float> operands(random, with_options(random, shape));
    const Values expected = operands.expected();
    const kd::Config config{.kernel = {.neon_seq_threshold = 1}};
    const kd::MatmulPlan plan = run_as_if(3, config, operands, fork_on_threads).plan;
    EXPECT_GT(plan.schedule.k_parts, 1) << plan;
    EXPECT_TRUE(holds(operands.c, expected, operands.tolerance())) << operands.spec << '\n' << plan;
  }
}

TEST(MatmulOnManyThreads, PlansForLargeMachinesGiveTheProduct) {
  Random random(4);
  for (int round = 0; round < 150; ++round) {
    const MatmulCase shape = random.among({MatmulCase{1, 700, 90},
                                           {5, 333, 70},
                                           {300, 2, 64},
                                           {130, 170, 40},
                                           {33, 33, 300},
                                           {2, 2, 2},
                                           {20, 40, 33, 7, 7},
                                           {3, 50, 20, 11}});
    const MatmulOperands<float> operands(random, with_layouts(random, with_options(random, shape)));
    const Values expected = operands.expected();
    const kd::Config config{.kernel = {.par_threshold = random.among({0, 1})},
                            .tile = random.one_in(3) ? random_tiles(random) : kd::TileConfig{},
                            .load = random.among(load_combinations),
                            .path = random.among({kd::Path::Simd, kd::Path::Tiled}),
                            .reproducible = random.one_in(3)};
    const int threads = random.among({3, 8, 13, 64, 128});
    const Outcome outcome =
        run_as_if(threads, config, operands, threads <= 8 ? fork_on_threads : fork_in_turn);
    ASSERT_TRUE(holds(operands.c, expected, operands.tolerance())) << operands.spec << '\n'
                                                                   << outcome.plan;
  }
}

// With tiny caches, small products are cut as large ones are.
TEST(MatmulBeyondTheCaches, EveryWayToStreamGivesTheProduct) {
  namespace detail = kd::detail;
  Random random(6);
  std::set<std::string> seen;
  for (int round = 0; round < 300; ++round) {
    const MatmulCase shape{random.among<Index>({1, 2, 3, 5, 6, 7, 8, 9, 13, 17, 33, 48, 70}),
                           random.among({64, 130, 300, 330}), random.among({150, 700, 1600})};
    MatmulCase spec = with_options(random, shape);
    if (random.one_in(2)) spec = with_layouts(random, spec);
    const MatmulOperands<float> operands(random, spec);
    const Values expected = operands.expected();
    const kd::Config config{.kernel = eager, .reproducible = random.one_in(4)};
    kd::Machine machine = detail::this_process().machine;
    machine.l2_bytes = random.among<Index>({128, 1100}) << 10;
    machine.cpu = kd::Cpu(machine.l2_bytes > 1 << 20 ? "sapphire_rapids" : "zen5");
    machine.l3_bytes = Index{256} << 10;
    machine.threads = random.among({1, 1, 3});
    detail::Call call{kd::RuntimeDispatcher{}};
    call.settings = &config;
    call.machine = machine;
    call.fork = {fork_in_turn};
    kd::MatmulProblem problem{spec.m, spec.n, spec.k};
    operands.reset();
    if (random.one_in(2)) {
      problem.b = kd::Layout::Packed;
      detail::run_matmul(call, operands.a.input(),
                         kd::pack_weights(operands.b.input().select(0, 0)), operands.c.view(),
                         operands.options);
    } else {
      detail::run_matmul(call, operands.a.input(), operands.b.input(), operands.c.view(),
                         operands.options);
    }
    const kd::MatmulPlan plan = call.plan(problem);
    if (plan.schedule.streams > 1)
      seen.insert(printed(problem.b, plan.schedule.prefetches_b ? " prefetched" : " read"));
    if (plan.schedule.distance > 0) seen.insert(printed(problem.b, " at a distance"));
    if (plan.schedule.has_tile() && plan.schedule.k_parts > 1) seen.insert("parts");
    ASSERT_TRUE(holds(operands.c, expected, operands.tolerance())) << spec << '\n' << plan;
  }
  for (const char* way : {"packed prefetched", "row_major prefetched", "packed read", "parts"})
    EXPECT_TRUE(seen.contains(way)) << way;
  for (const char* way : {"packed at a distance", "row_major at a distance"})
    EXPECT_EQ(seen.contains(way), kd::Machine::detect().isa == kd::Isa::Avx512) << way;
}

class MatmulLoaders : public testing::Test {
 protected:
  static kd::Config config_with(kd::LoadSpecializationConfig load) {
    return {.kernel = eager, .tile = {2, 1, 7, 4, 1, 1, 1}, .load = load, .path = kd::Path::Tiled};
  }

  Random random{5};
  const MatmulOperands<float> operands{random, {.m = 200, .n = 250, .k = 400}};
  const Values expected = operands.expected();
};

TEST_F(MatmulLoaders, FinishWhenOnlyOneThreadRuns) {
  for (const auto load : load_combinations) {
    kd::Config config = config_with(load);
    const Outcome outcome = run_as_if(4, config, operands, fork_in_turn);
    EXPECT_EQ(outcome.plan.roles.load_only > 0, load.has_specialization()) << load;
    EXPECT_TRUE(holds(operands.c, expected)) << load;

    config.max_threads = 1;
    operands.run(config);
    EXPECT_TRUE(holds(operands.c, expected)) << load;
  }
}

TEST_F(MatmulLoaders, PackPanelsOnlyWhenAsked) {
  for (const auto load : load_combinations) {
    // Whether a loader gets there first is up to the scheduler, so it has several chances.
    const int attempts = load.has_specialization() ? 2000 : 3;
    Index panels = 0;
    for (int attempt = 0; attempt < attempts && panels == 0; ++attempt) {
      panels = run_as_if(4, config_with(load), operands, fork_on_threads).loaded_panels;
      ASSERT_TRUE(holds(operands.c, expected)) << load;
    }
    EXPECT_EQ(panels > 0, load.has_specialization()) << load;
  }
}

}  // namespace matmul_schedule_test
