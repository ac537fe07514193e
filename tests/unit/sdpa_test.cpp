#include <gtest/gtest.h>

#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <optional>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/reference.hpp"

namespace sdpa_test {

namespace kd = kdispatch;
using namespace support;

constexpr double tolerance = 1e-5;
constexpr float nan_f32 = not_a_number;

/// The operands of one call. The `add_` functions switch options on.
template <class Cache>
class Attention {
 public:
  Attention(Random& random, const kd::SdpaProblem& problem, bool any_layout = false)
      : shape(problem),
        q(random, {shape.batch, shape.heads, shape.queries, shape.head_dim},
          storage(random, any_layout)),
        k(random, {shape.batch, shape.kv_heads, shape.keys, shape.head_dim},
          storage(random, any_layout)),
        v(random, {shape.batch, shape.kv_heads, shape.keys, shape.value_dim},
          storage(random, any_layout)),
        out(random, {shape.batch, shape.heads, shape.queries, shape.value_dim},
            storage(random, any_layout)),
        options{.causal = shape.causal, .window = shape.window},
        random_(random) {}

  void add_mask() {
    mask_.emplace(random_, score_extents(), random_.among(input_storages), Fill::Poison);
    const Index rarity = random_.among({2, 2, 40});  // a sparse mask hides whole rows and blocks
    for_each_element(mask_->view(), [&](bool& visible) { visible = random_.one_in(rarity); });
    options.mask = mask_->input();
  }

  void add_bias() {
    bias_.emplace(random_, score_extents(), random_.among(input_storages));
    for_each_element(bias_->view(), [&](float& bias) {
      bias = static_cast<float>(random_.one_in(8) ? -infinity : 4 * random_.real());
    });
    options.bias = bias_->input();
  }

  void add_kv_lengths() { options.kv_lengths = draw_lengths(kv_lengths_, k.view(), v.view()); }
  void add_q_lengths() { options.q_lengths = draw_lengths(q_lengths_, q.view()); }

  void add_random_options() {
    if (random_.one_in(2)) options.scale = random_.among({0.7F, -0.3F, 0.0F, 1.0F});
    if (random_.one_in(3)) options.softcap = random_.among({0.5F, 30.0F});
    if (random_.one_in(3)) add_mask();
    if (random_.one_in(3)) add_bias();
    if (random_.one_in(3)) add_kv_lengths();
    if (random_.one_in(3)) add_q_lengths();
  }

  Values run(const kd::Config& config) const {
    fill(out.view(), nan_f32);
    kd::sdpa(kd::RuntimeDispatcher{config}, q.view(), k.view(), v.view(), out.view(), options);
    return out.values();
  }

  testing::AssertionResult is_right() const {
    const Values expected = reference::sdpa(q.view(), k.view(), v.view(), options);
    for (const kd::Config& config : path_configs()) {
      run(config);
      testing::AssertionResult result = holds(out, expected, tolerance);
      if (!result) return result << '\n' << description() << '\n' << config;
    }
    return testing::AssertionSuccess();
  }

  std::string description() const {
    return printed(shape, " scale=", options.scale.value_or(nan_f32), " softcap=", options.softcap,
                   " mask=", mask_.has_value(), " bias=", bias_.has_value(),
                   " kv_lengths=", testing::PrintToString(kv_lengths_),
                   " q_lengths=", testing::PrintToString(q_lengths_));
  }

  kd::SdpaProblem shape;
  Tensor<float, 4> q;
  Tensor<Cache, 4> k;
  Tensor<Cache, 4> v;
  Tensor<float, 4> out;
  kd::SdpaOptions options;

 private:
  static Storage storage(Random& random, bool any) {
    return any && random.one_in(2) ? random.among(output_storages) : Storage::Dense;
  }

  Extents<4> score_extents() {
    Extents<4> extents{shape.batch, shape.heads, shape.queries, shape.keys};
    for (Index& extent : extents) extent = random_.one_in(3) ? 1 : extent;
    return extents;
  }

  /// What lies past a length becomes NaN, since it must never be read.
  template <class T, class... More>
  kd::View<const std::int64_t, 1> draw_lengths(std::vector<std::int64_t>& lengths,
                                               const kd::View<T, 4>& padded, const More&... more) {
    const Index limit = padded.extent(2);
    for (Index item = 0; item < shape.batch; ++item) {
      const Index length = random_.one_in(8) ? 0 : random_.between(limit / 3, limit);
      lengths.push_back(length);
      for (const auto& view : {padded, more...}) {
        fill(view.select(0, item).slice(1, length, limit - length), T(nan_f32));
      }
    }
    return kd::view(lengths, {shape.batch});
  }

  Random& random_;
  std::optional<Tensor<bool, 4>> mask_;
  std::optional<Tensor<float, 4>> bias_;
  std::vector<std::int64_t> kv_lengths_;
  std::vector<std::int64_t> q_lengths_;
};

kd::SdpaProblem random_shape(Random& random, Index queries, Index keys) {
  kd::SdpaProblem shape{.batch = random.between(1, 2), .queries = queries, .keys = keys};
  shape.kv_heads = random.between(1, 2);
  shape.heads = shape.kv_heads * random.among({1, 1, 2, 3});
  shape.head_dim = random.among({1, 3, 8, 16, 17, 40});
  shape.value_dim = random.one_in(2) ? shape.head_dim : random.among({1, 5, 16, 33});
  shape.causal = random.among({kd::Causal::None, kd::Causal::TopLeft, kd::Causal::BottomRight});
  if (shape.causal != kd::Causal::None && random.one_in(2)) {
    shape.window = random.among({1, 2, 17, 64, 100, 1000});
  }
  return shape;
}

bool decodes(const kd::SdpaProblem& shape) {
  return kd::RuntimeDispatcher{{.path = kd::Path::Simd}}.plan(shape).decode;
}

template <class Cache>
class Sdpa : public testing::Test {};

using CacheTypes = testing::Types<float, kd::bfloat16, kd::float16>;
TYPED_TEST_SUITE(Sdpa, CacheTypes);

TYPED_TEST(Sdpa, DecodeWithOptionsInCombination) {
  Random random{6};
  for (int round = 0; round < 250; ++round) {
    const Index keys = random.among({1, 2, 7, 8, 9, 31, 63, 64, 65, 129, 255, 256, 257, 513, 1030});
    kd::SdpaProblem shape = random_shape(random, random.among({1, 1, 2, 3, 7}), keys);
    if (random.one_in(5)) shape.heads = shape.kv_heads * random.among({5, 7, 8, 13, 35});
    if (!decodes(shape)) shape.queries = 1;
    ASSERT_TRUE(decodes(shape)) << shape;
    Attention<TypeParam> attention(random, shape, true);
    attention.add_random_options();
    ASSERT_TRUE(attention.is_right());
  }
}

TYPED_TEST(Sdpa, PrefillWithOptionsInCombination) {
  Random random{6};
  int prefills = 0;
  for (int round = 0; round < 150; ++round) {
    const Index queries = random.among({4, 8, 9, 15, 16, 17, 31, 33, 49, 64, 65, 130});
    const Index keys = random.among<Index>({queries, queries, 1, 5, 63, 64, 65, 127, 129, 260});
    Attention<TypeParam> attention(random, random_shape(random, queries, keys), true);
    attention.add_random_options();
    ASSERT_TRUE(attention.is_right());
    prefills += decodes(attention.shape) ? 0 : 1;
  }
  EXPECT_GT(prefills, 75);
}

TYPED_TEST(Sdpa, LongPrefill) {
  Random random{6};
  for (const Index window : {0, 150}) {
    const kd::SdpaProblem shape{.heads = 2,
                                .kv_heads = 1,
                                .queries = 530,
                                .keys = 610,
                                .head_dim = 8,
                                .causal = kd::Causal::BottomRight,
                                .window = window};
    ASSERT_TRUE(Attention<TypeParam>(random, shape).is_right());
  }
}

TYPED_TEST(Sdpa, FewQueriesPrefillALongCacheInChunks) {
  Random random{17};
  for (int round = 0; round < 20; ++round) {
    kd::SdpaProblem shape =
        random_shape(random, random.between(9, 11), random.among({600, 1100, 2100}));
    shape.batch = shape.kv_heads = 1;
    shape.heads = 3;
    ASSERT_FALSE(decodes(shape)) << shape;
    Attention<TypeParam> attention(random, shape, true);
    attention.add_random_options();
    ASSERT_TRUE(attention.is_right());
  }
}

// What lies outside every query's run of keys is skipped, as it is under `kv_lengths`.
TYPED_TEST(Sdpa, PaddingAsAMaskGivesTheBitsOfKvLengths) {
  Random random{18};
  for (const Index queries : {1, 40}) {
    constexpr Index keys = 1300;
    Attention<TypeParam> attention(random, {2, 4, 2, queries, keys, 16});
    attention.add_kv_lengths();
    const kd::Config native{.path = kd::Path::Tiled};
    const Values expected = attention.run(native);
    const Tensor<bool, 4> mask(random, {2, 1, 1, keys}, Storage::Dense, Fill::Poison);
    for (Index at = 0; at < 2 * keys; ++at)
      mask.view()(at / keys, 0, 0, at % keys) =
          at % keys < (*attention.options.kv_lengths)(at / keys);
    attention.options.kv_lengths.reset();
    attention.options.mask = mask.input();
    EXPECT_TRUE(same_bits(attention.run(native), expected)) << queries;
  }
}

// A sequence reuses the scan of the one before it only if their lengths are the same.
TYPED_TEST(Sdpa, SequencesShareABroadcastMask) {
  Random random{19};
  constexpr Index queries = 40;
  constexpr Index keys = 600;
  Attention<TypeParam> attention(random, {6, 2, 1, queries, keys, 4});
  const Tensor<bool, 4> mask(random, {1, 2, queries, keys}, Storage::Dense, Fill::Poison);
  for (Index row = 0; row < 2 * queries; ++row) {
    for (Index key = 0; key < keys; ++key)
      mask.view()(0, row / queries, row % queries, key) = key >= row && key < 30 + 2 * row;
  }
  const std::vector<std::int64_t> kv_lengths{50, 50, keys, keys, keys, 70};
  const std::vector<std::int64_t> q_lengths{queries, queries, 9, queries, queries, queries};
  attention.options.mask = mask.input();
  attention.options.kv_lengths = kd::view(kv_lengths, {6});
  attention.options.q_lengths = kd::view(q_lengths, {6});
  EXPECT_TRUE(attention.is_right());
}

TYPED_TEST(Sdpa, AnyHeadWidth) {
  Random random{6};
  for (const Index dim : {2, 7, 24, 31, 64, 65, 80, 96, 128, 200, 256, 577}) {
    for (const Index queries : {1, 19}) {
      const kd::SdpaProblem shape{
          .heads = 2, .kv_heads = 1, .queries = queries, .keys = 37, .head_dim = dim};
      ASSERT_TRUE(Attention<TypeParam>(random, shape, true).is_right());
    }
  }
}

TYPED_TEST(Sdpa, EmptyExtents) {
  Random random{6};
  for (const Index queries : {1, 20}) {
    for (const kd::SdpaProblem& shape : {kd::SdpaProblem{0, 2, 2, queries, 3, 4, 4},
                                         {1, 0, 0, queries, 3, 4, 4},
                                         {1, 2, 2, 0, 3, 4, 4},
                                         {1, 2, 2, queries, 0, 4, 4},
                                         {1, 2, 2, queries, 3, 0, 4},
                                         {1, 2, 2, queries, 3, 4, 0}}) {
      ASSERT_TRUE(Attention<TypeParam>(random, shape).is_right());
    }
  }
}

TYPED_TEST(Sdpa, InputsMayHaveZeroStrides) {
  Random random{6};
  for (int round = 0; round < 30; ++round) {
    const Index queries = random.among({1, 20});
    const Tensor<float, 4> q(random, {2, 2, queries, 9}, Storage::Repeated);
    const Tensor<TypeParam, 4> k(random, {2, 2, 33, 9}, Storage::Repeated);
    const Tensor<TypeParam, 4> v(random, {2, 2, 33, 9}, Storage::Repeated);
    const Values expected = reference::sdpa(q.view(), k.view(), v.view());
    for (const kd::Config& config : path_configs()) {
      const Tensor<float, 4> out(random, q.view().extents(), Storage::Dense, Fill::Poison);
      kd::sdpa(kd::RuntimeDispatcher{config}, q.view(), k.view(), v.view(), out.view());
      ASSERT_TRUE(holds(out, expected, tolerance)) << config;
    }
  }
}

TYPED_TEST(Sdpa, ANanInAQueryStaysInItsRow) {
  Random random{6};
  for (const Index queries : {1, 2, 37}) {
    for (const float softcap : {0.0F, 5.0F}) {
      Attention<TypeParam> attention(random, {.heads = 2,
                                              .kv_heads = 1,
                                              .queries = queries,
                                              .keys = 700,
                                              .head_dim = 12,
                                              .causal = kd::Causal::BottomRight});
      attention.options.softcap = softcap;
      attention.q.view()(0, 1, queries / 2, 11) = nan_f32;
      EXPECT_TRUE(attention.is_right());
    }
  }
}

TYPED_TEST(Sdpa, HugeScoresDoNotOverflow) {
  Random random{6};
  for (const Index queries : {1, 20}) {
    for (const float scale : {4096.0F, -4096.0F}) {
      Attention<TypeParam> attention(
          random, {.queries = queries, .keys = 600, .head_dim = 1, .value_dim = 9});
      fill(attention.q.view(), 1);
      for (Index key = 0; key < 600; ++key) {
        attention.k.view()(0, 0, key, 0) = TypeParam(static_cast<float>(key + 1));
      }
      attention.options.scale = scale;
      EXPECT_TRUE(attention.is_right());
    }
  }
}

// Models often hide keys with the lowest float in place of -inf.
TYPED_TEST(Sdpa, TheLowestFloatAsABiasHidesAKey) {
  Random random{6};
  std::vector<float> bias(600, 0);
  std::fill_n(bias.begin(), 550, std::numeric_limits<float>::lowest());
  for (const Index queries : {1, 20}) {
    Attention<TypeParam> attention(random, {.queries = queries, .keys = 600, .head_dim = 8});
    attention.options.bias = kd::view(bias, {1, 1, 1, 600});
    EXPECT_TRUE(attention.is_right());
  }
}

TYPED_TEST(Sdpa, ALongCacheGivesTheSameBitsOnAnyThreads) {
  Random random{6};
  const Attention<TypeParam> attention(
      random, {.heads = 4, .kv_heads = 1, .queries = 1, .keys = 9001, .head_dim = 24});
  EXPECT_TRUE(attention.is_right());
  EXPECT_TRUE(same_bits(attention.run({.kernel = eager}), attention.run({.max_threads = 1})));
}

TYPED_TEST(Sdpa, ReproducibleGivesTheSameBitsOnAnyThreadsAndPath) {
  Random random{6};
  for (int round = 0; round < 40; ++round) {
    Attention<TypeParam> attention(
        random, random_shape(random, random.among({1, 3, 9, 40, 100}), random.among({9, 150, 600})),
        true);
    attention.add_random_options();
    const Values first = attention.run({.reproducible = true});
    for (const kd::Config& config : reproducible_configs()) {
      if (config.tile != kd::TileConfig{}) continue;
      ASSERT_TRUE(same_bits(attention.run(config), first)) << attention.description() << '\n'
                                                           << config;
    }
  }
}

TYPED_TEST(Sdpa, ReproducibleGivesTheSameBitsAloneAndInABatch) {
  Random random{6};
  const kd::RuntimeDispatcher dispatcher{{.kernel = eager, .reproducible = true}};
  for (const Index queries : {1, 3, 9, 40}) {
    const Attention<TypeParam> attention(random, {.batch = 20,
                                                  .heads = 2,
                                                  .kv_heads = 1,
                                                  .queries = queries,
                                                  .keys = 600,
                                                  .head_dim = 8,
                                                  .causal = kd::Causal::BottomRight});
    const Values together = attention.run(dispatcher.config());
    fill(attention.out.view(), nan_f32);
    for (Index item = 0; item < 20; ++item) {
      const auto one = [&](const auto& all) { return all.view().slice(0, item, 1); };
      kd::sdpa(dispatcher, one(attention.q), one(attention.k), one(attention.v), one(attention.out),
               attention.options);
    }
    EXPECT_TRUE(same_bits(attention.out.values(), together)) << attention.shape;
  }
}

TEST(SdpaArguments, ErrorsNameTheCauseAndWriteNothing) {
  Random random{6};
  const Attention<float> good(random,
                              {.heads = 4, .kv_heads = 4, .queries = 3, .keys = 5, .head_dim = 2});
  const Values before = good.out.values();
  const auto q = good.q.view();
  const auto k = good.k.view();
  const auto v = good.v.view();
  const auto out = good.out.view();
  const kd::RuntimeDispatcher dispatcher;
  using Heads = kd::View<float, 4>;
  const auto refused_views = [&](Heads queries, Heads keys, Heads values, Heads to, Phrases words) {
    return refuses([&] { kd::sdpa(dispatcher, queries, keys, values, to); }, words);
  };
  EXPECT_TRUE(
      refused_views(q, k.slice(1, 0, 3), v.slice(1, 0, 3), out, {"sdpa", "3", "divide", "4"}));
  EXPECT_TRUE(
      refused_views(q, k.slice(3, 0, 1), v, out, {"k has", "[1, 4, 5, 1]", "[1, 4, 5, 2]"}));
  EXPECT_TRUE(
      refused_views(q, k, v.slice(2, 0, 4), out, {"v has", "[1, 4, 4, 2]", "[1, 4, 5, 2]"}));
  EXPECT_TRUE(refused_views(q, k, v, out.slice(2, 0, 2), {"out has", "[1, 4, 3, 2]"}));
  EXPECT_TRUE(refused_views(out, k, v, out, {"out overlaps q"}));
  EXPECT_TRUE(refused_views(q, k, v, k.slice(2, 0, 3), {"out overlaps k"}));
  EXPECT_TRUE(refused_views(q, k, v, v.slice(2, 1, 3), {"out overlaps v"}));
  EXPECT_TRUE(refused_views(q, k, v, Heads(out.data(), out.extents(), {0, 0, 2, 1}), {"itself"}));

  const auto refused = [&](const kd::SdpaOptions& options, Phrases words) {
    return refuses([&] { kd::sdpa(dispatcher, q, k, v, out, options); }, words);
  };
  const std::array<bool, 4> mask{};
  const std::array<std::int64_t, 3> lengths{6, -1, 4};
  const auto length = [&](Index index) { return kd::view(&lengths[index], {1}); };
  EXPECT_TRUE(refused({.causal = kd::Causal::TopLeft, .window = -2}, {"window", "-2"}));
  EXPECT_TRUE(refused({.causal = kd::Causal{7}}, {"causal", "7"}));
  EXPECT_TRUE(refused({.scale = nan_f32}, {"scale", "nan"}));
  EXPECT_TRUE(refused({.softcap = -1}, {"softcap", "-1"}));
  EXPECT_TRUE(
      refused({.mask = kd::view(mask, {1, 1, 1, 4})}, {"mask", "broadcast", "[1, 4, 3, 5]"}));
  EXPECT_TRUE(refused({.bias = q}, {"bias", "broadcast"}));
  EXPECT_TRUE(refused({.bias = out.slice(3, 0, 1)}, {"out overlaps bias"}));
  EXPECT_TRUE(refused({.kv_lengths = length(0)}, {"kv_lengths", "6", "5"}));
  EXPECT_TRUE(refused({.kv_lengths = length(1)}, {"kv_lengths", "-1"}));
  EXPECT_TRUE(refused({.kv_lengths = kd::view(lengths, {3})}, {"kv_lengths", "[3]", "[1]"}));
  EXPECT_TRUE(refused({.q_lengths = length(2)}, {"q_lengths", "4", "3"}));
  EXPECT_TRUE(holds(good.out, before));
}

TEST(SdpaArguments, A16BitCacheIsCheckedToo) {
  Random random{6};
  const Attention<kd::float16> good(random, {.queries = 3, .keys = 6, .head_dim = 2});
  const auto k = good.k.view();
  const auto refused = [&](kd::View<kd::float16, 4> v, kd::View<float, 4> out, Phrases words) {
    return refuses([&] { kd::sdpa(good.q.view(), k, v, out); }, words);
  };
  EXPECT_TRUE(refused(k.slice(2, 0, 4), good.out.view(), {"v has", "[1, 1, 6, 2]"}));
  EXPECT_TRUE(
      refused(k, kd::view(reinterpret_cast<float*>(k.data()), {1, 1, 3, 2}), {"out overlaps k"}));
}

}  // namespace sdpa_test
