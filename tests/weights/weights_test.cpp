// `Weights`: conversions, joins, slices, and the calls that take them.
#include "weights/problems.hpp"

namespace {

using namespace differential;

class AnyWeights : public WithProblems {
 protected:
  /// As a Q4_K_M file holds Q, K and V, but ragged.
  KnownWeights three_formats(Index k = 256) {
    return joined({gguf_weights(random, GgufType::Q4_K, k, 130),
                   gguf_weights(random, GgufType::F32, k, 7),
                   gguf_weights(random, GgufType::Q6_K, k, 70)});
  }

  /// `weights` is `PackedWeights` or `QuantizedWeights`, which are tested elsewhere.
  template <class Source>
  void check_conversion(Source source, Rounding rounding) {
    const Values matrix = read_back(source);
    KnownWeights b{source, values_of(kd::view(matrix, {70, 133}).transposed()),
                   std::vector(133, rounding), "converted"};
    const Allocations taken = allocations_of([&] { b.weights = source; });
    EXPECT_LT(taken.bytes, 512U);
    EXPECT_NEAR(b.weights.memory_bytes(), kd::save_weights(source).size(), 512);
    EXPECT_EQ(kd::join_outputs({source, source}).memory_bytes(), b.weights.memory_bytes());
    source = {};
    EXPECT_TRUE(serves(b));
    EXPECT_TRUE(serves(sliced(b, 64, 69)));
  }
};

TEST_F(AnyWeights, ShareTheMemoryOfWhatTheyAreMadeFromAndKeepItAlive) {
  const Tensor<float, 2> floats(random, {70, 133});
  check_conversion(kd::pack_weights(floats.view()), never_rounded);
  check_conversion(kd::pack_weights(Tensor<kd::float16, 2>(random, {70, 133}).view()),
                   never_rounded);
  check_conversion(kd::pack_weights(Tensor<kd::bfloat16, 2>(random, {70, 133}).view()),
                   rounded_to_bfloat16);
  check_conversion(kd::quantize_weights(floats.view()), {32});
  check_conversion(kd::quantize_weights(floats.view(), {4, 16}), {16});
}

TEST_F(AnyWeights, ThatWereNeverFilledAreEmpty) {
  for (const kd::Weights& weights : {kd::Weights(), kd::Weights(kd::PackedWeights<float>()),
                                     kd::Weights(kd::QuantizedWeights())}) {
    EXPECT_EQ(weights.extent(0), 0);
    EXPECT_EQ(weights.extent(1), 0);
    EXPECT_EQ(weights.memory_bytes(), 0);
    EXPECT_TRUE(serves({weights, {}, {}, "empty"}));
    EXPECT_EQ(kd::load_weights<kd::Weights>(kd::save_weights(weights)).extent(1), 0);
    EXPECT_TRUE(refuses([&] { (void)weights.extent(2); }, {"axis", "2"}));
  }
}

TEST_F(AnyWeights, JoinInEveryFormat) {
  std::vector<KnownWeights> parts{quantized_weights(random, 256, 5)};
  for (const GgufLayout& layout : gguf_layouts) {
    parts.push_back(gguf_weights(random, layout.type, 256, random.between(1, 20)));
  }
  const KnownWeights all = joined(parts);
  EXPECT_TRUE(serves(all));
  for (const Activations kind : all_activations) {
    EXPECT_TRUE(multiplies_right(1, all, kind, all_configs()));
    EXPECT_TRUE(multiplies_right(18, all, kind, {{}, {.kernel = eager, .tile = smallest_tiles}}));
  }
}

TEST_F(AnyWeights, JoinJoinsAndSlicesAndEmptyPartsAndOneAlone) {
  const KnownWeights three = three_formats();
  const KnownWeights none = gguf_weights(random, GgufType::Q5_0, 256, 0);
  EXPECT_TRUE(serves(joined({none, sliced(three, 128, 73), none, three, none})));
  EXPECT_TRUE(serves(joined({sliced(three, 64, 64), sliced(three, 0, 64)})));
  EXPECT_TRUE(serves(joined({three})));
  EXPECT_TRUE(serves(joined({none, none})));
  EXPECT_TRUE(serves(three_formats(0)));
}

TEST_F(AnyWeights, JoinAndSliceWithoutACopyAndCountSharedMemoryOnce) {
  const kd::Weights a = gguf_weights(random, GgufType::Q4_K, 512, 128).weights;
  const kd::Weights b = gguf_weights(random, GgufType::Q8_0, 512, 64).weights;
  const Index both = a.memory_bytes() + b.memory_bytes();
  const auto join_and_slice = [&] { kd::slice_outputs(kd::join_outputs({a, b}), 64, 128); };
  EXPECT_LT(allocations_of(join_and_slice).bytes, 4096U);
  EXPECT_EQ(kd::join_outputs({a, b}).memory_bytes(), both);
  EXPECT_EQ(kd::join_outputs({a, b, a, kd::slice_outputs(a, 64, 64)}).memory_bytes(), both);
  EXPECT_EQ(kd::slice_outputs(a, 64, 64).memory_bytes(), a.memory_bytes());
}

TEST_F(AnyWeights, OfDifferentInputsDoNotJoin) {
  const kd::Weights a = gguf_weights(random, GgufType::Q4_0, 64, 3).weights;
  const kd::Weights b = gguf_weights(random, GgufType::Q4_0, 96, 3).weights;
  EXPECT_TRUE(refuses([&] { kd::join_outputs({a, a, b}); }, {"join_outputs", "64", "96"}));
}

TEST_F(AnyWeights, SliceAtEachSixtyFourOfAPartAndAtItsEndAndNowhereElse) {
  const KnownWeights whole = three_formats();
  const std::vector<Index> cuts{0, 64, 128, 130, 137, 201, 207};
  for (const Index first : cuts) {
    for (const Index end : cuts) {
      if (first > end) continue;
      const KnownWeights part = sliced(whole, first, end - first);
      ASSERT_EQ(part.k(), 256);
      ASSERT_EQ(part.n(), end - first);
      ASSERT_TRUE(near(read_back(part.weights), part.matrix(), 0)) << first << " to " << end;
      ASSERT_TRUE(multiplies_right(2, part, random.among(all_activations), {{}}));
    }
  }
  EXPECT_TRUE(serves(sliced(sliced(whole, 64, 143), 64, 73)));

  const auto slice = [&](Index first, Index count) {
    return [&whole, first, count] { kd::slice_outputs(whole.weights, first, count); };
  };
  for (Index cut = 1; cut < 207; ++cut) {
    if (std::ranges::count(cuts, cut) > 0) continue;
    ASSERT_TRUE(refuses(slice(0, cut), {"slice_outputs", printed(cut), "64"}));
    ASSERT_TRUE(refuses(slice(cut, 207 - cut), {"slice_outputs", printed(cut), "64"}));
  }
  for (const auto& [first, count] :
       {Extents<2>{-64, 128}, {128, -64}, {137, 128}, {265, 0}, {64, INT64_MAX}}) {
    EXPECT_TRUE(refuses(slice(first, count), {"slice_outputs", "207"})) << first << ' ' << count;
  }
}

TEST_F(AnyWeights, SliceInEveryFormat) {
  for (const GgufLayout& layout : gguf_layouts) {
    const KnownWeights whole =
        gguf_weights(random, layout.type, std::max<Index>(layout.weights, 32), 133);
    EXPECT_TRUE(serves(sliced(whole, 64, 64)));
    EXPECT_TRUE(serves(sliced(whole, 128, 5)));
  }
}

TEST_F(AnyWeights, RefuseBadOperandsBeforeTheyWrite) {
  const kd::Weights b = three_formats().weights;
  const Tensor<float, 2> a(random, {2, 256});
  const Tensor<float, 2> c(random, {2, 256});
  const Values before = c.values();
  const auto fit = c.view().slice(1, 0, 207);
  const auto multiply = [&](const kd::View<float, 2>& from, const kd::View<float, 2>& to,
                            const kd::QuantizedMatmulOptions& options = {}) {
    return [=] { kd::matmul(kd::RuntimeDispatcher{}, from, b, to, options); };
  };
  EXPECT_TRUE(refuses(multiply(a.view().slice(1, 0, 224), fit), {"matmul", "224", "256"}));
  EXPECT_TRUE(refuses(multiply(a.view(), c.view()), {"matmul", "207", "256"}));
  EXPECT_TRUE(refuses(multiply(c.view(), fit), {"matmul", "overlaps"}));
  EXPECT_TRUE(refuses(multiply(a.view(), fit, {.bias = a.view().select(0, 0)}), {"bias", "207"}));
  for (const Index wrong : {-1, 207}) {
    const std::vector<Index> indices{0, wrong};
    EXPECT_TRUE(refuses([&] { kd::gather_rows(b, kd::view(indices, {2}), c.view()); },
                        {"gather_rows", printed("indices(1) is ", wrong), "207 rows"}));
  }
  EXPECT_TRUE(same_bits(c.values(), before));
}

TEST_F(AnyWeights, ThatAreJoinedGiveTheBitsOfTheirParts) {
  const KnownWeights b = three_formats();
  for (const Index m : {1, 20}) {
    const Tensor<float, 2> a(random, {m, 256});
    const Tensor<float, 2> c(random, {m, 207});
    const kd::RuntimeDispatcher on{{.kernel = eager, .reproducible = true}};
    kd::matmul(on, a.view(), b.weights, c.view(), {.quantize_activations = true});
    const Values at_once = c.values();
    fill(c.view(), 0);
    for (const auto& [first, count] : {Extents<2>{0, 64}, {64, 66}, {130, 7}, {137, 70}}) {
      kd::matmul(on, a.view(), kd::slice_outputs(b.weights, first, count),
                 c.view().slice(1, first, count), {.quantize_activations = true});
    }
    EXPECT_TRUE(same_bits(c.values(), at_once));
  }
}

}  // namespace
