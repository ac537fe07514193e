// How often the ops allocate, how much, and what happens when they cannot.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "support/allocations.hpp"
#include "support/matmul_case.hpp"

namespace memory_test {

namespace kd = kdispatch;
using namespace support;

constexpr std::size_t megabyte = 1 << 20;

/// The strided layouts make each of these calls need scratch.
class Memory : public testing::Test {
 protected:
  void multiply(const kd::Config& config) const {
    kd::matmul(kd::RuntimeDispatcher{config}, product.a.input(), product.b.input(),
               product.c.view(), product.options);
  }

  void attend(const kd::Config& config, Index queries) const {
    kd::sdpa(kd::RuntimeDispatcher{config}, x.view().slice(2, 0, queries), x.view(), x.view(),
             y.view().slice(2, 0, queries));
  }

  std::vector<std::function<void(const kd::Config&)>> calls() const {
    return {[this](const kd::Config& config) { multiply(config); },
            [this](const kd::Config& config) { attend(config, 1); },
            [this](const kd::Config& config) { attend(config, 70); },
            [this](const kd::Config& config) {
              kd::softmax(kd::RuntimeDispatcher{config}, x.view(), y.view());
            }};
  }

  Random random{1};
  const MatmulOperands<float> product{random,
                                      {.m = 70,
                                       .n = 90,
                                       .k = 110,
                                       .a = Storage::Strided,
                                       .b = Storage::Strided,
                                       .c = Storage::Strided,
                                       .beta = 1}};
  const Tensor<float, 4> x{random, {1, 2, 70, 16}, Storage::Strided};
  const Tensor<float, 4> y{random, {1, 2, 70, 16}, Storage::Strided};
};

TEST_F(Memory, NothingIsAllocatedAfterTheFirstCall) {
  for (const kd::Config& config : all_configs()) {
    for (const auto& call : calls()) {
      on_new_thread([&] {
        call(config);
        EXPECT_EQ(allocations_of([&] { call(config); }).count, 0U) << config;
      });
    }
  }
}

TEST_F(Memory, RunningOutWritesNothingAndTheNextCallWorks) {
  const kd::Config config{.kernel = eager, .path = kd::Path::Tiled};
  multiply(config);  // the process inspects the machine on its first call
  for (const auto& call : calls()) {
    on_new_thread([&] {
      product.reset();
      fill(y.view(), 0);
      const auto outputs = [&] { return std::array{product.c.values(), y.values()}; };
      const auto before = outputs();
      EXPECT_TRUE(runs_out_of_memory([&] { call(config); }));
      EXPECT_TRUE(outputs() == before);
      call(config);
      EXPECT_FALSE(outputs() == before);
    });
  }
}

TEST(Scratch, MatmulTakesAtMostEightMegabytesAThread) {
  // Each shape makes another operand twice as large as that.
  constexpr Index side = 2048;
  const std::vector<float> input(side * side);
  std::vector<float> output(side * side);
  Configs configs{{.path = kd::Path::Simd},
                  {.path = kd::Path::Tiled},
                  {.tile = huge_tiles, .path = kd::Path::Tiled, .max_threads = 1},
                  {.tile = huge_tiles, .load = load_combinations[3], .path = kd::Path::Tiled}};
  if (kd::detail::has_blas) configs.push_back({.path = kd::Path::Blas});
  for (const kd::MatmulProblem& problem :
       {kd::MatmulProblem{side, 8, side}, {7, side, side}, {side, side, 2}}) {
    const auto a = kd::view(&input.back(), {problem.m, problem.k}, {-problem.k, -1});
    const auto b = kd::view(&input.back(), {problem.k, problem.n}, {-problem.n, -1});
    const auto c = kd::view(&output.back(), {problem.m, problem.n}, {-problem.n, -1});
    for (const kd::Config& config : configs) {
      const kd::RuntimeDispatcher dispatcher{config};
      EXPECT_LE(first_call_bytes([&] { kd::matmul(dispatcher, a, b, c, {.beta = 1}); }),
                8 * megabyte * dispatcher.plan(problem).threads)
          << problem << '\n'
          << config;
    }
  }
}

/// Each kind of low-precision product, on one thread.
void expect_at_most_eight_megabytes(Index m, Index n, Index k, const Configs& configs) {
  const std::vector<float> floats(m * k);
  const std::vector<kd::bfloat16> halves(k * n);
  const std::vector<std::int8_t> bytes(std::max(m, n) * k, 127);
  std::vector<float> output(m * n);
  const auto a = kd::view(floats, {m, k});
  const auto c = kd::view(output, {m, n});
  const auto codes = kd::view(bytes.data(), {k, n});
  const float scale = 1;
  const kd::QuantizedWeights quantized =
      kd::import_quantized_weights(codes, kd::view(&scale, {(k + 31) / 32, n}, {0, 0}));

  for (kd::Config config : configs) {
    config.max_threads = 1;
    const kd::RuntimeDispatcher on{config};
    const auto check = [&](const char* kind, const std::function<void()>& call) {
      EXPECT_LE(first_call_bytes(call), 8 * megabyte)
          << kind << " m=" << m << " n=" << n << " k=" << k << '\n'
          << config;
    };
    check("bf16", [&] { kd::matmul(on, a, kd::view(halves, {k, n}), c); });
    check("i8", [&] { kd::matmul(on, kd::view(bytes.data(), {m, k}), codes, c); });
    check("q8", [&] { kd::matmul(on, a, quantized, c); });
    check("q8 by q8", [&] { kd::matmul(on, a, quantized, c, {.quantize_activations = true}); });
  }
}

TEST(Scratch, LowPrecisionMatmulTakesAtMostEightMegabytes) {
  // Each shape makes another operand larger than that, even as bytes.
  constexpr Index side = 2944;
  const Configs configs{{.path = kd::Path::Simd}, {.tile = huge_tiles, .path = kd::Path::Tiled}};
  expect_at_most_eight_megabytes(side, 1, side, configs);
  expect_at_most_eight_megabytes(13, side, side, configs);  // enough rows to expand B to floats
  expect_at_most_eight_megabytes(2048, 2048, 2, configs);   // sums have four bytes
}

TEST(Scratch, ShortRowsInATallTileTakeAtMostEightMegabytes) {
  expect_at_most_eight_megabytes(65'536, 16, 4,
                                 {{.tile = {1, 1, 4096, 1, 1, 4096, 1}, .path = kd::Path::Tiled}});
}

TEST(Scratch, AttentionDoesNotGrowWithQueriesTimesKeys) {
  constexpr Index tokens = 32'768;  // all their scores would take 4 GB
  Random random(2);
  const Tensor<float, 4> x(random, {1, 1, tokens, 8});
  const Tensor<float, 4> out(random, {1, 1, tokens, 8});
  const kd::SdpaOptions options{.causal = kd::Causal::TopLeft, .window = 16};
  for (const kd::Path path : {kd::Path::Simd, kd::Path::Tiled}) {
    const kd::RuntimeDispatcher dispatcher{{.path = path, .max_threads = 2}};
    fill(out.view(), not_a_number);
    EXPECT_LE(first_call_bytes(
                  [&] { kd::sdpa(dispatcher, x.view(), x.view(), x.view(), out.view(), options); }),
              4 * megabyte)
        << path;
    for (const Index query : {Index{0}, tokens / 2, tokens - 1}) {
      EXPECT_TRUE(near(values_of(out.view().slice(2, query, 1)),
                       reference::attend(x.view(), x.view(), x.view(), options, 0, 0, query),
                       1e-5));
    }
  }
}

TEST_F(Memory, ACallMayComeAfterItsThreadsScratchIsGone) {
  struct CallsWhenDestroyed {
    std::function<void()> call;
    ~CallsWhenDestroyed() { call(); }
  };
  std::size_t allocations = 0;
  on_new_thread([&] {
    thread_local CallsWhenDestroyed last;  // made before the scratch, so destroyed after it
    last.call = [&] { allocations = allocations_of([&] { multiply({.max_threads = 1}); }).count; };
    multiply({.max_threads = 1});
  });
  EXPECT_GT(allocations, 0U);
}

}  // namespace memory_test
