// Fails each allocation of a call in turn.
#include <gtest/gtest.h>

#include <concepts>
#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <memory>
#include <new>
#include <set>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "differential/problem.hpp"
#include "robustness/heap.hpp"
#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/gguf.hpp"

namespace {

namespace kd = kdispatch;
using namespace differential;
using namespace heap;
using namespace support;

/// Returns whether the call made that many allocations.
bool check_failure_of(int allocation, const Problem& problem, const kdispatch::Config& config) {
  SCOPED_TRACE(
      text("allocation ", allocation, " of ", problem.name, problem.description, '\n', config));
  problem.reset();
  const auto outputs = [&] {
    Values all;
    for (const Output& output : problem.outputs) {
      const Values values = output.read();
      all.insert(all.end(), values.begin(), values.end());
    }
    return all;
  };
  const Values before = outputs();
  allocations_until_failure = allocation;
  try {
    problem.call(config);
  } catch (const std::bad_alloc&) {
    EXPECT_TRUE(same_bits(outputs(), before));
    EXPECT_EQ(problem.run(config).fault, "") << "in the next call";
    return true;
  }
  EXPECT_GT(allocations_until_failure, 0) << "the failure was swallowed";
  allocations_until_failure = 0;
  return false;
}

class FailedAllocation : public testing::TestWithParam<std::string_view> {};

TEST_P(FailedAllocation, ThrowsAndWritesNothing) {
  Random random(1);
  int failures = 0;
  for (int round = 0; round < 25; ++round) {
    const Problem problem = draw_problem(random, GetParam(), Flavour::Plain);
    for (const kdispatch::Config& config : path_configs()) {
      bool failed = true;
      for (int allocation = 1; failed; ++allocation) {
        // Scratch belongs to a thread, so a new thread starts without any.
        std::thread([&] { failed = check_failure_of(allocation, problem, config); }).join();
        ASSERT_FALSE(HasFailure());
        failures += failed ? 1 : 0;
      }
    }
  }
  const std::set<std::string_view> without_scratch{"convert", "copy", "gather_rows",
                                                   "merge_attention", "quantize_rows"};
  EXPECT_EQ(failures == 0, without_scratch.contains(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(EachOp, FailedAllocation, testing::ValuesIn(op_names()),
                         [](const auto& op) { return std::string(op.param); });

TEST(FailedAllocation, ComesBeforeTheFirstChunkOfRawConvWeights) {
  const std::vector<float> x(std::size_t{512} * 8 * 56, 1);
  const std::vector<float> weights(std::size_t{176} * 512 * 9, 1);
  const std::vector<float> untouched(std::size_t{176} * 8 * 56, -1);
  bool failed = true;
  for (int allocation = 1; failed; ++allocation) {
    std::vector<float> y = untouched;
    std::thread([&] {
      allocations_until_failure = allocation;
      try {
        kdispatch::conv2d(
            kdispatch::RuntimeDispatcher{{.path = kdispatch::Path::Tiled, .max_threads = 1}},
            kdispatch::view(x, {1, 512, 8, 56}), kdispatch::view(weights, {176, 512, 3, 3}),
            kdispatch::view(y, {1, 176, 8, 56}), {.padding = 1});
        failed = false;
      } catch (const std::bad_alloc&) {
      }
    }).join();
    EXPECT_EQ(y == untouched, failed) << allocation;
  }
}

// The output projection needs more scratch than attention, which writes its sums before it.
TEST(FailedAllocation, ComesBeforeTheLogSumExpOfAnAttentionBlock) {
  const std::vector<float> ones(64 * 4096, 1);
  std::vector<float> y(64 * 4096);
  bool failed = true;
  for (int allocation = 1; failed; ++allocation) {
    std::vector<float> sums(64);
    std::thread([&] {
      allocations_until_failure = allocation;
      try {
        kd::attention_block(kd::view(ones.data(), {1, 64, 16}), kd::view(ones.data(), {16, 192}),
                            kd::view(ones, {4096, 64}).transposed(), kd::view(y, {1, 64, 4096}),
                            {.heads = 1, .sdpa = {.log_sum_exp = kd::view(sums, {1, 1, 64})}});
        failed = false;
      } catch (const std::bad_alloc&) {
      }
    }).join();
    EXPECT_EQ(sums == std::vector<float>(64), failed) << allocation;
  }
}

/// Each failure must reach the caller, and leave nothing that spoils the next call.
template <class Make>
void fail_each_allocation(const char* name, const Make& make) {
  const auto bytes_of = [](const auto& made) {
    if constexpr (std::same_as<decltype(made), const std::vector<std::byte>&>) {
      return made;
    } else {
      return kd::save_weights(made);
    }
  };
  const std::vector<std::byte> expected = bytes_of(make());
  int allocation = 0;
  bool failed = true;
  while (failed) {
    ++allocation;
    std::thread([&] {
      plain_forms_count = true;
      allocations_until_failure = allocation;
      try {
        (void)make();
        failed = false;
      } catch (const std::bad_alloc&) {
      }
      const int left = std::exchange(allocations_until_failure, 0);
      EXPECT_EQ(failed, left == 0) << name << " swallowed failure " << allocation;
      EXPECT_TRUE(bytes_of(make()) == expected) << name << " after failure " << allocation;
    }).join();
  }
  EXPECT_GT(allocation, 1) << name << " allocated nothing";
}

TEST(FailedAllocation, ReachesTheCallerWhoMakesWeights) {
  Random random(1);
  const Tensor<float, 2> floats(random, {70, 40});
  const Tensor<kd::bfloat16, 2> halves(random, {70, 40});
  const Tensor<std::int8_t, 2> bytes(random, {70, 40}, Storage::Dense, Fill::Integers);
  const Tensor<float, 2> tiny(random, {70, 40});  // denormal scales take a second buffer
  for_each_element(tiny.view(), [](float& weight) { weight *= 0x1p-130F; });
  const GgufTensor tensor(random, GgufType::Q4_K, 256, 40);
  for (const kd::Config& config : Configs{{.max_threads = 1}, {.kernel = eager}}) {
    const kd::RuntimeDispatcher on{config};
    const kd::RuntimeDispatcher fast{under_fast(config)};
    fail_each_allocation("q4", [&] { return kd::quantize_weights(on, floats.view(), {4}); });
    fail_each_allocation("tiny q8", [&] { return kd::quantize_weights(on, tiny.view()); });
    fail_each_allocation("bf16", [&] { return kd::pack_weights(on, halves.view()); });
    fail_each_allocation("i8", [&] { return kd::pack_weights(on, bytes.view()); });
    fail_each_allocation("q16", [&] { return kd::pack_weights(fast, floats.view()); });
    fail_each_allocation("gguf", [&] {
      return kd::import_gguf_weights(on, GgufType::Q4_K, tensor.bytes, {256, 40});
    });
  }
}

template <class Weights>
void fail_to_save_and_load(const Weights& weights) {
  fail_each_allocation("save", [&] { return kd::save_weights(weights); });
  fail_each_allocation("load from a vector",
                       [&] { return kd::load_weights<Weights>(kd::save_weights(weights)); });
  // Floats at an odd address cannot be borrowed, so they take a buffer.
  const auto file = std::make_shared<std::vector<std::byte>>(kd::save_weights(weights));
  file->insert(file->begin(), std::byte{});
  fail_each_allocation(
      "load", [&] { return kd::load_weights<Weights>(std::span(*file).subspan(1), file); });
  EXPECT_EQ(file.use_count(), 1) << "a failed load kept its owner";
}

TEST(FailedAllocation, ReachesTheCallerWhoSavesOrLoadsWeights) {
  Random random(1);
  const Tensor<float, 2> matrix(random, {70, 40});
  const Tensor<float, 4> filters(random, {24, 24, 3, 3});
  const kd::RuntimeDispatcher on{};
  fail_to_save_and_load(kd::pack_weights(on, matrix.view()));
  fail_to_save_and_load(kd::quantize_weights(on, matrix.view()));
  fail_to_save_and_load(kd::join_outputs(
      {kd::pack_weights(on, matrix.view()), kd::quantize_weights(on, matrix.view())}));
  fail_to_save_and_load(kd::pack_conv_weights(on, filters.view()));
  fail_to_save_and_load(kd::pack_conv_transpose_weights(on, filters.view()));
  fail_to_save_and_load(kd::quantize_conv_weights(on, filters.view()));
  const kd::RuntimeDispatcher fast{under_fast({})};
  fail_to_save_and_load(kd::pack_weights(fast, matrix.view()));
  fail_to_save_and_load(kd::pack_conv_weights(fast, filters.view()));
  fail_to_save_and_load(kd::pack_conv_transpose_weights(fast, filters.view()));
}

}  // namespace
