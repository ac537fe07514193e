// Saved `Weights`. version2/joined.bin stands for weights that users have saved. It must open for
// ever, so never write it anew, nor change `patterned_tensors`, which it holds.
#include <numeric>

#include "support/records.hpp"
#include "weights/problems.hpp"

namespace {

using namespace differential;

KnownWeights patterned_tensors() {
  Random unused(0);
  std::vector<KnownWeights> parts;
  for (const GgufLayout& layout : gguf_layouts) {
    GgufTensor tensor(unused, layout.type, 256, layout.type == GgufType::Q4_K ? 17 : 3);
    Index at = 0;
    for (std::byte& byte : tensor.bytes) byte = static_cast<std::byte>(++at * 2654435761 >> 13);
    tensor.for_each_scale([&] { return static_cast<double>(++at * 5 % 14 * 2 - 13) * 0x1p-10; });
    parts.push_back(known(tensor));
  }
  return joined(parts);
}

using SavedWeights = WithProblems;

TEST_F(SavedWeights, OfVersion2OpenAndAreWrittenAlike) {
  const std::vector<Bytes> records = records_in(KDISPATCH_VERSION2_DIR "/joined.bin");
  ASSERT_EQ(records.size(), 1U);
  KnownWeights b = patterned_tensors();
  const Bytes written_now = kd::save_weights(b.weights);
  b.weights = kd::load_weights<kd::Weights>(records[0]);
  EXPECT_TRUE(serves(b));
  // Not against the file itself, whose f32 part has the panels of one instruction set.
  EXPECT_TRUE(kd::save_weights(b.weights) == written_now);
}

TEST_F(SavedWeights, ComeBackInAnyFormatJoinedOrSlicedAndAreReadNoFurtherThanTheirEnd) {
  for (int trial = 0; trial < 60; ++trial) {
    const Index k = random.among({0, 37, 96, 256, 256});
    KnownWeights b = any_weights(random, k, random.between(0, 35));
    const Guarded file(kd::save_weights(b.weights), random.among({0, 0, 1, 4}));
    b.weights = kd::load_weights<kd::Weights>(file.bytes);
    ASSERT_EQ(b.k(), k);
    ASSERT_TRUE(near(read_back(b.weights), b.matrix(), 0)) << b.name;
    ASSERT_TRUE(multiplies_right(random.among({1, 7}), b, random.among(all_activations)));
  }
}

TEST_F(SavedWeights, OfASliceHoldOnlyItsOutputs) {
  for (const GgufLayout& layout : gguf_layouts) {
    GgufTensor tensor(random, layout.type, 256, 150);
    const kd::Weights middle = kd::slice_outputs(known(tensor).weights, 64, 64);
    const auto rows = std::span(tensor.bytes)
                          .subspan(tensor.bytes.size() / 150 * 64, tensor.bytes.size() / 150 * 64);
    EXPECT_TRUE(kd::save_weights(middle) ==
                kd::save_weights(kd::import_gguf_weights(layout.type, rows, {256, 64})))
        << layout;
  }
}

TEST_F(SavedWeights, HaveTheLimitOfAnImport) {
  constexpr Index limit = Index{1} << 48;
  for (const GgufLayout& layout : gguf_layouts) {
    for (const kd::GgufExtents extents : {kd::GgufExtents{limit, 0}, {0, limit}}) {
      const auto import_times = [&](Index factor) {
        return kd::import_gguf_weights(layout.type, {},
                                       {factor * extents.inputs, factor * extents.outputs});
      };
      const auto loaded = kd::load_weights<kd::Weights>(kd::save_weights(import_times(1)));
      EXPECT_EQ(loaded.extent(0) + loaded.extent(1), limit) << layout;
      for (const Index factor : {2, 255})
        EXPECT_TRUE(refuses([&] { import_times(factor); }, {"import_gguf_weights", "2^48"}));
    }
  }
}

// Unaligned, each part is a copy of its own. Comparing all pairs of them would take minutes.
TEST_F(SavedWeights, OfVeryManyPartsAreMeasuredAndLookedUp) {
  constexpr Index count = 200000;
  std::vector<kd::Weights> parts;
  for (Index part = 0; part < count; ++part) {
    const kd::bfloat16 value(static_cast<float>(part % 251));
    parts.push_back(part < 251 ? kd::pack_weights(kd::view(&value, {1, 1})) : parts[part % 251]);
  }
  const Guarded file(kd::save_weights(kd::join_outputs(parts)), 1);
  const auto loaded = kd::load_weights<kd::Weights>(file.bytes);
  EXPECT_EQ(kd::join_outputs(parts).memory_bytes(), 251 * parts[0].memory_bytes());
  EXPECT_EQ(loaded.memory_bytes(), count * parts[0].memory_bytes());
  std::vector<Index> all(count);
  std::iota(all.begin(), all.end(), 0);
  std::vector<float> values(count);
  kd::gather_rows(loaded, kd::view(all, {count}), kd::view(values, {count, 1}));
  for (const Index part : all) ASSERT_EQ(values[part], static_cast<float>(part % 251));
}

TEST_F(SavedWeights, KeepTheirOwnerAliveThroughASlice) {
  KnownWeights b =
      joined({gguf_weights(random, GgufType::Q5_1, 64, 70), quantized_weights(random, 64, 9)});
  auto owner = std::make_shared<Guarded>(kd::save_weights(b.weights));
  const std::weak_ptr<Guarded> watch = owner;
  b.weights = kd::load_weights<kd::Weights>(owner->bytes, owner);
  b = sliced(b, 64, 15);
  EXPECT_NEAR(b.weights.memory_bytes(), owner->bytes.size(), 512);
  owner.reset();
  EXPECT_TRUE(serves(b));
  b.weights = {};
  EXPECT_TRUE(watch.expired());
}

TEST_F(SavedWeights, OpenAsTheOlderClassesOnlyIfTheyAreOfThoseKinds) {
  const KnownWeights old = quantized_weights(random, 64, 9);
  const Bytes bytes = kd::save_weights(old.weights);
  EXPECT_EQ(bytes[8], std::byte{1}) << "older releases must open them";
  EXPECT_TRUE(near(read_back(kd::load_weights<kd::QuantizedWeights>(bytes)), old.matrix(), 0));
  for (const KnownWeights& b : {gguf_weights(random, GgufType::Q4_0, 64, 9), joined({old, old})}) {
    const Bytes newer = kd::save_weights(b.weights);
    EXPECT_EQ(newer[8], std::byte{2});
    EXPECT_TRUE(refuses([&] { kd::load_weights<kd::QuantizedWeights>(newer); },
                        {"hold Weights", "expected QuantizedWeights"}));
  }
}

}  // namespace
