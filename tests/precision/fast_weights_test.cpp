// Weights that are packed under `Precision::Fast`. The files in version4/ stand for weights that
// users have saved. They must open for ever, so never write them anew, nor change `patterned`.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>

#include "support/fast.hpp"
#include "support/known_weights.hpp"
#include "support/records.hpp"

namespace fast_weights_test {

namespace kd = kdispatch;
using namespace support;

class FastWeights : public testing::Test {
 protected:
  Values product(const Tensor<float, 2>& a, const kd::Weights& b,
                 const kd::Config& config = always_rounding) {
    const Tensor<float, 2> c(random, {a.view().extent(0), b.extent(1)});
    kd::matmul(kd::RuntimeDispatcher{config}, a.input(), b, c.view());
    return c.values();
  }

  Random random{1};
  const kd::RuntimeDispatcher fast{fast_config};
};

TEST_F(FastWeights, TakeLittleMoreThanHalfTheMemory) {
  for (const Index k : {64, 384, 1000}) {
    const auto b = gaussian<2>(random, {k, 160});
    const auto weights = kd::pack_weights(fast, b.input());
    const double floats = 4.0 * static_cast<double>(b.view().size());
    EXPECT_LT(static_cast<double>(kd::save_weights(weights).size()), 0.6 * floats) << k;
    EXPECT_LT(static_cast<double>(kd::Weights(weights).memory_bytes()), 0.6 * floats) << k;
  }
  const auto w = gaussian<4>(random, {64, 64, 5, 5});
  const double floats = 4.0 * static_cast<double>(w.view().size());
  EXPECT_LT(static_cast<double>(kd::save_weights(kd::pack_conv_weights(fast, w.input())).size()),
            0.6 * floats);
  EXPECT_LT(static_cast<double>(
                kd::save_weights(kd::pack_conv_transpose_weights(fast, w.input())).size()),
            0.6 * floats);
}

TEST_F(FastWeights, HaveTheSameBytesFromAnyLayoutAndThreads) {
  const auto b = gaussian<2>(random, {1030, 150});
  const Bytes expected = kd::save_weights(kd::pack_weights(fast, b.input()));
  for (const Storage storage : output_storages) {
    const Tensor<float, 2> other(random, b.view().extents(), storage, Fill::Poison);
    assign(other.view(), b.values());
    const kd::RuntimeDispatcher on{under_fast(random.among(path_configs()))};
    EXPECT_TRUE(kd::save_weights(kd::pack_weights(on, other.input())) == expected) << storage;
  }
}

TEST_F(FastWeights, OtherTypesAndDepthwiseFiltersPackAsEver) {
  const auto packs_as_ever = [&](const auto& b) {
    return kd::save_weights(kd::pack_weights(fast, b.input())) ==
           kd::save_weights(kd::pack_weights(b.input()));
  };
  EXPECT_TRUE(packs_as_ever(Tensor<double, 2>(random, {70, 40})));
  EXPECT_TRUE(packs_as_ever(Tensor<kd::bfloat16, 2>(random, {70, 40})));
  EXPECT_TRUE(
      packs_as_ever(Tensor<std::int8_t, 2>(random, {70, 40}, Storage::Dense, Fill::Integers)));
  const auto w = gaussian<4>(random, {40, 1, 3, 3});
  EXPECT_TRUE(kd::save_weights(kd::pack_conv_weights(fast, w.input(), {.groups = 40})) ==
              kd::save_weights(kd::pack_conv_weights(w.input(), {.groups = 40})));
  EXPECT_TRUE(kd::save_weights(kd::pack_conv_transpose_weights(fast, w.input(), {.groups = 40})) ==
              kd::save_weights(kd::pack_conv_transpose_weights(w.input(), {.groups = 40})));
}

TEST_F(FastWeights, GatherGivesEachColumnWithinItsRounding) {
  for (const Index k : {1, 35, 512, 1027}) {
    const auto table = gaussian<2>(random, {37, k});
    for (Index row = 0; row < 37; ++row)
      scale_by(table.view().select(0, row), row == 5 ? 0 : std::pow(10.0, 2 * row - 36));
    const auto weights = kd::pack_weights(fast, table.input().transposed());
    const Values matrix = read_back(weights);
    EXPECT_LE(relative_error(values_of(kd::view(matrix, {k, 37}).transposed()), table.values(), k),
              2e-4)
        << k;
    EXPECT_TRUE(same_bits(read_back(kd::Weights(weights)), matrix));
  }
}

TEST_F(FastWeights, JoinedAndSlicedKeepTheirBits) {
  const auto b = gaussian<2>(random, {600, 150});
  const auto a = gaussian<2>(random, {9, 600});
  const auto pack = [&](Index first, Index count) {
    return kd::Weights(kd::pack_weights(fast, b.input().slice(1, first, count)));
  };
  const kd::Weights whole = pack(0, 150);
  const kd::Weights parts = kd::join_outputs({pack(0, 7), pack(7, 100), pack(107, 43)});
  EXPECT_TRUE(same_bits(read_back(parts), read_back(whole)));
  EXPECT_TRUE(same_bits(product(a, parts), product(a, whole)));
  for (const Index count : {64, 86}) {
    const kd::Weights slice = kd::slice_outputs(whole, 64, count);
    EXPECT_TRUE(same_bits(product(a, slice), product(a, pack(64, count))));
    EXPECT_TRUE(kd::save_weights(slice) == kd::save_weights(pack(64, count)));
  }
}

TEST_F(FastWeights, ComeBackFromTheirBytesAndAreReadNoFurtherThanTheirEnd) {
  for (int trial = 0; trial < 30; ++trial) {
    const Index k = random.among({0, 1, 37, 256, 513});
    const kd::Weights weights = weights_for_fast(random, k, random.between(0, 40)).weights;
    const Guarded file(kd::save_weights(weights), random.among({0, 0, 1, 4}));
    const auto loaded = kd::load_weights<kd::Weights>(file.bytes);
    const auto a = gaussian<2>(random, {random.among({1, 7}), k});
    ASSERT_TRUE(same_bits(read_back(loaded), read_back(weights)));
    ASSERT_TRUE(same_bits(product(a, loaded), product(a, weights)));
    ASSERT_TRUE(kd::save_weights(loaded) == kd::save_weights(weights));
  }
}

TEST_F(FastWeights, AreNotRoundedAgainByQuantizeActivations) {
  const auto a = gaussian<2>(random, {9, 256});
  const kd::Weights b = float_weights(random, 256, 40, kd::Precision::Fast).weights;
  const Tensor<float, 2> c(random, {9, 40});
  kd::matmul(fast, a.input(), b, c.view(), {.quantize_activations = true});
  EXPECT_TRUE(same_bits(c.values(), product(a, b, fast_config)));
}

TEST_F(FastWeights, AFullMatmulRefusesThem) {
  for (const Index k : {0, 4, 600}) {
    const auto a = gaussian<2>(random, {3, k});
    const auto b = gaussian<2>(random, {k, 80});
    const auto packed = kd::pack_weights(fast, b.input());
    const auto loaded = kd::load_weights<kd::PackedWeights<float>>(kd::save_weights(packed));
    const kd::Weights last_part = kd::join_outputs(
        {kd::pack_weights(b.input().slice(1, 0, 64)), kd::slice_outputs(packed, 64, 16)});
    const Tensor<float, 2> c(random, {3, 80});
    const Values before = c.values();
    EXPECT_TRUE(refuses_fast_weights([&] { kd::matmul(a.input(), packed, c.view()); }, "matmul"));
    for (const kd::Config& config : path_configs()) {
      const kd::RuntimeDispatcher full{config};
      EXPECT_TRUE(
          refuses_fast_weights([&] { kd::matmul(full, a.input(), loaded, c.view()); }, "matmul"));
      EXPECT_TRUE(refuses_fast_weights([&] { kd::matmul(full, a.input(), last_part, c.view()); },
                                       "matmul"));
    }
    EXPECT_TRUE(holds(c, before));
    EXPECT_TRUE(same_bits(product(a, kd::slice_outputs(last_part, 0, 64), {}),
                          product(a, kd::pack_weights(b.input().slice(1, 0, 64)), {})));
  }
}

TEST_F(FastWeights, AFullMlpOrMixtureRefusesThemInAnyPlace) {
  const auto w = gaussian<2>(random, {32, 32});
  const auto x = gaussian<2>(random, {2, 32});
  const Tensor<float, 2> y(random, {2, 32});
  const Values before = y.values();
  const kd::Weights floats = kd::pack_weights(w.input());
  const std::vector<std::int64_t> chosen{0, 1};
  const std::vector<float> shares{1, 1};
  for (const auto place : {&kd::GatedMlp::gate, &kd::GatedMlp::up, &kd::GatedMlp::down}) {
    std::vector<kd::GatedMlp> experts(2, {.gate = floats, .up = floats, .down = floats});
    experts[1].*place = kd::pack_weights(fast, w.input());
    EXPECT_TRUE(
        refuses_fast_weights([&] { kd::gated_mlp(x.input(), experts[1], y.view()); }, "gated_mlp"));
    const auto mix = [&] {
      kd::mixture_of_experts(x.input(), experts, kd::view(chosen, {2, 1}), kd::view(shares, {2, 1}),
                             y.view());
    };
    EXPECT_TRUE(refuses_fast_weights(mix, "mixture_of_experts"));
  }
  EXPECT_TRUE(holds(y, before));
}

TEST_F(FastWeights, AFullAttentionBlockRefusesThemBeforeItWritesItsCache) {
  const auto w = gaussian<2>(random, {16, 48});
  const auto x = gaussian<3>(random, {1, 2, 16});
  const Tensor<float, 3> y(random, {1, 2, 16});
  const Tensor<float, 5> cache(random, {2, 1, 2, 4, 8});
  const Values old_y = y.values();
  const Values old_cache = cache.values();
  const std::vector<std::int64_t> lengths{1};
  kd::AttentionBlockOptions options{.heads = 2};
  options.cache =
      kd::KvCache{cache.view().select(0, 0), cache.view().select(0, 1), kd::view(lengths, {1})};
  const kd::RuntimeDispatcher full;
  for (const bool in_qkv : {false, true}) {
    const auto qkv = kd::pack_weights(in_qkv ? fast : full, w.input());
    const auto out = kd::pack_weights(in_qkv ? full : fast, w.input().slice(1, 0, 16));
    EXPECT_TRUE(refuses_fast_weights(
        [&] { kd::attention_block(full, x.input(), qkv, out, y.view(), options); },
        "attention_block"));
    EXPECT_TRUE(refuses_fast_weights(
        [&] {
          kd::attention_block(full, x.input(), kd::Weights(qkv), kd::Weights(out), y.view(),
                              options);
        },
        "attention_block"));
  }
  EXPECT_TRUE(holds(y, old_y));
  EXPECT_TRUE(holds(cache, old_cache));
}

// Also those that are too small to hold codes, so that no program works for some layers only.
TEST_F(FastWeights, AFullConvolutionRefusesThem) {
  for (const Index channels : {2, 48}) {
    const auto w = gaussian<4>(random, {channels, channels, 3, 3});
    const auto x = gaussian<4>(random, {1, channels, 9, 9});
    const Tensor<float, 4> y(random, x.view().extents());
    const Values before = y.values();
    const auto forward = kd::pack_conv_weights(fast, w.input());
    const auto backward = kd::pack_conv_transpose_weights(fast, w.input());
    for (const auto& weights :
         {forward, kd::load_weights<kd::PackedConvWeights>(kd::save_weights(forward))}) {
      EXPECT_TRUE(refuses_fast_weights(
          [&] { kd::conv2d(x.input(), weights, y.view(), {.padding = 1}); }, "conv2d"));
    }
    for (const auto& weights :
         {backward, kd::load_weights<kd::PackedConvTransposeWeights>(kd::save_weights(backward))}) {
      EXPECT_TRUE(refuses_fast_weights(
          [&] { kd::conv_transpose2d(x.input(), weights, y.view(), {.padding = 1}); },
          "conv_transpose2d"));
    }
    EXPECT_TRUE(holds(y, before));
  }
}

template <std::size_t Rank>
Tensor<float, Rank> patterned(Random& random, const Extents<Rank>& extents) {
  Tensor<float, Rank> tensor(random, extents);
  Index i = 0;
  for_each_element(tensor.view(), [&](float& x) { x = static_cast<float>(i++ * 37 % 251 - 125); });
  return tensor;
}

// The matrix has two blocks, and ragged ends in both directions.
TEST_F(FastWeights, MatricesOfVersion4Open) {
  const std::vector<Bytes> records = records_in(KDISPATCH_VERSION4_DIR "/matrices.bin");
  ASSERT_EQ(records.size(), 2U);
  const auto matrix = patterned<2>(random, {515, 7});
  const auto joined = patterned<2>(random, {37, 40});
  const Guarded unaligned(records[0], 1);
  const std::array<kd::Weights, 2> loaded{
      kd::load_weights<kd::PackedWeights<float>>(unaligned.bytes),
      kd::load_weights<kd::Weights>(records[1])};
  for (const int i : {0, 1}) {
    const auto b = (i == 0 ? matrix : joined).view();
    EXPECT_LE(relative_error(read_back(loaded[i]), values_of(b)), 2e-4);
    EXPECT_TRUE(kd::save_weights(loaded[i]) == records[i]);
    const auto a = gaussian<2>(random, {30, b.extent(0)});
    const Values expected = product(a, kd::pack_weights(b), {});
    for_each_q16_tile([&] { EXPECT_LE(relative_error(product(a, loaded[i]), expected), 3e-4); });
    EXPECT_TRUE(refuses_fast_weights([&] { product(a, loaded[i], {}); }, "matmul"));
  }
  EXPECT_TRUE(refuses([&] { kd::load_weights<kd::QuantizedWeights>(records[0]); },
                      {"hold PackedWeights<float>"}));
  EXPECT_TRUE(refuses([&] { kd::load_weights<kd::PackedWeights<kd::float16>>(records[0]); },
                      {"hold PackedWeights<float>"}));
}

struct StoredFilter {
  Extents<4> extents;
  Index groups;
  bool transposed;
  bool has_codes = true;
};

/// Of each direction: with many inputs, with few, and with too few outputs for codes. The third may
/// run by Winograd.
constexpr auto stored_filters = std::to_array<StoredFilter>({{{17, 34, 3, 2}, 1, false},
                                                             {{32, 5, 5, 5}, 2, false},
                                                             {{16, 16, 3, 3}, 1, false},
                                                             {{3, 4, 3, 3}, 1, false, false},
                                                             {{34, 17, 2, 3}, 1, true},
                                                             {{12, 16, 4, 4}, 1, true},
                                                             {{4, 3, 2, 2}, 2, true, false}});

TEST_F(FastWeights, FiltersOfVersion4Open) {
  const std::vector<Bytes> records = records_in(KDISPATCH_VERSION4_DIR "/filters.bin");
  ASSERT_EQ(records.size(), stored_filters.size());
  for (std::size_t i = 0; i < records.size(); ++i) {
    SCOPED_TRACE(i);
    const StoredFilter& filter = stored_filters.at(i);
    const auto w = patterned<4>(random, filter.extents);
    const kd::ConvOptions options{
        .stride = filter.transposed ? 2 : 1, .padding = 1, .groups = filter.groups};
    const Index inputs = filter.transposed ? filter.extents[0] : filter.extents[1] * filter.groups;
    const auto x = gaussian<4>(random, {1, inputs, 6, 7});
    const Tensor<float, 4> y(
        random,
        filter.transposed
            ? kd::conv_transpose2d_output_extents(x.view().extents(), filter.extents, options)
            : kd::conv2d_output_extents(x.view().extents(), filter.extents, options));
    const Guarded file(records[i], i % 2);
    const auto check = [&](const auto& weights, const auto& convolve) {
      EXPECT_EQ(weights.extents(), filter.extents);
      // A filter of floats is saved in the panels of this instruction set.
      EXPECT_TRUE(!filter.has_codes || kd::save_weights(weights) == records[i]);
      convolve(kd::RuntimeDispatcher{}, w.input());
      const Values expected = y.values();
      for_each_q16_tile([&] {
        fill(y.view(), NAN);
        convolve(fast, weights);
        EXPECT_LE(relative_error(y.values(), expected), 3e-4);
      });
      EXPECT_TRUE(
          refuses_fast_weights([&] { convolve(kd::RuntimeDispatcher{}, weights); }, "conv"));
    };
    if (filter.transposed) {
      check(kd::load_weights<kd::PackedConvTransposeWeights>(file.bytes),
            [&](const auto& on, const auto& b) {
              kd::conv_transpose2d(on, x.input(), b, y.view(), options);
            });
      EXPECT_TRUE(refuses([&] { kd::load_weights<kd::PackedConvWeights>(file.bytes); },
                          {"hold PackedConvTransposeWeights"}));
    } else {
      check(
          kd::load_weights<kd::PackedConvWeights>(file.bytes),
          [&](const auto& on, const auto& b) { kd::conv2d(on, x.input(), b, y.view(), options); });
      EXPECT_TRUE(refuses([&] { kd::load_weights<kd::PackedConvTransposeWeights>(file.bytes); },
                          {"hold PackedConvWeights"}));
    }
  }
}

}  // namespace fast_weights_test
