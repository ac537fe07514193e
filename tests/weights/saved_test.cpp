// Saved `Weights`. The files in version2/ and version5/ stand for weights that users have saved.
// They must open for ever, so never write them anew, nor change `patterned_tensors`, which they
// hold.
#include <numeric>

#include "support/records.hpp"
#include "weights/problems.hpp"

namespace {

using namespace differential;

KnownWeights patterned_tensors(std::span<const GgufLayout> layouts) {
  Random unused(0);
  std::vector<KnownWeights> parts;
  for (const GgufLayout& layout : layouts) {
    GgufTensor tensor(unused, layout.type, 256, layout.type == GgufType::Q4_K ? 17 : 3);
    Index at = 0;
    for (std::byte& byte : tensor.bytes) byte = static_cast<std::byte>(++at * 2654435761 >> 13);
    tensor.for_each_scale([&] { return static_cast<double>(++at * 5 % 14 * 2 - 13) * 0x1p-10; });
    parts.push_back(known(tensor));
  }
  return joined(parts);
}

using SavedWeights = WithProblems;

TEST_F(SavedWeights, OfVersion5OpenAndAreWrittenAlike) {
  KnownWeights b = patterned_tensors(std::span(gguf_layouts).subspan(16, 12));
  const std::vector<Bytes> records = records_in(KDISPATCH_SAVED_DIR "/version5/joined.bin");
  ASSERT_EQ(records.size(), 1U);
  EXPECT_TRUE(kd::save_weights(b.weights) == records[0]);
  b.weights = kd::load_weights<kd::Weights>(records[0]);
  EXPECT_TRUE(serves(b));
  EXPECT_EQ(kd::save_weights(kd::slice_outputs(b.weights, 0, 3))[8], std::byte{5});
}

TEST_F(SavedWeights, OfVersion2OpenAndAreWrittenAlike) {
  const std::vector<Bytes> records = records_in(KDISPATCH_SAVED_DIR "/version2/joined.bin");
  ASSERT_EQ(records.size(), 1U);
  KnownWeights b = patterned_tensors(std::span(gguf_layouts).first(16));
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

// This is the recipe in docs/gguf.md. Any read of an unused expert's weights faults.
TEST_F(SavedWeights, WithoutTheChecksumLeaveUnusedExpertsUnread) {
  constexpr Index width = 256;
  std::vector<kd::GatedMlp> imported;
  Bytes saved;
  for (const GgufType type : {GgufType::Q4_K, GgufType::IQ2_XS, GgufType::F16, GgufType::Q8_0}) {
    const auto matrix = [&] {
      kd::Weights weights = gguf_weights(random, type, width, width).weights;
      std::ranges::copy(kd::save_weights(weights), std::back_inserter(saved));
      return weights;
    };
    imported.push_back({.gate = matrix(), .up = matrix(), .down = matrix()});
  }
  const auto file = std::make_shared<Guarded>(saved);
  std::span<const std::byte> rest = file->bytes;
  const auto next = [&](bool is_used) {
    const auto record = rest.first(kd::saved_weights_size(rest));
    rest = rest.subspan(record.size());
    const auto start = reinterpret_cast<std::uintptr_t>(record.data());
    const std::size_t lead = 128 + (page_bytes() - (start + 128) % page_bytes()) % page_bytes();
    if (!is_used && lead < record.size()) {
      forbid_pages(const_cast<std::byte*>(record.data()) + lead,
                   (record.size() - lead) / page_bytes() * page_bytes());
    }
    return kd::load_weights<kd::Weights>(record, file, {.verify_checksum = false});
  };
  std::vector<kd::GatedMlp> mapped;
  for (const bool is_used : {false, true, false, false})
    mapped.push_back({.gate = next(is_used), .up = next(is_used), .down = next(is_used)});

  const Tensor<float, 2> x(random, {3, width});
  const auto output = [&](const std::vector<kd::GatedMlp>& experts) {
    const std::vector<std::int64_t> chosen(3, 1);
    const std::vector<float> shares(3, 1);
    const Tensor<float, 2> y(random, {3, width}, Storage::Dense, Fill::Poison);
    kd::mixture_of_experts(x.input(), experts, kd::view(chosen, {3, 1}), kd::view(shares, {3, 1}),
                           y.view(), {.quantize_activations = true});
    return y.values();
  };
  EXPECT_TRUE(near(output(mapped), output(imported), 0));
}

TEST_F(SavedWeights, WithoutTheChecksumAreStillCheckedForTheirSizeAndHeader) {
  const KnownWeights b =
      joined({gguf_weights(random, GgufType::IQ3_S, 256, 9), quantized_weights(random, 256, 9)});
  const Bytes sound = kd::save_weights(b.weights);
  const auto load = [](const Bytes& bytes, bool verifies) {
    return [=] { kd::load_weights<kd::Weights>(Bytes(bytes), {.verify_checksum = verifies}); };
  };
  Bytes damaged = sound;
  damaged[500] ^= std::byte{1};
  EXPECT_TRUE(refuses(load(damaged, true), {"checksum"}));
  EXPECT_NO_THROW(load(damaged, false)());
  damaged[128 + 49] = std::byte{1};  // the first part's outputs
  EXPECT_TRUE(refuses(load(damaged, false), {"damaged"}));
  EXPECT_TRUE(refuses(load(Bytes(sound.begin(), sound.end() - 64), false), {"cut short"}));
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
