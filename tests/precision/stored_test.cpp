// save_weights and load_weights: round trips, borrowing, and bytes that are not sound.
#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "support/allocations.hpp"
#include "support/checks.hpp"
#include "support/known_weights.hpp"
#include "support/quantized.hpp"

namespace stored_test {

namespace kd = kdispatch;
using namespace support;
using Span = std::span<const std::byte>;

/// The result of a call that reads all of the weights. A, B and C are the types of a matmul.
template <class A, class C, class Weights>
Values product_with(const Weights& weights) {
  Random random(1);
  const Tensor<A, 2> a(random, {7, weights.extent(0)}, Storage::Dense, Fill::Integers);
  const Tensor<C, 2> c(random, {7, weights.extent(1)});
  kd::matmul(kd::RuntimeDispatcher{}, a.input(), weights, c.view());
  return c.values();
}

Values use(const kd::PackedWeights<float>& w) { return product_with<float, float>(w); }
Values use(const kd::PackedWeights<double>& w) { return product_with<double, double>(w); }
Values use(const kd::PackedWeights<kd::bfloat16>& w) { return product_with<float, float>(w); }
Values use(const kd::PackedWeights<kd::float16>& w) { return product_with<float, float>(w); }
Values use(const kd::PackedWeights<std::int8_t>& w) { return product_with<std::int8_t, int>(w); }
Values use(const kd::QuantizedWeights& w) { return product_with<float, float>(w); }
Values use(const kd::Weights& w) { return product_with<float, float>(w); }

Values use(const kd::PackedConvWeights& weights) {
  const auto [outputs, inputs, height, width] = weights.extents();
  const kd::ConvOptions options{.groups = kd::detail::Access::contents(weights).shape.groups};
  if (height * width == 0) return {};
  Random random(1);
  const Tensor<float, 4> x(random, {1, inputs * options.groups, height + 11, width + 11});
  const Tensor<float, 4> y(random, {1, outputs, 12, 12});
  kd::conv2d(kd::RuntimeDispatcher{}, x.view(), weights, y.view(), options);
  return y.values();
}

/// Saved weights of any type.
struct Sample {
  template <class Weights>
  explicit Sample(const Weights& weights)
      : bytes(kd::save_weights(weights)),
        result(use(weights)),
        load([](Span from) { kd::load_weights<Weights>(from); }),
        load_and_use([](Span from) { return use(kd::load_weights<Weights>(from)); }),
        load_and_save([](Span from) { return kd::save_weights(kd::load_weights<Weights>(from)); }) {
  }

  Bytes bytes;
  Values result;
  std::size_t derived_bytes = 0;  ///< what loading may take for values that it works out
  void (*load)(Span);
  Values (*load_and_use)(Span);
  Bytes (*load_and_save)(Span);
};

template <class T>
Sample packed_sample(Random& random, Index k, Index n) {
  return Sample(
      kd::pack_weights(Tensor<T, 2>(random, {k, n}, Storage::Dense, Fill::Integers).view()));
}

/// One of each kind and layout.
std::vector<Sample> samples(Index k, Index n) {
  Random random(2);
  const auto filter = [&](const Extents<4>& extents, Index groups) {
    Sample sample(
        kd::pack_conv_weights(Tensor<float, 4>(random, extents).view(), {.groups = groups}));
    // Winograd's guard has a few floats for each channel.
    if (extents[2] == 3 && groups == 1)
      sample.derived_bytes = 4 * sizeof(float) * (extents[0] + extents[1]);
    return sample;
  };
  const auto gguf = [&](GgufType type, Index outputs) {
    return gguf_weights(random, type, (k + 255) / 256 * 256, outputs).weights;
  };
  return {packed_sample<float>(random, k, n),
          packed_sample<double>(random, k, n),
          packed_sample<kd::bfloat16>(random, k, n),
          packed_sample<kd::float16>(random, k, n),
          packed_sample<std::int8_t>(random, k, n),
          Sample(kd::quantize_weights(Tensor<float, 2>(random, {k, n}).view())),
          Sample(Imported<std::uint8_t>(random, k, n, {4, 16}, Scales::Float, true).weights),
          Sample(gguf(GgufType::Q4_K, n)),
          Sample(kd::slice_outputs(gguf(GgufType::MXFP4, 64 + n), 64, n)),
          Sample(kd::join_outputs({gguf(GgufType::Q2_K, n), gguf(GgufType::IQ4_NL, 3)})),
          filter({n, k, 3, 3}, 1),
          filter({2 * n, k, 1, 2}, 2),
          filter({n + 1, 1, 2, 2}, n + 1)};
}

TEST(StoredWeights, GiveTheSameResultsAtAnyAlignment) {
  for (const auto& [k, n] : {Extents<2>{1, 1}, {0, 5}, {5, 0}, {8, 16}, {33, 67}, {64, 130}}) {
    for (const Sample& sample : samples(k, n)) {
      ASSERT_EQ(sample.bytes.size() % 64, 0U);
      for (const std::size_t slack : {0, 1, 4, 8}) {
        const Guarded copy(sample.bytes, slack);
        ASSERT_TRUE(same_bits(sample.load_and_use(copy.bytes), sample.result));
        ASSERT_TRUE(sample.load_and_save(copy.bytes) == sample.bytes);
      }
    }
  }
}

TEST(StoredWeights, ThatWereNeverFilledComeBackEmpty) {
  const auto again = []<class Weights>(const Weights& weights) {
    return kd::load_weights<Weights>(kd::save_weights(weights));
  };
  EXPECT_EQ(again(kd::PackedWeights<float>()).extent(1), 0);
  EXPECT_EQ(again(kd::PackedWeights<kd::float16>()).extent(1), 0);
  EXPECT_EQ(again(kd::QuantizedWeights()).extent(1), 0);
  EXPECT_EQ(again(kd::PackedConvWeights()).extents()[0], 0);
}

TEST(StoredWeights, AreSavedOnlyWithinTheLimitUpToWhichTheyLoad) {
  constexpr Index limit = Index{1} << 48;
  const auto empty = [](Index k, Index n) {
    return kd::pack_weights(kd::view(static_cast<const float*>(nullptr), {k, n}));
  };
  const auto loaded = kd::load_weights<kd::Weights>(kd::save_weights(empty(0, limit)));
  EXPECT_EQ(loaded.extent(1), limit);
  EXPECT_TRUE(refuses([&] { kd::save_weights(empty(0, limit + 1)); }, {"save_weights", "2^48"}));
  EXPECT_TRUE(refuses([&] { kd::save_weights(empty(limit + 1, 0)); }, {"save_weights", "2^48"}));
  EXPECT_TRUE(refuses([&] { kd::save_weights(kd::join_outputs({loaded, loaded})); }, {"2^48"}));
}

TEST(StoredWeights, HoldNothingOfWhatTheHeapHeld) {
  const auto after_filling_heap_with = [](char value) {
    {
      std::vector<std::vector<char>> litter;
      for (std::size_t size = 64; size < 60000; size += size / 8) litter.emplace_back(size, value);
    }
    return samples(10, 19);
  };
  const std::vector<Sample> first = after_filling_heap_with(0x55);
  const std::vector<Sample> second = after_filling_heap_with(0x2A);
  for (std::size_t i = 0; i < first.size(); ++i)
    EXPECT_TRUE(first[i].bytes == second[i].bytes) << i;
}

TEST(StoredWeights, FollowEachOtherAndAreNotCopied) {
  const std::vector<Sample> all = samples(64, 130);
  Bytes file;
  for (const Sample& sample : all)
    file.insert(file.end(), sample.bytes.begin(), sample.bytes.end());
  Span rest = file;
  for (const Sample& sample : all) {
    EXPECT_LT(allocations_of([&] { sample.load(rest); }).bytes, 512 + sample.derived_bytes);
    EXPECT_TRUE(same_bits(sample.load_and_use(rest), sample.result));
    rest = rest.subspan(kd::saved_weights_size(rest));
  }
  EXPECT_TRUE(rest.empty());
}

TEST(StoredWeights, KeepTheirOwnerAlive) {
  Random random(3);
  const Tensor<float, 2> b(random, {40, 20});
  auto owner = std::make_shared<Guarded>(kd::save_weights(kd::pack_weights(b.view())));
  const std::weak_ptr<Guarded> watch = owner;
  auto loaded = kd::load_weights<kd::PackedWeights<float>>(owner->bytes, owner);
  auto copy = loaded;
  owner.reset();
  loaded = {};
  EXPECT_TRUE(same_bits(read_back(copy), b.values()));
  copy = {};
  EXPECT_TRUE(watch.expired());

  const auto weights = kd::quantize_weights(b.view());
  const auto kept = kd::load_weights<kd::QuantizedWeights>(kd::save_weights(weights));
  const Bytes litter(kd::save_weights(kd::quantize_weights(b.view().transposed())));
  EXPECT_TRUE(same_bits(read_back(kept), read_back(weights)));
}

TEST(StoredWeights, ThatAreCutOrDamagedAreRefused) {
  Random random(4);
  for (const Sample& sample : samples(8, 9)) {
    const std::size_t size = sample.bytes.size();
    for (const std::size_t kept :
         std::initializer_list<std::size_t>{0, 3, 8, 20, 127, 128, size - 64, size - 1}) {
      const Guarded cut(Span(sample.bytes).first(kept));
      EXPECT_TRUE(refuses([&] { sample.load(cut.bytes); }, {"load_weights", "cut short"}));
      EXPECT_TRUE(refuses([&] { kd::saved_weights_size(cut.bytes); }, {"cut short"}));
    }
    Bytes bytes = sample.bytes;
    for (std::size_t at = 0; at < size; at += at < 128 || at + 64 > size ? 1 : 37) {
      const auto bit = static_cast<std::byte>(1 << random.between(0, 7));
      bytes[at] ^= bit;
      ASSERT_TRUE(refuses([&] { sample.load(bytes); }, {at < 24 ? "load_weights" : "checksum"}));
      bytes[at] ^= bit;
    }
  }
}

/// With one word of the header changed, and a checksum to match.
Bytes with_word(Bytes bytes, Index word, Index value) {
  std::memcpy(&bytes[8 * word], &value, 8);
  const std::uint64_t checksum = kd::detail::record_checksum(bytes.data(), bytes.size());
  std::memcpy(&bytes[24], &checksum, 8);
  return bytes;
}

TEST(StoredWeights, OfAnotherKindOrVersionAreNamed) {
  const Bytes bytes = kd::save_weights(kd::QuantizedWeights());
  const auto load = [](const Bytes& from) {
    return [from] { kd::load_weights<kd::PackedWeights<float>>(from); };
  };
  EXPECT_TRUE(refuses(load(bytes), {"hold QuantizedWeights, expected PackedWeights<float>"}));
  EXPECT_TRUE(refuses(load(with_word(bytes, 4, 99)), {"unknown kind"}));
  EXPECT_TRUE(refuses(load(with_word(bytes, 1, 2)), {"damaged", "version"}));
  EXPECT_TRUE(refuses(load(with_word(bytes, 1, 6)), {"format version 6", "reads version", "5"}));
  EXPECT_TRUE(refuses(load(Bytes(256)), {"not saved weights"}));
}

TEST(StoredWeights, ThatAreJoinedAreRefusedUnlessEachPartFitsTheWhole) {
  Random random(5);
  const kd::Weights part = gguf_weights(random, GgufType::Q4_0, 32, 9).weights;
  const Bytes whole = kd::save_weights(kd::join_outputs({part, part}));
  const auto with_last_part = [&](const Bytes& record) {
    Bytes bytes(whole.begin(), whole.end() - std::ssize(kd::save_weights(part)));
    bytes.insert(bytes.end(), record.begin(), record.end());
    return [forged = with_word(bytes, 2, std::ssize(bytes))] {
      kd::load_weights<kd::Weights>(Guarded(forged).bytes);
    };
  };
  const Bytes sound = kd::save_weights(part);
  EXPECT_NO_THROW(with_last_part(sound)());
  for (const Bytes& wrong : {Bytes(), Bytes(sound.begin(), sound.end() - 64), whole,
                             with_word(sound, 6, 8), with_word(sound, 6, 10),
                             kd::save_weights(gguf_weights(random, GgufType::Q4_0, 64, 9).weights),
                             packed_sample<double>(random, 32, 9).bytes,
                             packed_sample<std::int8_t>(random, 32, 9).bytes}) {
    EXPECT_TRUE(refuses(with_last_part(wrong), {"load_weights"}));
  }
}

TEST(StoredWeights, WithWrongFieldsAndARightChecksumAreRefusedOrSafeToUse) {
  std::vector<Index> values{-1, -32, INT64_MIN, INT64_MAX, 31, 48, 96, 192, 255, 257};
  for (Index small = 0; small < 20; ++small) values.push_back(small);
  for (const int shift : {5, 6, 7, 8, 30, 31, 32, 44, 48, 56, 58, 60, 61, 62}) {
    values.insert(values.end(), {Index{1} << shift, (Index{1} << shift) + 9});
  }
  int refused = 0;
  int used = 0;
  for (const Sample& sample : samples(8, 9)) {
    for (Index word = 2; word < 16; ++word) {
      for (const Index value : values) {
        const Guarded forged(with_word(sample.bytes, word, value));
        try {
          sample.load(forged.bytes);
        } catch (const kd::Error&) {
          ++refused;
          continue;
        }
        if (std::ranges::equal(forged.bytes, sample.bytes)) continue;
        sample.load_and_use(forged.bytes);  // a read past the end meets the guard page
        ++used;
      }
    }
  }
  EXPECT_GT(used, 0);
  EXPECT_GT(refused, 10 * used);
}

}  // namespace stored_test
