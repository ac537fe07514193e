// Bad input to the calls for servers: each error names its cause, and nothing is written.
#include <gtest/gtest.h>

#include <cstdint>
#include <kdispatch/kdispatch.hpp>

#include "support/checks.hpp"
#include "support/serving_case.hpp"

namespace serving_errors_test {

namespace kd = kdispatch;
using namespace support;

/// Two sequences of 5 and 2 tokens, in 6 pages of 4, which get 2 tokens and 1.
class ServingErrors : public testing::Test {
 protected:
  ServingErrors() {
    cache.lengths = {5, 2};
    cache.table = {0, 1, 2, 3, 4, 5};
  }

  void TearDown() override {
    EXPECT_TRUE(holds(out, out_before));
    EXPECT_TRUE(same_bits(cache.contents(), cache_before));
  }

  template <class Change>
  testing::AssertionResult sdpa_refuses(const Change& change, Phrases words) {
    kd::SdpaOptions options = cache.reading({.q_offsets = all_of(offsets)});
    change(options);
    return refuses(
        [&] { kd::sdpa(on, q.view(), cache.view().k, cache.view().v, out.view(), options); },
        words);
  }

  /// The block checks its cache as the append does.
  testing::AssertionResult both_refuse(const kd::KvCacheOf<std::int8_t>& given, Phrases words) {
    const auto append = refuses(
        [&] { kd::append_to_cache(on, q.view(), q.view(), given, {.q_offsets = all_of(offsets)}); },
        words);
    return append ? block_refuses(given, {}, words) : append;
  }

  testing::AssertionResult block_refuses(const kd::KvCacheOf<std::int8_t>& given,
                                         kd::AttentionBlockOptions options, Phrases words) {
    options.heads = 1;
    options.sdpa.q_offsets = all_of(offsets);
    return refuses(
        [&] {
          kd::attention_block(on, q.view().select(0, 0), weights.view(),
                              weights.view().slice(1, 0, 2), given, out.view().select(0, 0),
                              options);
        },
        words);
  }

  Random random{21};
  kd::RuntimeDispatcher on;
  PagedCache<std::int8_t> cache{random, 2, 1, 12, 4, 2};
  Integers offsets{0, 2, 3};
  Tensor<float, 4> q{random, {1, 1, 3, 2}};
  Tensor<float, 4> out{random, {1, 1, 3, 2}};
  Tensor<float, 2> weights{random, {2, 6}};
  Values out_before = out.values();
  Values cache_before = cache.contents();
};

constexpr auto as_it_is = [](kd::SdpaOptions& /*options*/) {};

TEST_F(ServingErrors, PagesAndLengths) {
  for (const std::int64_t page : {-1, 6}) {
    cache.table[1] = page;
    EXPECT_TRUE(sdpa_refuses(as_it_is, {"page_table[0, 1]", printed(page), "6 pages"}));
    EXPECT_TRUE(both_refuse(cache.view(), {"page_table[0, 1]", printed(page), "6 pages"}));
  }
  cache.table = {9, 1, 2, 3, 4, 5};  // the block would read it, though not write it
  EXPECT_TRUE(block_refuses(cache.view(), {}, {"page_table[0, 0] is 9"}));
  cache.table[0] = 0;

  EXPECT_TRUE(
      sdpa_refuses([](auto& options) { options.kv_lengths.reset(); }, {"needs kv_lengths"}));
  EXPECT_TRUE(
      sdpa_refuses([](auto& options) { options.page_table = options.page_table->slice(0, 0, 1); },
                   {"page_table has", "[2, 3]"}));
  cache.lengths[1] = 13;
  EXPECT_TRUE(sdpa_refuses(as_it_is, {"kv_lengths[1] is 13", "12", "page table"}));
  EXPECT_TRUE(both_refuse(cache.view(), {"cache.lengths[1] is 13", "12"}));
  cache.lengths[1] = 12;
  EXPECT_TRUE(both_refuse(cache.view(), {"the cache is full", "sequence 1"}));
}

TEST_F(ServingErrors, TwoSequencesMayNotWriteOneSlot) {
  cache.table[3] = 1;
  EXPECT_TRUE(both_refuse(cache.view(), {"slot 2 of page 1", "twice"}));
}

TEST_F(ServingErrors, Offsets) {
  const Integers lengths{3};
  EXPECT_TRUE(sdpa_refuses([&](auto& options) { options.q_lengths = all_of(lengths); },
                           {"q_offsets and q_lengths"}));
  const auto refused = [&](const Integers& given, Phrases words) {
    offsets = given;
    const auto by_sdpa = sdpa_refuses(as_it_is, words);
    return by_sdpa ? both_refuse(cache.view(), words) : by_sdpa;
  };
  EXPECT_TRUE(refused({0, 4, 3}, {"q_offsets[2] is 3", "fall"}));
  EXPECT_TRUE(refused({0, 1, 2}, {"q_offsets ends at 2", "3 tokens"}));
  EXPECT_TRUE(refused({1, 2, 3}, {"q_offsets starts at 1"}));
  EXPECT_TRUE(refused({}, {"q_offsets is empty"}));
  EXPECT_TRUE(refused({0, 3}, {"page_table has"}));
  const auto three = q.view().reshaped({3, 1, 1, 2});
  EXPECT_TRUE(refuses(
      [&] {
        kd::sdpa(on, three, three, three, out.view().reshaped({3, 1, 1, 2}),
                 {.q_offsets = all_of(offsets)});
      },
      {"q has a batch of 3", "q_offsets"}));
}

TEST_F(ServingErrors, Scales) {
  EXPECT_TRUE(sdpa_refuses([](auto& options) { options.k_scales.reset(); }, {"8-bit", "k_scales"}));
  EXPECT_TRUE(sdpa_refuses([](auto& options) { options.v_scales.reset(); }, {"8-bit", "v_scales"}));
  EXPECT_TRUE(
      sdpa_refuses([](auto& options) { options.v_scales = options.v_scales->slice(2, 0, 3); },
                   {"v_scales", "broadcast", "[6, 1, 4]"}));
  EXPECT_TRUE(refuses(
      [&] {
        kd::sdpa(on, q.view(), q.view(), q.view(), out.view(), {.k_scales = q.view().select(3, 0)});
      },
      {"k_scales is given", "not 8-bit"}));

  kd::KvCacheOf<std::int8_t> changed = cache.view();
  changed.v_scales = changed.k_scales;
  EXPECT_TRUE(both_refuse(changed, {"cache.k_scales overlaps cache.v_scales"}));
  changed.v_scales = cache.view().v_scales->slice(2, 0, 1);
  EXPECT_TRUE(both_refuse(changed, {"cache.v_scales has", "[6, 1, 4]"}));
  changed.v_scales.reset();
  EXPECT_TRUE(both_refuse(changed, {"8-bit", "cache.v_scales"}));
}

TEST_F(ServingErrors, SinksAndLogSumExp) {
  const auto row = weights.view().select(0, 0);
  EXPECT_TRUE(sdpa_refuses([&](auto& options) { options.sinks = row; }, {"sinks has", "[1]"}));
  EXPECT_TRUE(sdpa_refuses(
      [&](auto& options) {
        options.log_sum_exp = row.reshaped({2, 1, 3});
      },
      {"log_sum_exp has", "[1, 1, 3]"}));
  EXPECT_TRUE(sdpa_refuses([&](auto& options) { options.log_sum_exp = out.view().select(3, 0); },
                           {"out overlaps log_sum_exp"}));
  EXPECT_TRUE(sdpa_refuses([&](auto& options) { options.log_sum_exp = q.view().select(3, 0); },
                           {"log_sum_exp overlaps q"}));
}

TEST_F(ServingErrors, TheBlocksOwnOptions) {
  const auto row = weights.view().select(0, 0);
  const auto given = cache.view();
  EXPECT_TRUE(block_refuses(given, {.q_norm = row}, {"q_norm has", "[2]"}));
  EXPECT_TRUE(block_refuses(given, {.norm_epsilon = -1}, {"norm_epsilon", "-1"}));
  EXPECT_TRUE(block_refuses(given, {.cache = kd::KvCache{}}, {"cache is given both"}));
  EXPECT_TRUE(block_refuses(given, {.sdpa = {.page_table = given.page_table}}, {"KvCacheOf"}));
  EXPECT_TRUE(block_refuses(given, {.sdpa = {.log_sum_exp = out.view().select(3, 0)}},
                            {"log_sum_exp overlaps y"}));
}

TEST_F(ServingErrors, QuantizeRowsAndMerge) {
  const auto codes = cache.view().k.slice(0, 0, 1).slice(2, 0, 3);
  const auto column = out.view().select(3, 0);
  EXPECT_TRUE(refuses([&] { kd::quantize_rows(on, q.view(), cache.view().k, column); },
                      {"quantize_rows", "codes has", "[1, 1, 3, 2]"}));
  EXPECT_TRUE(refuses([&] { kd::quantize_rows(on, q.view(), codes, column.slice(2, 0, 2)); },
                      {"scales has", "[1, 1, 3]"}));
  EXPECT_TRUE(
      refuses([&] { kd::quantize_rows(on, out.view(), codes, column); }, {"scales overlaps x"}));

  const auto sums = weights.view().reshaped({4, 1, 3}).slice(0, 0, 1);
  const auto merge = [&](kd::View<float, 4> b, kd::View<float, 3> merged_sums, Phrases words) {
    return refuses(
        [&] { kd::merge_attention(on, q.view(), sums, b, sums, out.view(), merged_sums); }, words);
  };
  EXPECT_TRUE(merge(q.view().slice(3, 0, 1), sums, {"merge_attention", "b has", "[1, 1, 3, 2]"}));
  EXPECT_TRUE(merge(q.view(), column, {"out overlaps log_sum_exp"}));
}

}  // namespace serving_errors_test
