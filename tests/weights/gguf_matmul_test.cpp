// What a matmul must do with each of GGUF's types, on every path.

#include "weights/problems.hpp"

namespace {

using namespace differential;

class GgufMatmul : public WithEachGgufType {
 protected:
  KnownWeights draw_b(Index k, Index n) { return gguf_weights(random, layout.type, k, n); }

  Values product(const kd::Config& config, const kd::View<float, 2>& a, const KnownWeights& b,
                 const kd::QuantizedMatmulOptions& options) {
    const Tensor<float, 2> c(random, {a.extent(0), b.n()}, Storage::Dense, Fill::Poison);
    kd::matmul(kd::RuntimeDispatcher{config}, a, b.weights, c.view(), options);
    return c.values();
  }

  static constexpr std::array tight{Activations::Unrounded, Activations::OnTheGrid};
};

INSTANTIATE_TEST_SUITE_P(Each, GgufMatmul, testing::ValuesIn(gguf_layouts),
                         testing::PrintToStringParamName());

TEST_P(GgufMatmul, IsRightAtEveryEdgeOfATile) {
  const KnownWeights two_panels = draw_b(block, 19);
  for (const Activations kind : tight) {
    for (Index m = 1; m <= 17; ++m) ASSERT_TRUE(multiplies_right(m, two_panels, kind));
    for (const Index n : {1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 81}) {
      ASSERT_TRUE(multiplies_right(random.among({1, 2, 5}), draw_b(block, n), kind));
    }
    for (Index blocks = 2; blocks <= (block == 256 ? 5 : 17); ++blocks) {
      ASSERT_TRUE(multiplies_right(random.among({1, 3, 7}), draw_b(blocks * block, 9), kind));
    }
  }
}

TEST_P(GgufMatmul, IsRightInBatchesWithAnyValuesAndEmptyExtents) {
  for (int trial = 0; trial < 24; ++trial) {
    Extents<4> extents{random.between(1, 3), random.between(1, 5), block * random.between(1, 2),
                       random.between(1, 24)};
    if (trial < 8) extents[trial % 4] = 0;
    const auto [batch, m, k, n] = extents;
    Draw draw(random, random.among({Flavour::Plain, Flavour::NonFinite, Flavour::Denormal}));
    const Activations kind = trial / 4 % 2 == 0 ? Activations::Rounded : random.among(tight);
    ASSERT_TRUE(is_right(weights_matmul(draw, batch, m, draw_b(k, n), kind)));
  }
}

TEST_P(GgufMatmul, IsRightAcrossBlocksUnderAnyTiling) {
  for (const auto& [m, n, k] :
       {Extents<3>{35, 35, 288}, {1, 270, 512}, {5, 17, 4384}, {261, 5, 96}}) {
    const KnownWeights b = draw_b((k + block - 1) / block * block, n);
    for (const Activations kind : tight) ASSERT_TRUE(multiplies_right(m, b, kind, all_configs()));
  }
}

// A sum in 16 bits overflows, or saturates, first where all codes and all activations are extreme.
TEST_P(GgufMatmul, IsRightWhereAllIsExtreme) {
  constexpr std::array<std::uint8_t, 4> extremes{0x00, 0x7F, 0x80, 0xFF};
  GgufTensor tensor(random, layout.type, 512, 16);
  for (Index at = 0; at < std::ssize(tensor.bytes); ++at) {
    const Index output = at * 16 / std::ssize(tensor.bytes);
    const Index place = at % layout.bytes - layout.small_scales_at;
    const bool is_small_scale = place >= 0 && place < layout.small_scale_bytes;
    tensor.bytes[at] = std::byte{extremes[is_small_scale ? output / 4 : output % 4]};
  }
  tensor.draw_scales(random, 1);
  const KnownWeights b = known(tensor);
  for (const Index m : {1, 4, 33}) {
    for (const float extreme : {-1.0F, 1.0F}) {
      Draw draw(random, Flavour::Plain);
      const auto a = draw.writable<float, 3>("a", {1, m, 512});
      fill(a, extreme);
      ASSERT_TRUE(is_right(product_of(draw, a, b, Activations::OnTheGrid)));
    }
  }
}

TEST_P(GgufMatmul, KeepsItsBoundWhenOneActivationDwarfsTheRest) {
  const KnownWeights b = draw_b(3 * block, 17);
  for (const Index m : {2, 18}) {
    Draw draw(random, Flavour::Plain);
    const auto a = draw.writable<float, 3>("a", {1, m, b.k()});
    for (Index row = 0; row < m; ++row) {
      a(0, row, random.between(0, b.k() - 1)) = random.among({-1e3F, 30.0F, 1e20F});
    }
    ASSERT_TRUE(is_right(product_of(draw, a, b, Activations::Rounded)));
  }
}

TEST_P(GgufMatmul, IsRightForHugeActivationsAgainstTinyScales) {
  const KnownWeights b = known(GgufTensor(random, layout.type, 2 * block, 17, 0x1p-8));
  for (const Index m : {1, 3, 18}) {
    Draw draw(random, Flavour::Plain);
    const auto a = draw.writable<float, 3>("a", {1, m, b.k()});
    for_each_element(a, [](float& element) { element *= 0x1p116F; });
    ASSERT_TRUE(is_right(product_of(draw, a, b, Activations::Rounded)));
  }
}

TEST_P(GgufMatmul, RoundsActivationsUnlessItsWeightsAreF32OrF16) {
  const KnownWeights b = draw_b(block, 17);
  for (const Index m : {1, 33}) {
    const Tensor<float, 2> a(random, {m, block});
    const Values plain = product({}, a.view(), b, {});
    const Values permitted = product({}, a.view(), b, {.quantize_activations = true});
    EXPECT_EQ(plain == permitted, b.roundings[0] == never_rounded) << m;
  }
}

TEST_P(GgufMatmul, AnInfinitySpoilsItsOwnRowAndNoOther) {
  const KnownWeights b = draw_b(2 * block, 17);
  for (const kd::Config& config : path_configs()) {
    for (const bool rounds : {false, true}) {
      const Index m = random.among({1, 3, 18});
      const Tensor<float, 2> a(random, {m, b.k()});
      const Values clean = product(config, a.view(), b, {.quantize_activations = rounds});
      const Index row = random.between(0, m - 1);
      a.view()(row, random.between(0, b.k() - 1)) = random.among({INFINITY, -INFINITY});
      Index at = 0;
      const auto agree = [&](double found, double before) {
        if (at++ / b.n() != row) return found == before;
        return rounds && layout.has_codes() ? std::isnan(found) : !std::isfinite(found);
      };
      ASSERT_TRUE(
          all_agree(product(config, a.view(), b, {.quantize_activations = rounds}), clean, agree))
          << "row " << row << ", rounds " << rounds << '\n'
          << config;
    }
  }
}

TEST_P(GgufMatmul, WithAlphaZeroAIsNotRead) {
  const KnownWeights b = draw_b(block, 3);
  const GuardedMemory memory(1);
  const auto a = kd::view(memory.forbidden<float>(), {1, block});
  for (const kd::Config& config : path_configs()) {
    for (const bool rounds : {false, true}) {
      ASSERT_EQ(product(config, a, b, {.alpha = 0, .quantize_activations = rounds}), Values(3));
    }
  }
}

TEST_P(GgufMatmul, ReproducibleBitsDependOnNeitherThreadsNorRows) {
  for (const auto& [m, n, k] : {Extents<3>{40, 19, 160}, {7, 18, 2336}}) {
    const KnownWeights b = draw_b((k + block - 1) / block * block, n);
    const Tensor<float, 2> a(random, {m, b.k()});
    const Tensor<float, 2> c(random, {m, n});
    const Tensor<float, 1> bias(random, {n});
    for (const bool rounds : {false, true}) {
      const auto call = [&](const kd::RuntimeDispatcher& on, Index first, Index rows) {
        kd::matmul(on, a.view().slice(0, first, rows), b.weights, c.view().slice(0, first, rows),
                   {0.3F, 0.7F, bias.input(), kd::Activation::None, rounds});
      };
      ASSERT_TRUE(is_reproducible(random, c, call)) << "m " << m << ", rounds " << rounds;
    }
  }
}

}  // namespace
