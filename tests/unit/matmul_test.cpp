// Matmul's results over shapes, layouts and options, and its errors.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>
#include <utility>
#include <vector>

#include "support/matmul_case.hpp"

namespace matmul_test {

namespace kd = kdispatch;
using namespace support;

template <class T>
class Matmul : public testing::Test {
 protected:
  /// The shape under random layouts and options, `rounds` times.
  testing::AssertionResult varied(const MatmulCase& shape, int rounds = 1) {
    for (int round = 0; round < rounds; ++round) {
      const auto result =
          multiplies_right<T>(random, with_layouts(random, with_options(random, shape)));
      if (!result) return result;
    }
    return testing::AssertionSuccess();
  }

  Random random{sizeof(T)};
};
TYPED_TEST_SUITE(Matmul, RealTypes);

TYPED_TEST(Matmul, EveryRowCountAtEveryTileEdge) {
  for (Index m = 1; m <= 14; ++m) {
    for (const Index n :
         {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 63, 64, 65, 129}) {
      const Index k = this->random.among({1, 2, 3, 7, 8, 9, 16, 31, 33, 65});
      ASSERT_TRUE(multiplies_right<TypeParam>(this->random, {m, n, k}, path_configs()));
      ASSERT_TRUE(this->varied({m, n, k}));
    }
  }
}

TYPED_TEST(Matmul, RandomShapes) {
  const auto extent = [&] { return this->random.between(1, this->random.one_in(3) ? 140 : 40); };
  for (int round = 0; round < 150; ++round)
    ASSERT_TRUE(this->varied({extent(), extent(), extent()}));
}

TYPED_TEST(Matmul, EveryCombinationOfLayouts) {
  for (const Storage a : input_storages) {
    for (const Storage b : input_storages) {
      for (const Storage c : output_storages) {
        const MatmulCase spec{.m = this->random.among({1, 3, 19}),
                              .n = 21,
                              .k = 35,
                              .a = a,
                              .b = b,
                              .c = c,
                              .bias = b};
        ASSERT_TRUE(multiplies_right<TypeParam>(this->random, with_options(this->random, spec),
                                                path_configs()));
      }
    }
  }
}

TYPED_TEST(Matmul, FewRowsAgainstLargeWeights) {
  for (const Index m : {1, 2, 5, 13}) {
    for (const MatmulCase& weights :
         {MatmulCase{}, MatmulCase{.b = Storage::Transposed}, MatmulCase{.packed = true}}) {
      MatmulCase spec = with_options(this->random, weights);
      spec.m = m;
      spec.n = this->random.between(300, 420);
      spec.k = this->random.between(300, 420);
      ASSERT_TRUE(multiplies_right<TypeParam>(this->random, spec, path_configs()));
    }
  }
}

TYPED_TEST(Matmul, LongK) {
  for (const Index m : {1, 4, 17}) ASSERT_TRUE(this->varied({m, 19, 4099}, 3));
  ASSERT_TRUE(this->varied({2, 3, 40'001}, 3));
}

TYPED_TEST(Matmul, WideN) {
  for (const Index m : {1, 3, 18}) ASSERT_TRUE(this->varied({m, 4201, 11}, 3));
}

TYPED_TEST(Matmul, NarrowN) {
  for (const Index n : {1, 2, 3, 5, 7, 15}) ASSERT_TRUE(this->varied({211, n, 77}, 5));
  ASSERT_TRUE(this->varied({4201, 2, 40}, 3));
}

TYPED_TEST(Matmul, SeveralKBlocksAndPanels) {
  const MatmulCase spec{.m = 20,
                        .n = 601,
                        .k = 1100,
                        .alpha = -2,
                        .beta = 1,
                        .has_bias = true,
                        .activation = kd::Activation::Relu};
  ASSERT_TRUE(multiplies_right<TypeParam>(this->random, spec));
  ASSERT_TRUE(this->varied({103, 150, 600}, 2));
}

TYPED_TEST(Matmul, LargeOutputsThatAreNotRowMajor) {
  for (const Storage c : {Storage::Transposed, Storage::Strided}) {
    for (const auto& [m, n] : {std::pair{203, 530}, {5, 4200}}) {
      const MatmulCase spec{.m = m,
                            .n = n,
                            .k = 5,
                            .c = c,
                            .packed = c == Storage::Strided,
                            .beta = -0.5,
                            .has_bias = true,
                            .bias = Storage::Negative};
      ASSERT_TRUE(multiplies_right<TypeParam>(this->random, spec));
    }
  }
}

TYPED_TEST(Matmul, BatchesAndBroadcasts) {
  Random& random = this->random;
  for (const auto& [a_batch, b_batch] : {std::pair{3, 3}, {5, 1}, {1, 4}, {17, 17}, {19, 1}}) {
    for (int round = 0; round < 16; ++round) {
      ASSERT_TRUE(this->varied({random.among({1, 1, 2, 7, 20}), random.among({1, 3, 17, 40}),
                                random.among({1, 9, 40}), a_batch, b_batch}));
    }
  }
}

TYPED_TEST(Matmul, EmptyExtents) {
  for (const MatmulCase& shape : {MatmulCase{0, 5, 4},
                                  {5, 0, 4},
                                  {5, 4, 0},
                                  {40, 70, 0},
                                  {0, 0, 0},
                                  {3, 4, 5, 0, 0},
                                  {3, 4, 5, 0, 1},
                                  {3, 4, 0, 2, 2}}) {
    ASSERT_TRUE(this->varied(shape, 8));
  }
}

TYPED_TEST(Matmul, ReadsNeitherOperandWhenAlphaIsZero) {
  using T = TypeParam;
  const GuardedMemory memory(0);
  const auto a = kd::view(memory.forbidden<const T>(), {1, 20, 9});
  const auto b = kd::view(memory.forbidden<const T>(), {1, 9, 21});
  for (const double beta : {0.0, -0.5}) {
    const MatmulOperands<T> operands(this->random, {.m = 20,
                                                    .n = 21,
                                                    .k = 9,
                                                    .alpha = 0,
                                                    .beta = beta,
                                                    .has_bias = true,
                                                    .activation = kd::Activation::Relu});
    const Values expected = operands.expected();
    for (const kd::Config& config : all_configs()) {
      operands.reset();
      kd::matmul(kd::RuntimeDispatcher{config}, a, b, operands.c.view(), operands.options);
      ASSERT_TRUE(holds(operands.c, expected)) << config;
    }
  }
}

TYPED_TEST(Matmul, ANanStaysInItsRowAndColumn) {
  for (const kd::Activation activation : activations) {
    const MatmulOperands<TypeParam> operands(
        this->random,
        {.m = 19, .n = 21, .k = 37, .activation = activation, .contents = Fill::Reals});
    operands.a.view()(0, 18, 36) = operands.b.view()(0, 0, 20) = not_a_number;
    const Values expected = operands.expected();
    for (const kd::Config& config : all_configs()) {
      operands.run(config);
      ASSERT_TRUE(holds(operands.c, expected, operands.tolerance())) << activation << ' ' << config;
    }
  }
}

class MatmulViews : public testing::Test {
 protected:
  Random random{1};
};

TEST_F(MatmulViews, APlainMatrixBroadcastsOverABatch) {
  const MatmulOperands<float> operands(random, {.m = 5, .n = 6, .k = 7, .a_batch = 3});
  const Values expected = operands.expected();
  kd::matmul(kd::RuntimeDispatcher{}, operands.a.input(), operands.b.input().select(0, 0),
             operands.c.view());
  EXPECT_TRUE(holds(operands.c, expected));
}

TEST_F(MatmulViews, DisjointBlocksOfOneMatrix) {
  for (const kd::Config& config : all_configs()) {
    const Tensor<float, 3> whole(random, {1, 23, 69}, Storage::Dense, Fill::Integers);
    const auto block = [&](Index number) { return whole.view().slice(2, 23 * number, 23); };
    const Values a = values_of(block(0));
    const Values b = values_of(block(2));
    const Values expected = reference::matmul(block(0), block(2), block(1));
    kd::matmul(kd::RuntimeDispatcher{config}, whole.input().slice(2, 0, 23),
               whole.input().slice(2, 46, 23), block(1));
    ASSERT_TRUE(near(values_of(block(1)), expected, 0)) << config;
    ASSERT_TRUE(same_bits(values_of(block(0)), a) && same_bits(values_of(block(2)), b)) << config;
  }
}

TEST_F(MatmulViews, PackedWeightsOwnTheirValues) {
  const MatmulOperands<float> operands(random, {.m = 5, .n = 40, .k = 7});
  const Values expected = operands.expected();
  auto original = kd::pack_weights(operands.b.input().select(0, 0));
  const auto weights = original;
  original = {};
  fill(operands.b.view(), 0);
  EXPECT_EQ(weights.extent(0), 7);
  EXPECT_EQ(weights.extent(1), 40);
  for (const kd::Config& config : path_configs()) {
    operands.reset();
    kd::matmul(kd::RuntimeDispatcher{config}, operands.a.input(), weights, operands.c.view());
    EXPECT_TRUE(holds(operands.c, expected)) << config;
  }
  EXPECT_TRUE(refuses(
      [&] { kd::matmul(kd::RuntimeDispatcher{}, operands.a.input(), original, operands.c.view()); },
      {"matmul", "0 rows", "expected 7"}));
}

TEST_F(MatmulViews, ErrorsNameTheCauseAndWriteNothing) {
  const Tensor<float, 1> memory(random, {400});
  const Values before = memory.values();
  const auto at = [&](Index offset, Index batch, Index rows, Index cols) {
    return kd::view(&memory.view()(offset), {batch, rows, cols});
  };
  using Input = kd::View<const float, 3>;
  const auto refused = [&](Input a, Input b, kd::View<float, 3> c, Phrases phrases,
                           const kd::MatmulOptions<float>& options = {}) {
    return refuses([&] { kd::matmul(kd::RuntimeDispatcher{}, a, b, c, options); }, phrases);
  };
  const auto a = at(0, 1, 2, 3);
  const auto b = at(100, 1, 3, 4);
  const auto c = at(200, 1, 2, 4);
  EXPECT_TRUE(refused(a, at(100, 1, 5, 4), c, {"matmul", "b has 5 rows", "expected 3"}));
  EXPECT_TRUE(refused(a, b, at(200, 1, 2, 5), {"matmul", "c has", "[1, 2, 5]", "[1, 2, 4]"}));
  EXPECT_TRUE(refused(at(0, 2, 2, 3), at(100, 3, 3, 4), c, {"matmul", "batch of 3", "2"}));
  EXPECT_TRUE(refused(at(0, 2, 2, 3), b, c, {"matmul", "c has", "[2, 2, 4]"}));
  EXPECT_TRUE(refused(a, b, at(5, 1, 2, 4), {"matmul", "c overlaps a"}));
  EXPECT_TRUE(refused(a, b, at(93, 1, 2, 4), {"matmul", "c overlaps b"}));
  EXPECT_TRUE(refused(a, b, kd::view(c.data(), {1, 2, 4}, {8, 3, 1}), {"c overlaps itself"}));
  EXPECT_TRUE(refused(a, b, c, {"bias", "[3]", "[4]"}, {.bias = kd::view(a.data(), {3})}));
  EXPECT_TRUE(refused(a, b, c, {"c overlaps bias"}, {.bias = kd::view(c.data(), {4})}));
  EXPECT_TRUE(refused(a, b, c, {"activation", "99"}, {.activation = kd::Activation{99}}));
  EXPECT_TRUE(holds(memory, before));
}

}  // namespace matmul_test
