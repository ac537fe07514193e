// What holds on every kind of pool.
#include <gtest/gtest.h>

#include <atomic>
#include <kdispatch/kdispatch.hpp>
#include <stdexcept>
#include <vector>

#include "pools/adapters.hpp"
#include "pools/pools.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/float_mode.hpp"

namespace {

using differential::Problem;
using namespace pools;
using namespace support;

/// Any pool as one type, so that the tests compile once.
struct AnyPool {
  const char* name;
  std::function<int()> threads;
  std::function<void(int, const std::function<void(int)>&)> run_erased;

  template <class Body>
  void run(int count, const Body& body) const {
    run_erased(count, std::cref(body));
  }
};

void PrintTo(const AnyPool& pool, std::ostream* out) { *out << pool.name; }

/// `get` makes its pool when a test first needs it.
template <class Get>
AnyPool erased(const char* name, Get get) {
  return {name, [=] { return get().threads(); },
          [=](int count, const std::function<void(int)>& body) { get().run(count, body); }};
}

Threads& shared_threads() {
  static Threads threads;
  return threads;
}

#ifdef _OPENMP
OpenMpPool three_openmp_threads() {
  omp_set_num_threads(3);
  return {};
}
#endif

#ifdef EIGEN_CXX11_THREADPOOL_MODULE
EigenPool three_eigen_threads() {
  static Eigen::ThreadPool threads(3, /*allow_spinning=*/false);
  return {threads};
}
#endif

std::vector<AnyPool> all_pools() {
  std::vector<AnyPool> all{erased("Threads", shared_threads),
                           erased("Busy", [] { return Busy{}; })};
#ifdef _OPENMP
  all.push_back(erased("OpenMp", three_openmp_threads));
#endif
#ifdef EIGEN_CXX11_THREADPOOL_MODULE
  all.push_back(erased("Eigen", three_eigen_threads));
#endif
  return all;
}

class OnAPool : public testing::TestWithParam<AnyPool> {
 protected:
  kd::RuntimeDispatcher on(const kd::Config& config) {
    return kd::RuntimeDispatcher{config}.on(pool);
  }

  Watched<const AnyPool> pool{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Each, OnAPool, testing::ValuesIn(all_pools()),
                         testing::PrintToStringParamName());

TEST_P(OnAPool, EveryOpIsRight) {
  for (const std::string_view op : dispatched_ops()) {
    pool.runs = 0;
    for_problems(op, 12, [&](const Problem& problem, const kd::Config& config) {
      EXPECT_EQ(problem.run_on(on(config)).fault, "");
    });
    EXPECT_GT(pool.runs, 0) << op << " never used the pool";
  }
}

TEST_P(OnAPool, AFusedAttentionBlockIsOneRun) {
  int fused = 0;
  for_problems("attention_block", 12, [&](const Problem& problem, kd::Config config) {
    config.kernel.fuse_attn_threshold = 1000;
    pool.runs = 0;
    EXPECT_EQ(problem.run_on(on(config)).fault, "");
    if (config.path == kd::Path::Common) return;  // it is not fused
    EXPECT_LE(pool.runs, 1);
    fused += pool.runs;
  });
  EXPECT_GT(fused, 0);
}

TEST_P(OnAPool, ReproducibleGivesTheBitsOfOneThread) {
  for_every_op(3, [&](const Problem& problem, kd::Config config) {
    config.reproducible = true;
    problem.run_on(on(config));
    const Values found = problem.outputs.front().read();
    config.max_threads = 1;
    problem.run(config);
    EXPECT_TRUE(same_bits(found, problem.outputs.front().read()));
  });
}

TEST_P(OnAPool, PackingGivesTheBytesOfOneThread) {
  Random random(1);
  const Tensor<float, 2> floats(random, {70, 2100});
  const Tensor<kd::bfloat16, 2> halves(random, {70, 2100});
  const Tensor<float, 4> filters(random, {300, 24, 3, 3});
  const auto check = [&](const char* name, const auto& pack) {
    pool.asked = pool.runs = 0;
    EXPECT_TRUE(kd::save_weights(pack(on({.kernel = eager}))) ==
                kd::save_weights(pack(kd::RuntimeDispatcher{{.max_threads = 1}})))
        << name;
    EXPECT_EQ(pool.asked, 1) << name;
    EXPECT_GT(pool.runs, 0) << name;
  };
  check("f32", [&](const auto& packer) { return kd::pack_weights(packer, floats.view()); });
  check("bf16", [&](const auto& packer) { return kd::pack_weights(packer, halves.view()); });
  check("q4", [&](const auto& packer) { return kd::quantize_weights(packer, floats.view(), {4}); });
  check("conv", [&](const auto& packer) { return kd::pack_conv_weights(packer, filters.view()); });
  check("transposed", [&](const auto& packer) {
    return kd::pack_conv_transpose_weights(packer, filters.view().permuted({1, 0, 2, 3}));
  });
  check("q8 conv",
        [&](const auto& packer) { return kd::quantize_conv_weights(packer, filters.view()); });
}

TEST_P(OnAPool, ParForVisitsEachItemOnce) {
  for (const int total : {0, 1, 2, 47, 48, 49, 10007}) {
    std::vector<int> visits(total);
    kd::par_for(on({}), total, 1, [&](std::size_t offset, std::size_t count) {
      for (std::size_t i = offset; i < offset + count; ++i) ++visits.at(i);
    });
    EXPECT_EQ(visits, std::vector<int>(total, 1));
  }
}

// One that left a thread of the pool would end the program.
TEST_P(OnAPool, AnExceptionOfParForReachesTheCaller) {
  const auto fail = [](std::size_t /*offset*/, std::size_t /*count*/) {
    throw std::domain_error("from the body");
  };
  EXPECT_THROW(kd::par_for(on({}), 100, 1, fail), std::domain_error);
  EXPECT_EQ(pool.runs, 1);
}

TEST_P(OnAPool, ARepeatedCallAllocatesNothing) {
  for_every_op(4, [&](const Problem& problem, const kd::Config& config) {
    const kd::RuntimeDispatcher dispatcher = on(config);
    problem.call_on(dispatcher);
    problem.reset();
    EXPECT_EQ(allocations_of([&] { problem.call_on(dispatcher); }).count, 0U);
  });
}

#if defined(__SSE__) || defined(__aarch64__)

TEST_P(OnAPool, BodiesHaveTheCallersFloatModeAndThreadsKeepTheirOwn) {
  const std::uint64_t usual = float_mode();
  const std::uint64_t flushing = usual | flush_denormals;
  for (const auto& modes : {std::pair(usual, flushing), std::pair(flushing, usual)}) {
    const std::uint64_t callers = modes.first;
    const std::uint64_t own = modes.second;
    std::atomic<int> not_given_back = 0;
    AnyPool in_own_mode = GetParam();
    in_own_mode.run_erased = [&](int count, const std::function<void(int)>& body) {
      GetParam().run(count, [&](int i) {
        const std::uint64_t before = float_mode();
        set_float_mode(own);
        body(i);
        if (float_mode() != own) ++not_given_back;
        set_float_mode(before);
      });
    };
    std::atomic<int> in_callers_mode = 0;
    set_float_mode(callers);
    kd::par_for(kd::RuntimeDispatcher{}.on(in_own_mode), 12, 1,
                [&](std::size_t /*offset*/, std::size_t count) {
                  if (float_mode() == callers) in_callers_mode += static_cast<int>(count);
                });
    EXPECT_EQ(float_mode(), callers);
    set_float_mode(usual);
    EXPECT_EQ(in_callers_mode, 12);
    EXPECT_EQ(not_given_back, 0);
  }
}

#endif

/// The adapter itself is the pool here, and each chunk makes a call of its own on it.
template <class Pool>
void check_nested_calls(const Pool& pool) {
  const auto dispatcher = kd::Dispatcher<>{}.on(pool);
  std::atomic<std::size_t> items = 0;
  kd::par_for(dispatcher, 24, 1, [&](std::size_t /*offset*/, std::size_t outer) {
    kd::par_for(dispatcher, 10 * outer, 1,
                [&](std::size_t /*offset*/, std::size_t inner) { items += inner; });
  });
  EXPECT_EQ(items, 240U);
}

#ifdef _OPENMP
TEST(Adapters, OpenMpTakesNestedCalls) { check_nested_calls(three_openmp_threads()); }
#endif

#ifdef EIGEN_CXX11_THREADPOOL_MODULE
TEST(Adapters, EigenTakesNestedCalls) { check_nested_calls(three_eigen_threads()); }
#endif

}  // namespace
