// Long batches: what a thread keeps of their scratch, and the slices that some ops cut them into.
#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <kdispatch/kdispatch.hpp>
#include <thread>
#include <vector>

#include "robustness/heap.hpp"
#include "support/checks.hpp"

namespace {

namespace kd = kdispatch;
using namespace support;

/// The inner sizes are large and the outer ones tiny, so a call needs much scratch and little time.
class LongBatch : public testing::Test {
 protected:
  static constexpr Index dim = 4;
  static constexpr Index tokens = 4108;

  /// Writes those rows of y.
  using Op = std::function<void(const kd::RuntimeDispatcher&, Index first, Index count)>;

  kd::Weights weights(Index inputs, Index outputs) {
    const Tensor<float, 2> values(random, {inputs, outputs});
    return kd::pack_weights(values.view());
  }

  /// With `joined` weights, gate and up are not paired.
  kd::GatedMlp mlp_of(Index inner, bool joined) {
    const kd::Weights gate = joined ? kd::join_outputs({weights(dim, 64), weights(dim, inner - 64)})
                                    : weights(dim, inner);
    return {gate, weights(dim, inner), weights(inner, dim)};
  }

  /// `op` must add to y, so that rows that ran twice or never show.
  void check(const Op& op) {
    const kd::RuntimeDispatcher on{
        {.path = kd::Path::Tiled, .max_threads = 2, .reproducible = true}};
    const Values before = y.values();
    for (Index first = 0; first < tokens; first += 100)
      op(on, first, std::min<Index>(100, tokens - first));
    const Values expected = y.values();
    ASSERT_FALSE(near(expected, before, 1e-3));

    bool failed = true;
    for (int allocation = 1; failed; ++allocation) {
      assign(y.view(), before);
      std::thread([&] {
        heap::allocations_until_failure = allocation;
        try {
          op(on, 0, tokens);
          failed = false;
        } catch (const std::bad_alloc&) {
        }
        EXPECT_LE(heap::aligned_bytes_held, 64'000'000);
      }).join();
      ASSERT_TRUE(same_bits(y.values(), failed ? before : expected)) << allocation;
    }
  }

  Random random{1};
  const Tensor<float, 2> x{random, {tokens, dim}};
  const Tensor<float, 2> y{random, {tokens, dim}};
};

TEST_F(LongBatch, OfAGatedMlp) {
  constexpr Index inner = 4096;
  EXPECT_GT(kd::RuntimeDispatcher{}.plan(kd::GatedMlpProblem{tokens, dim, inner}).slices, 1);
  EXPECT_EQ(kd::RuntimeDispatcher{}.plan(kd::GatedMlpProblem{512, dim, 100 * inner}).slices, 1);
  for (const bool joined : {false, true}) {
    const kd::GatedMlp mlp = mlp_of(inner, joined);
    check([&](const auto& on, Index first, Index count) {
      kd::gated_mlp(on, x.view().slice(0, first, count), mlp, y.view().slice(0, first, count),
                    {.beta = 1});
    });
  }
}

TEST_F(LongBatch, OfExperts) {
  // With many experts a slice is too long to keep. The last tokens all go to the same two.
  for (const auto& [count, joined] : {std::pair{3, false}, {3, true}, {64, false}}) {
    std::vector<kd::GatedMlp> experts;
    while (std::ssize(experts) < count) experts.push_back(mlp_of(2048, joined));
    std::vector<std::int64_t> choices(2 * tokens);
    for (Index slot = 0; slot < 2 * tokens; ++slot)
      choices[slot] = slot < tokens ? random.between(0, count - 1) : slot % 2;
    const Tensor<float, 2> shares(random, {tokens, 2});
    check([&](const auto& on, Index first, Index rows) {
      const auto part = [&](const auto& all) { return all.slice(0, first, rows); };
      kd::mixture_of_experts(on, part(x.view()), experts, part(kd::view(choices, {tokens, 2})),
                             part(shares.view()), part(y.view()), {.beta = 1});
    });
  }
}

TEST_F(LongBatch, OfAnAttentionBlock) {
  constexpr Index width = 1024;
  constexpr Index seq = 4;
  constexpr Index batch = tokens / seq;
  ASSERT_GT(
      kd::RuntimeDispatcher{}.plan(kd::AttentionBlockProblem{batch, seq, dim, 1, 1, width}).slices,
      1);
  const kd::Weights qkv = weights(dim, 3 * width);
  const kd::Weights out = weights(width, dim);
  const std::vector<float> frequencies = kd::rope_frequencies(8, 100);
  const Tensor<float, 4> bias(random, {batch, 1, 1, seq});
  const std::array<bool, seq> mask{true, false, true, true};
  std::vector<std::int64_t> numbers(tokens);
  for (std::int64_t& number : numbers) number = random.between(1, seq);
  const std::vector<std::int64_t> queries(numbers.rbegin(), numbers.rbegin() + batch);
  std::vector<float> sums(tokens);
  check([&](const auto& on, Index first, Index count) {
    const auto part = [&](const auto& all) { return all.slice(0, first / seq, count / seq); };
    const auto rows = [&](const auto& all) { return part(all.reshaped({batch, seq, dim})); };
    const auto own_sums = part(kd::view(sums, {batch, 1, seq}));
    fill(own_sums, NAN);
    kd::attention_block(on, rows(x.view()), qkv, out, rows(y.view()),
                        {.heads = 1,
                         .frequencies = kd::view(frequencies, {4}),
                         .positions = part(kd::view(numbers, {batch, seq})),
                         .sdpa = {.mask = kd::view(mask.data(), {1, 1, 1, seq}),
                                  .bias = part(bias.input()),
                                  .kv_lengths = part(kd::view(numbers.data(), {batch})),
                                  .q_lengths = part(kd::view(queries, {batch})),
                                  .log_sum_exp = own_sums},
                         .beta = 1});
    // A padded query's is -inf.
    for (Index row = 0; row < count; ++row)
      ASSERT_EQ(std::isfinite(sums[first + row]), row % seq < queries[(first + row) / seq]);
  });
}

TEST_F(LongBatch, OfAnAttentionBlockWithACache) {
  constexpr Index width = 1024;
  const kd::Weights qkv = weights(dim, 3 * width);
  const kd::Weights out = weights(width, dim);
  std::vector<float> keys(tokens * width);
  std::vector<float> values(tokens * width);
  const std::vector<std::int64_t> lengths(tokens);
  check([&](const auto& on, Index first, Index count) {
    const auto part = [&](const auto& all) { return all.slice(0, first, count); };
    const auto rows = [&](const auto& all) { return part(all.reshaped({tokens, 1, dim})); };
    const kd::KvCache cache{part(kd::view(keys, {tokens, 1, 1, width})),
                            part(kd::view(values, {tokens, 1, 1, width})),
                            part(kd::view(lengths, {tokens}))};
    kd::attention_block(on, rows(x.view()), qkv, out, rows(y.view()),
                        {.heads = 1, .cache = cache, .beta = 1});
  });
}

TEST_F(LongBatch, OfAttentionInItsCommonForm) {
  constexpr Index width = 4200;
  const std::vector<float> values(width, 2);
  std::vector<float> out(tokens * width);
  std::thread([&] {
    kd::sdpa(kd::RuntimeDispatcher{{.dispatch = {.force_common_kinds = {kd::OpKind::Sdpa}}}},
             x.view().reshaped({1, 1, tokens, dim}),
             x.view().slice(0, 0, 1).reshaped({1, 1, 1, dim}), kd::view(values, {1, 1, 1, width}),
             kd::view(out, {1, 1, tokens, width}));
    EXPECT_LE(heap::aligned_bytes_held, 64'000'000);
  }).join();
  EXPECT_EQ(std::count(out.begin(), out.end(), 2.0F), std::ssize(out));
}

TEST_F(LongBatch, OfSeveralOpsInTurn) {
  const std::vector<kd::GatedMlp> mlps{mlp_of(4096, false), mlp_of(4096, true)};
  const std::vector<std::int64_t> chosen(tokens, 1);
  std::thread([&] {
    for (const kd::GatedMlp& mlp : mlps) {
      kd::gated_mlp(x.view().slice(0, 0, 2000), mlp, y.view().slice(0, 0, 2000));
      EXPECT_LE(heap::aligned_bytes_held, 64'000'000);
    }
    kd::mixture_of_experts(x.view(), mlps, kd::view(chosen, {tokens, 1}), x.view().slice(1, 0, 1),
                           y.view());
    EXPECT_LE(heap::aligned_bytes_held, 64'000'000);
  }).join();
}

TEST_F(LongBatch, OfImages) {
  constexpr Index batch = 280;
  const std::vector<float> ones(batch * 16 * 64 * 64, 1);
  std::vector<float> out(batch * 2056 * 2);
  const kd::QuantizedConvWeights quantized =
      kd::quantize_conv_weights(kd::view(ones.data(), {1, 16, 1, 1}));
  std::thread([&] {
    kd::conv2d(kd::RuntimeDispatcher{{.path = kd::Path::Common}},
               kd::view(ones, {batch, 16, 64, 64}), quantized,
               kd::view(out.data(), {batch, 1, 1, 1}),
               {.stride = 64, .quantize_activations = true});
    EXPECT_NEAR(out[batch - 1], 16, 16.0 / 252);
    EXPECT_LE(heap::aligned_bytes_held, 64'000'000);
  }).join();
  std::thread([&] {
    kd::conv_transpose2d(kd::RuntimeDispatcher{{.max_threads = 1}},
                         kd::view(ones.data(), {batch, 8, 256, 2}),
                         kd::view(ones.data(), {8, 1, 16, 1}), kd::view(out, {batch, 1, 2056, 2}),
                         {.stride = {8, 1}});
    EXPECT_EQ(out.back(), 8);
    EXPECT_LE(heap::aligned_bytes_held, 4'000'000);
  }).join();
}

TEST_F(LongBatch, KeepsWhat512RowsNeed) {
  const kd::GatedMlp mlp = mlp_of(33'000, false);
  std::thread([&] {
    const auto call = [&] {
      kd::gated_mlp(x.view().slice(0, 0, 512), mlp, y.view().slice(0, 0, 512));
    };
    call();
    heap::allocations_until_failure = 1;
    EXPECT_NO_THROW(call());
  }).join();
}

}  // namespace
