// import_gguf_weights: the values, the memory, and bytes that are not sound.

#include "weights/problems.hpp"

namespace {

using namespace differential;

class GgufImport : public WithEachGgufType {
 protected:
  kd::Weights import_bytes(std::span<const std::byte> bytes, Index k, Index n,
                           const kd::Config& config = {}) const {
    return kd::import_gguf_weights(kd::RuntimeDispatcher{config}, layout.type, bytes, {k, n});
  }

  testing::AssertionResult refuses_bytes(const Bytes& bytes, Index k, Index n, Phrases phrases) {
    const Guarded copy(bytes);
    for (const kd::Config& config : Configs{{.max_threads = 1}, {.kernel = finely_cut}}) {
      const auto call = [&] { import_bytes(copy.bytes, k, n, config); };
      testing::AssertionResult result = refuses(call, {"import_gguf_weights"});
      if (result) result = refuses(call, phrases);
      if (!result) return result;
    }
    return testing::AssertionSuccess();
  }
};

INSTANTIATE_TEST_SUITE_P(Each, GgufImport, testing::ValuesIn(gguf_layouts),
                         testing::PrintToStringParamName());

TEST_P(GgufImport, KeepsEachWeightAtAnyAlignmentAndNeedsTheBytesNoLonger) {
  for (const Index n : {0, 1, 15, 16, 17, 67}) {
    for (const Index blocks : {0, 1, 3}) {
      const GgufTensor tensor(random, layout.type, blocks * block, n);
      KnownWeights b = known(tensor);
      ASSERT_TRUE(near(read_back(b.weights), b.matrix(), 0)) << tensor.k << 'x' << n;
      b.weights = import_bytes(Guarded(tensor.bytes, random.between(0, 1)).bytes, tensor.k, n);
      ASSERT_EQ(b.k(), tensor.k);
      ASSERT_EQ(b.n(), n);
      ASSERT_TRUE(near(read_back(b.weights), b.matrix(), 0)) << tensor.k << 'x' << n;
    }
  }
}

TEST_P(GgufImport, KeepsEachWeightUnderScalesOfEveryMagnitude) {
  const bool is_wide = layout.type == GgufType::F32 || layout.type == GgufType::BF16 ||
                       layout.type == GgufType::MXFP4;
  const Index highest = is_wide ? 127 : 15;
  GgufTensor tensor(random, layout.type, 3 * block, 150);
  Index exponent = 0;
  tensor.for_each_scale([&] {  // through zero and the denormals, up to the last finite exponent
    exponent = exponent < highest ? exponent + 1 : -highest - 11;
    return std::ldexp(random.among({-1, 1}) * (1.49 + 0.49 * random.real()), exponent);
  });
  const KnownWeights b = known(tensor);
  EXPECT_TRUE(near(read_back(b.weights), b.matrix(), 0));
}

TEST_P(GgufImport, GivesTheSameBytesOnAnyThreads) {
  const Index k = block;
  const Index n = layout.has_codes() ? 203 : 2100;  // a task takes more columns of floats
  const GgufTensor tensor(random, layout.type, k, n);
  const Bytes serial = kd::save_weights(import_bytes(tensor.bytes, k, n, {.max_threads = 1}));
  for (const kd::Config& config : Configs{{.kernel = eager}, {.path = kd::Path::Common}}) {
    EXPECT_TRUE(kd::save_weights(import_bytes(tensor.bytes, k, n, config)) == serial) << config;
  }
  pools::Threads threads;
  pools::Watched<pools::Threads> pool{threads};
  const auto on_pool = kd::RuntimeDispatcher{{.kernel = eager}}.on(pool);
  EXPECT_TRUE(kd::save_weights(
                  kd::import_gguf_weights(on_pool, layout.type, tensor.bytes, {k, n})) == serial);
  EXPECT_GT(pool.runs, 0);
}

TEST_P(GgufImport, TakesNoMoreMemoryThanItsTypeAllows) {
  for (const Index k : {512, 576, 2048}) {
    if (k % layout.weights != 0) continue;
    const Bytes bytes(k / layout.weights * layout.bytes * 192);
    const auto file = static_cast<double>(bytes.size());
    const auto kept = static_cast<double>(import_bytes(bytes, k, 192).memory_bytes());
    EXPECT_GE(kept, file) << k;
    EXPECT_LE(kept, layout.growth * file) << k;
    const auto again = [&] { import_bytes(bytes, k, 192, {.max_threads = 1}); };
    EXPECT_NEAR(static_cast<double>(allocations_of(again).bytes), kept, 2048) << k;
  }
}

TEST_P(GgufImport, RefusesBytesThatDoNotFitTheExtents) {
  const Bytes bytes = GgufTensor(random, layout.type, 2 * block, 3).bytes;
  const Index size = std::ssize(bytes);
  for (const Index wrong : {Index{0}, size - 1, size + 1, size + layout.bytes}) {
    EXPECT_TRUE(refuses_bytes(Bytes(wrong), 2 * block, 3, {printed(wrong), printed(size)}));
  }
  EXPECT_TRUE(refuses_bytes(bytes, 0, 3, {printed(size)}));
  EXPECT_TRUE(refuses_bytes(bytes, -2 * block, -3, {printed(-2 * block)}));
  EXPECT_TRUE(refuses_bytes({}, 0, -3, {"-3"}));
  // A count of bytes that wrapped around would be 0.
  EXPECT_TRUE(refuses_bytes({}, Index{1} << 40, Index{1} << 40, {}));
  if (!layout.has_codes()) return;
  EXPECT_TRUE(refuses_bytes(bytes, block / 2, 12, {printed(block / 2), printed(block), "block"}));
}

TEST_P(GgufImport, RefusesAScaleThatIsNotFiniteButTakesSuchAWeight) {
  if (layout.type == GgufType::NVFP4) GTEST_SKIP() << "every byte is a finite scale";
  const GgufTensor sound(random, layout.type, 3 * block, 35);
  for (const double bad : {infinity, -infinity, not_a_number}) {
    for (const Index at : {Index{0}, random.between(1, sound.blocks() - 2), sound.blocks() - 1}) {
      for (Index which = 0; which < layout.scales; ++which) {
        GgufTensor tensor = sound;
        tensor.set_scale(at, which, bad);
        tensor.set_scale(sound.blocks() - 1, which, bad);  // the first is named
        if (layout.has_codes()) {
          EXPECT_TRUE(
              refuses_bytes(tensor.bytes, tensor.k, tensor.n,
                            {"scale", "finite", printed("block ", at % 3, " of output ", at / 3)}))
              << at;
        } else {
          const KnownWeights b = known(tensor);
          EXPECT_TRUE(near(read_back(b.weights), b.matrix(), 0));
        }
      }
    }
  }
}

TEST_P(GgufImport, IsNamedAndListedWhenAnotherTypeIsRefused) {
  EXPECT_EQ(printed(layout.type), layout.name);
  const auto call = [] { kd::import_gguf_weights(GgufType{15}, {}, {}); };
  EXPECT_TRUE(refuses(call, {"import_gguf_weights", "Q8_K", layout.name}));
}

TEST(GgufTypes, ThatAreLackingAreNamedWhereGgufHasAName) {
  const auto import_type = [](std::uint32_t number) {
    return [number] { kd::import_gguf_weights(GgufType{number}, {}, {}); };
  };
  EXPECT_TRUE(refuses(import_type(9), {"Q8_1"}));
  EXPECT_TRUE(refuses(import_type(15), {"Q8_K"}));
  EXPECT_TRUE(refuses(import_type(28), {"F64"}));
  EXPECT_TRUE(refuses(import_type(4), {"4", "Q4_K"}));
  EXPECT_TRUE(refuses(import_type(UINT32_MAX), {"4294967295"}));
}

}  // namespace
