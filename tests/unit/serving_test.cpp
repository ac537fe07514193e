// What servers rely on beyond right values, which the differential tests check.
#include <gtest/gtest.h>

#include <bit>
#include <cfenv>
#include <cstdint>
#include <kdispatch/kdispatch.hpp>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/reference.hpp"
#include "support/serving_case.hpp"

namespace serving_test {

namespace kd = kdispatch;
using namespace support;
using Heads = Tensor<float, 4>;

constexpr kd::Causal causal = kd::Causal::BottomRight;
const kd::RuntimeDispatcher usual;

Index total(const Integers& counts) { return offsets_of(counts).back(); }

template <class T>
class Serving : public testing::Test {
 protected:
  static constexpr Index kv_heads = 2;
  static constexpr Index heads = 6;
  static constexpr Index dim = 32;

  /// The same keys and values whatever the page size.
  PagedCache<T> filled(const Integers& lengths, Index page_size, Index capacity = 1300) {
    Random values{3};
    const Heads k(values, {1, kv_heads, total(lengths), dim});
    const Heads v(values, k.view().extents());
    PagedCache<T> cache(random, std::ssize(lengths), kv_heads, capacity, page_size, dim);
    cache.append(k.view(), v.view(), lengths);
    return cache;
  }

  Values attend(const kd::Config& config, const kd::View<const float, 4>& q,
                const PagedCache<T>& cache, const kd::SdpaOptions& options) {
    const Heads out(random, q.extents(), Storage::Dense, Fill::Poison);
    kd::sdpa(kd::RuntimeDispatcher{config}, q, cache.view().k, cache.view().v, out.view(), options);
    return out.values();
  }

  Random random{21};
};

using CacheTypes = testing::Types<float, kd::float16, std::int8_t>;
TYPED_TEST_SUITE(Serving, CacheTypes);

TYPED_TEST(Serving, ReproducibleGivesTheSameBitsAloneAndInAnyBatchPagesOrThreads) {
  const Integers lengths{1200, 1, 700, 90, 300, 1100};
  const Integers counts{1, 1, 0, 90, 4, 70};
  const Integers offsets = offsets_of(counts);
  const Heads q(this->random, {1, this->heads, total(counts), this->dim});
  const auto one_page = this->filled(lengths, 1300);
  for (const bool rounds : {false, true}) {
    const kd::SdpaOptions options{.causal = causal, .window = 1000, .quantize_activations = rounds};
    const Heads alone(this->random, q.view().extents());
    for (Index i = 0; i < std::ssize(counts); ++i) {
      kd::SdpaOptions one = one_page.reading(options);
      one.kv_lengths = one.kv_lengths->slice(0, i, 1);
      one.page_table = one.page_table->slice(0, i, 1);
      const auto mine = [&](const Heads& all) {
        return all.view().slice(2, offsets[i], counts[i]);
      };
      assign(mine(alone),
             this->attend({.max_threads = 1, .reproducible = true}, mine(q), one_page, one));
    }
    for (const Index page_size : {1, 7, 16, 256}) {
      const auto cache = this->filled(lengths, page_size);
      kd::SdpaOptions together = cache.reading(options);
      together.q_offsets = all_of(offsets);
      for (const int threads : {1, 0}) {
        const kd::Config config{.kernel = eager, .max_threads = threads, .reproducible = true};
        EXPECT_TRUE(same_bits(this->attend(config, q.view(), cache, together), alone.values()))
            << "page_size=" << page_size << " rounds=" << rounds << '\n'
            << config;
      }
    }
  }
}

TYPED_TEST(Serving, RoundingStaysFarWithinItsBoundOnUsualValues) {
  for (const Index queries : {1, 3, 100}) {
    const auto cache = this->filled({600}, 16);
    const Heads q(this->random, {1, this->heads, queries, this->dim});
    const auto options =
        cache.reading({.scale = 1, .causal = causal, .quantize_activations = true});
    EXPECT_TRUE(near(this->attend({}, q.view(), cache, options),
                     reference::sdpa(q.view(), cache.view().k, cache.view().v, options), 0.01))
        << queries;
  }
}

TYPED_TEST(Serving, ASlidingCacheReusesThePagesBehindItsWindow) {
  constexpr Index window = 20;
  constexpr Index page_size = 8;
  constexpr Index tokens = 100;
  const Heads q(this->random, {1, this->heads, tokens, this->dim});
  const Heads kv(this->random, {2, this->kv_heads, tokens, this->dim});
  PagedCache<TypeParam> whole(this->random, 1, this->kv_heads, tokens, page_size, this->dim);
  PagedCache<TypeParam> ring(this->random, 1, this->kv_heads, tokens, page_size, this->dim);
  for (Index token = 0; token < tokens; ++token) {
    for (Index entry = 0; entry < std::ssize(ring.table); ++entry) {
      const bool behind = (entry + 1) * page_size <= token + 1 - window;
      ring.table[entry] = behind || entry > token / page_size ? -1 : entry % 4;
    }
    const auto now = kv.view().slice(2, token, 1);
    for (auto* cache : {&whole, &ring}) cache->append(now.slice(0, 0, 1), now.slice(0, 1, 1), {1});
    const auto attend = [&](const auto& cache) {
      return this->attend({}, q.view().slice(2, token, 1), cache,
                          cache.reading({.causal = causal, .window = window}));
    };
    ASSERT_TRUE(same_bits(attend(ring), attend(whole))) << token;
  }
}

TYPED_TEST(Serving, TheBlockGivesWhatItsPartsGive) {
  Random& source = this->random;
  constexpr Index width = 24;
  const Index all_heads = this->heads + 2 * this->kv_heads;
  const Tensor<float, 2> qkv(source, {width, all_heads * this->dim});
  const Tensor<float, 2> out(source, {this->heads * this->dim, width});
  const Tensor<float, 2> gammas(source, {2, this->dim});
  const Tensor<float, 1> sinks(source, {this->heads});
  const std::vector<float> turns = kd::rope_frequencies(this->dim);
  const auto frequencies = kd::view(turns, {turns.size()});
  const Integers past{40, 0, 17, 5};
  for (const Integers& counts : {Integers{1, 1, 1, 1}, {1, 50, 0, 3}}) {
    const Integers offsets = offsets_of(counts);
    const Index tokens = total(counts);
    const Tensor<float, 3> x(source, {1, tokens, width});
    const kd::AttentionBlockOptions options{
        .heads = this->heads,
        .kv_heads = this->kv_heads,
        .frequencies = frequencies,
        .rope = {.magnitude = 1.25F},
        .sdpa = {.causal = causal, .q_offsets = all_of(offsets), .sinks = sinks.view()},
        .q_norm = gammas.view().select(0, 0),
        .k_norm = gammas.view().select(0, 1),
        .norm_epsilon = 0.01};
    for (const kd::Config& config : path_configs()) {
      const kd::RuntimeDispatcher on{config};
      source = Random{5};
      auto by_block = this->filled(past, 8, 60);
      source = Random{5};
      auto by_parts = this->filled(past, 8, 60);
      const Tensor<float, 3> y(source, x.view().extents());
      kd::attention_block(on, x.view(), qkv.view(), out.view(), by_block.view(), y.view(), options);

      const Heads projected(source, {1, tokens, all_heads, this->dim});
      const Heads attended(source, {1, tokens, this->heads, this->dim});
      const auto part = [&](Index first, Index count) {
        return projected.view().permuted({0, 2, 1, 3}).slice(1, first, count);
      };
      const auto q = part(0, this->heads);
      const auto k = part(this->heads, this->kv_heads);
      Integers positions;
      for (std::size_t i = 0; i < counts.size(); ++i) {
        for (Index token = 0; token < counts[i]; ++token) positions.push_back(past[i] + token);
      }
      kd::matmul(on, x.view(), qkv.view(),
                 projected.view().reshaped({1, tokens, all_heads * this->dim}));
      for (const auto& [each, gamma] : {std::pair{q, *options.q_norm}, {k, *options.k_norm}}) {
        kd::rms_norm(on, each, gamma, each, {.epsilon = 0.01});
        kd::rope(on, each, kd::view(positions, {1, tokens}), frequencies, each, options.rope);
      }
      by_parts.append(k, part(all_heads - this->kv_heads, this->kv_heads), counts);
      kd::sdpa(on, q, by_parts.view().k, by_parts.view().v, attended.view().permuted({0, 2, 1, 3}),
               by_parts.reading(options.sdpa));
      const Tensor<float, 3> expected(source, x.view().extents());
      kd::matmul(on, attended.view().reshaped({1, tokens, this->heads * this->dim}), out.view(),
                 expected.view());
      ASSERT_TRUE(holds(y, expected.values(), config.reproducible ? 0 : 1e-4)) << config;
      ASSERT_TRUE(same_bits(by_block.contents(), by_parts.contents())) << config;
    }
  }
}

TEST(ServingBlock, WithoutACacheOffsetsGiveEachSequenceItsOwnKeys) {
  Random random{21};
  const Integers counts{3, 0, 40, 1};
  const Integers offsets = offsets_of(counts);
  const Tensor<float, 3> x(random, {1, total(counts), 8});
  const Tensor<float, 2> qkv(random, {8, 48});
  const Tensor<float, 2> out(random, {16, 8});
  const std::vector<float> frequencies = kd::rope_frequencies(8);
  kd::AttentionBlockOptions options{.heads = 2, .frequencies = kd::view(frequencies, {4})};
  const Tensor<float, 3> alone(random, x.view().extents());
  for (std::size_t i = 0; i < counts.size(); ++i) {
    kd::attention_block(usual, x.view().slice(1, offsets[i], counts[i]), qkv.view(), out.view(),
                        alone.view().slice(1, offsets[i], counts[i]), options);
  }
  options.sdpa.q_offsets = all_of(offsets);
  for (const kd::Config& config : path_configs()) {
    const Tensor<float, 3> y(random, x.view().extents());
    kd::attention_block(kd::RuntimeDispatcher{config}, x.view(), qkv.view(), out.view(), y.view(),
                        options);
    EXPECT_TRUE(holds(y, alone.values(), 1e-5)) << config;
  }
}

TEST(ServingBlock, TheCacheInTheOptionsMayHavePages) {
  Random random{21};
  const Tensor<float, 3> x(random, {2, 3, 8});
  const Tensor<float, 2> qkv(random, {8, 24});
  const Tensor<float, 2> out(random, {8, 8});
  const auto run = [&](bool in_options) {
    Random source{5};
    PagedCache<float> cache{source, 2, 1, 12, 4, 8};
    const Tensor<float, 3> y(source, x.view().extents());
    kd::AttentionBlockOptions options{.heads = 1, .sdpa = {.causal = causal}};
    // The second step crosses into each sequence's second page.
    for (int step = 0; step < 2; ++step) {
      if (in_options) {
        options.cache = cache.view();
        kd::attention_block(usual, x.view(), qkv.view(), out.view(), y.view(), options);
      } else {
        kd::attention_block(usual, x.view(), qkv.view(), out.view(), cache.view(), y.view(),
                            options);
      }
      cache.lengths = {3, 3};
    }
    return std::pair{y.values(), cache.contents()};
  };
  const auto [y, contents] = run(true);
  const auto [expected_y, expected_contents] = run(false);
  EXPECT_TRUE(same_bits(y, expected_y));
  EXPECT_TRUE(same_bits(contents, expected_contents));
}

// 8-bit scores are then exact. 16-bit codes all round the same way, by up to 1 part in 2,000.
TEST(ServingRounding, ElementsOfOneMagnitudeLoseNextToNothing) {
  Random random{21};
  const bool in_bytes = kd::Machine::detect().features.byte_dot;
  for (const Index dim : {1, 3, 18, 64, 127, 1024}) {
    for (const Index queries : {40, 64, 150}) {
      const Heads q(random, {1, 1, queries, dim});
      const Heads k(random, {1, 1, 131, dim});
      for (const Heads* each : {&q, &k}) {
        for_each_element(each->view(), [&](float& x) { x = random.one_in(2) ? 127 : -127; });
      }
      const Heads out(random, q.view().extents());
      const Tensor<float, 3> sums(random, {1, 1, queries});
      const kd::SdpaOptions options{.scale = 1e-5F,
                                    .causal = causal,
                                    .window = 77,
                                    .log_sum_exp = sums.view(),
                                    .quantize_activations = true};
      kd::sdpa(usual, q.view(), k.view(), k.view(), out.view(), options);
      EXPECT_TRUE(
          holds(sums, reference::log_sum_exp(q.view(), k.view(), options), in_bytes ? 1e-5 : 5e-4));
      EXPECT_TRUE(holds(out, reference::sdpa(q.view(), k.view(), k.view(), options),
                        in_bytes ? 0.02 : 0.1));
    }
  }
}

/// What GGUF's Q8_0 makes of a tensor: each 32 elements are rounded with a scale of their own.
void round_as_q8_0(const Heads& x) {
  Values values = x.values();
  for (auto run = values.begin(); run != values.end(); run += 32) {
    const double step = std::abs(*std::ranges::max_element(
                            run, run + 32, {}, [](double value) { return std::abs(value); })) /
                        127;
    std::for_each(run, run + 32, [&](double& value) { value = std::round(value / step) * step; });
  }
  assign(x.view(), values);
}

// This is the recipe in docs/serving.md.
TEST(ServingRounding, RotatedKeysBeatQ8_0WhereOneChannelIsHuge) {
  Random random{22};
  for (const auto [dim, queries] : {std::array<Index, 2>{64, 2}, {128, 2}, {128, 64}}) {
    const Index heads = 8;
    const Index keys = 300;
    const Heads q(random, {1, heads, queries, dim});
    const Heads k(random, {1, heads, keys, dim});
    const Heads v(random, k.view().extents());
    const Heads out(random, q.view().extents());
    for_each_element(k.view().select(3, 5), [](float& x) { x += 300; });
    const Values exact = reference::sdpa(q.view(), k.view(), v.view(), {});
    const auto squared_error = [&](const Values& found) {
      return std::transform_reduce(found.begin(), found.end(), exact.begin(), 0.0, std::plus<>(),
                                   [](double a, double b) { return (a - b) * (a - b); });
    };

    std::vector<float> hadamard(dim * dim);
    for (std::size_t at = 0; at < hadamard.size(); ++at) {
      const bool negative = std::popcount(at / dim & at % dim) % 2 == 1;
      hadamard[at] = (negative ? -1.0F : 1.0F) / std::sqrt(static_cast<float>(dim));
    }
    const auto rotation = kd::pack_weights(kd::view(hadamard, {dim, dim}));
    const Heads rotated_q(random, q.view().extents());
    const Heads rotated_k(random, k.view().extents());
    kd::matmul(q.input().select(0, 0), rotation, rotated_q.view().select(0, 0));
    kd::matmul(k.input().select(0, 0), rotation, rotated_k.view().select(0, 0));

    const Tensor<std::int8_t, 4> k_codes(random, k.view().extents());
    const Tensor<std::int8_t, 4> v_codes(random, k.view().extents());
    const Tensor<float, 3> k_scales(random, {1, heads, keys});
    const Tensor<float, 3> v_scales(random, {1, heads, keys});
    kd::quantize_rows(rotated_k.input(), k_codes.view(), k_scales.view());
    kd::quantize_rows(v.input(), v_codes.view(), v_scales.view());
    round_as_q8_0(k);
    round_as_q8_0(v);
    const double of_q8_0 = squared_error(reference::sdpa(q.view(), k.view(), v.view(), {}));
    for (const bool rounds : {false, true}) {
      kd::sdpa(usual, rotated_q.view(), k_codes.view(), v_codes.view(), out.view(),
               {.k_scales = k_scales.view(),
                .v_scales = v_scales.view(),
                .quantize_activations = rounds});
      EXPECT_LT(squared_error(out.values()), of_q8_0 / 9) << dim << ' ' << queries << ' ' << rounds;
    }
  }
}

TEST(ServingRounding, NoCodeWrapsAroundInAnyRoundingMode) {
  Random random{21};
  const Heads q(random, {1, 1, 64, 16});
  const Heads kv(random, {1, 1, 30, 16});
  const Heads out(random, q.view().extents());
  const kd::SdpaOptions options{.scale = 1, .quantize_activations = true};
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    std::fesetround(mode);
    kd::sdpa(usual, q.view(), kv.view(), kv.view(), out.view(), options);
    std::fesetround(FE_TONEAREST);
    EXPECT_TRUE(holds(out, reference::sdpa(q.view(), kv.view(), kv.view(), options), 0.05)) << mode;
  }
}

TEST(ServingRounding, TheLargestSumsDoNotOverflow) {
  Random random{21};
  for (const Index queries : {1, 64}) {
    const Heads q(random, {1, 1, queries, 1024});
    const Tensor<std::int8_t, 4> cache(random, {1, 1, 600, 1024});
    const Heads out(random, q.view().extents());
    const Tensor<float, 3> sums(random, {1, 1, queries});
    fill(q.view(), -1);
    fill(cache.view(), -128);
    const float step = 0x1p-7F;
    const auto scale = kd::view(&step, {1, 1, 1});
    kd::sdpa(usual, q.view(), cache.view(), cache.view(), out.view(),
             {.k_scales = scale,
              .v_scales = scale,
              .log_sum_exp = sums.view(),
              .quantize_activations = true});
    // Equal operands all round the same way, by up to half of one step in about 2,000.
    EXPECT_TRUE(holds(out, Values(out.view().size(), -1), 5e-4));
    EXPECT_TRUE(holds(sums, Values(queries, 32 + std::log(600)), 5e-4));
  }
}

TEST(ServingLatent, VMayBeTheStartOfK) {
  Random random{21};
  for (const Index heads : {16, 128, 150}) {
    const Heads q(random, {1, heads, 1, 576});
    const Heads latent(random, {1, 1, 530, 576});
    const auto v = latent.view().slice(3, 0, 512);
    const Heads out(random, {1, heads, 1, 512});
    kd::sdpa(kd::RuntimeDispatcher{{.kernel = eager}}, q.view(), latent.view(), v, out.view());
    EXPECT_TRUE(holds(out, reference::sdpa(q.view(), latent.view(), v), 1e-5)) << heads;
  }
}

TEST(ServingLatent, AnAppendWithNoValuesNeedsNoScalesForThem) {
  const std::vector<float> latent{254, 4};
  std::vector<std::int8_t> codes(2);
  float scale = 0;
  const Integers lengths{0};
  const auto k = kd::view(latent, {1, 1, 1, 2});
  const auto cache = kd::view(codes, {1, 1, 1, 2});
  kd::append_to_cache(usual, k, k.slice(3, 0, 0),
                      kd::KvCacheOf<std::int8_t>{.k = cache,
                                                 .v = cache.slice(3, 0, 0),
                                                 .lengths = all_of(lengths),
                                                 .k_scales = kd::view(&scale, {1, 1, 1})});
  EXPECT_TRUE(near({1.0 * codes[0], 1.0 * codes[1], scale}, {127, 2, 2}, 0));
}

TEST(ServingMerge, APrefixThatAllShareJoinsEachSequencesOwnKeys) {
  Random random{21};
  const Heads q(random, {3, 2, 1, 8});
  const Heads kv(random, {3, 2, 50, 8});
  const auto prefix = kv.view().slice(0, 0, 1).slice(2, 0, 30);
  const auto own = kv.view().slice(2, 30, 20);
  for (Index i = 1; i < 3; ++i) kd::copy(prefix, kv.view().slice(0, i, 1).slice(2, 0, 30));
  const Heads a(random, q.view().extents());
  const Heads b(random, q.view().extents());
  const Tensor<float, 3> a_sums(random, {3, 2, 1});
  const Tensor<float, 3> b_sums(random, {3, 2, 1});
  kd::sdpa(usual, q.view(), prefix, prefix, a.view(), {.log_sum_exp = a_sums.view()});
  kd::sdpa(usual, q.view(), own, own, b.view(), {.log_sum_exp = b_sums.view()});
  kd::merge_attention(usual, a.view(), a_sums.view(), b.view(), b_sums.view(), a.view(),
                      a_sums.view());
  EXPECT_TRUE(holds(a, reference::sdpa(q.view(), kv.view(), kv.view()), 1e-5));
  EXPECT_TRUE(holds(a_sums, reference::log_sum_exp(q.view(), kv.view()), 1e-5));
}

}  // namespace serving_test
