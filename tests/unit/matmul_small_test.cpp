// Small products of plain matrices skip the planner and the general checks. Nobody must notice.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>

#include "support/matmul_case.hpp"

namespace matmul_small_test {

namespace kd = kdispatch;
using namespace support;
using kd::Path;

kd::Config random_config(Random& random) {
  using enum kd::KernelDispatchPolicy;
  kd::Config config{.kernel = {.neon_seq_threshold = random.among({0, 1, 16, 48, 5000}),
                               .par_threshold = random.between(0, 1 << random.between(0, 17))},
                    .dispatch = {random.among({PreferNative, ForceCommon, ForceNative})},
                    .load = random.among(load_combinations),
                    .max_threads = random.among({0, 0, 1, 2, 64}),
                    .reproducible = random.one_in(4)};
  if (random.one_in(2)) config.path = random.among({Path::Simd, Path::Tiled, Path::Common});
  if (random.one_in(4)) config.tile = random_tiles(random);
  if (random.one_in(4)) config.dispatch.force_common_kinds = {kd::OpKind::Matmul};
  if (random.one_in(4)) config.dispatch.force_native_kinds = {kd::OpKind::Matmul};
  return config;
}

TEST(SmallMatmul, BeingSmallImpliesThePlanOfTheShortWay) {
  using enum kd::Isa;
  Random random(13);
  const auto extent = [&] { return random.between(0, 1 << random.between(1, 8)); };
  const auto layout = [&] {
    return random.among({kd::Layout::RowMajor, kd::Layout::ColumnMajor, kd::Layout::Strided});
  };
  int small = 0;
  for (int round = 0; round < 200'000; ++round) {
    const kd::Config config = random_config(random);
    const kd::Machine machine{.threads = random.among({1, 2, 16, 128}),
                              .l1_bytes = random.among<Index>({16, 32, 48, 128}) << 10,
                              .isa = random.among({Scalar, Sse4, Avx2, Avx512, Neon})};
    const kd::MatmulProblem problem{
        .m = extent(),
        .n = extent(),
        .k = extent(),
        .type = random.among({kd::ElementType::F32, kd::ElementType::F64}),
        .a = layout(),
        .b = layout()};
    if (!kd::detail::is_small(config, problem.m, problem.n, problem.k, problem.type, machine))
      continue;
    ++small;
    const kd::MatmulPlan plan = kd::plan(config, problem, machine);
    ASSERT_TRUE(plan.path == Path::Simd && plan.threads == 1 && !plan.transposed) << problem << '\n'
                                                                                  << config << '\n'
                                                                                  << machine << '\n'
                                                                                  << plan;
  }
  EXPECT_GT(small, 10'000);
}

TEST(SmallMatmul, EmptyAndHugeExtentsAreNotSmall) {
  constexpr kd::Config serial{.max_threads = 1};
  for (const Index extent : {Index{0}, Index{-1}, Index{1} << 32, Index{1} << 62}) {
    EXPECT_FALSE(kd::detail::is_small(serial, extent, 4, 4, kd::ElementType::F32, {}));
    EXPECT_FALSE(kd::detail::is_small(serial, 4, extent, 4, kd::ElementType::F32, {}));
    EXPECT_FALSE(kd::detail::is_small(serial, 4, 4, extent, kd::ElementType::F32, {}));
  }
}

template <class T>
class SmallMatmulOf : public testing::Test {
 protected:
  Random random{14};
};
TYPED_TEST_SUITE(SmallMatmulOf, RealTypes, );

// A batch of one takes the general way.
TYPED_TEST(SmallMatmulOf, GivesTheBitsOfTheGeneralWay) {
  Random& random = this->random;
  for (int round = 0; round < 1500; ++round) {
    MatmulCase spec{
        .m = random.between(1, 13), .n = random.between(1, 20), .k = random.between(1, 40)};
    spec = with_layouts(random, random.one_in(2) ? with_options(random, spec) : spec);
    spec.packed = false;
    spec.contents = Fill::Reals;
    const MatmulOperands<TypeParam> product(random, spec);
    const Values expected = product.expected();
    const kd::RuntimeDispatcher dispatcher{{.reproducible = random.one_in(2)}};
    product.run(dispatcher.config());
    const Values general = product.c.values();
    product.reset();
    kd::matmul(dispatcher, product.a.input().select(0, 0), product.b.input().select(0, 0),
               product.c.view().select(0, 0), product.options);
    ASSERT_TRUE(holds(product.c, expected, product.tolerance())) << spec;
    if (!dispatcher.config().reproducible) continue;
    ASSERT_TRUE(same_bits(product.c.values(), general)) << spec;
  }
}

TYPED_TEST(SmallMatmulOf, ReportsEveryErrorAndWritesNothing) {
  using Matrix = kd::View<TypeParam, 2>;
  const Tensor<TypeParam, 1> memory(this->random, {100});
  const Values before = memory.values();
  const auto at = [&](Index offset) { return memory.view().data() + offset; };
  const Matrix a = kd::view(at(0), {3, 5});
  const Matrix b = kd::view(at(20), {5, 2});
  const Matrix c = kd::view(at(50), {3, 2});
  const auto refused = [](Matrix lhs, Matrix rhs, Matrix out, Phrases words,
                          const kd::MatmulOptions<TypeParam>& options = {}) {
    const auto result = refuses([&] { kd::matmul(lhs, rhs, out, options); }, words);
    if (!result) return result;
    return refuses([&] { kd::matmul(kd::RuntimeDispatcher{}, lhs, rhs, out, options); }, words);
  };
  EXPECT_TRUE(refused(a, b.slice(0, 0, 4), c, {"matmul", "4 rows, expected 5"}));
  EXPECT_TRUE(refused(a.slice(1, 0, 4), b, c, {"5 rows, expected 4"}));
  EXPECT_TRUE(refused(a, b, c.slice(0, 0, 2), {"c has", "[2, 2]", "[3, 2]"}));
  EXPECT_TRUE(refused(a, b, c.slice(1, 0, 1), {"c has", "[3, 1]", "[3, 2]"}));
  for (const Index row : {0, 1, -1}) {
    EXPECT_TRUE(refused(a, b, Matrix(at(50), {3, 2}, {row, 1}), {"c overlaps itself"})) << row;
  }
  EXPECT_TRUE(refused(a, b, Matrix(at(50), {3, 2}, {2, 0}), {"c overlaps itself"}));
  // From sharing c's first element to sharing its last.
  for (Index first = 36; first < 56; ++first) {
    EXPECT_TRUE(refused(kd::view(at(first), {3, 5}), b, c, {"c overlaps a"})) << first;
    EXPECT_TRUE(refused(Matrix(at(first), {3, 5}, {1, 3}), b, c, {"c overlaps a"})) << first;
    EXPECT_TRUE(refused(Matrix(at(first + 14), {3, 5}, {-5, -1}), b, c, {"c overlaps a"})) << first;
  }
  for (Index first = 41; first < 56; ++first) {
    EXPECT_TRUE(refused(a, kd::view(at(first), {5, 2}), c, {"c overlaps b"})) << first;
    EXPECT_TRUE(refused(a, Matrix(at(first + 8), {5, 2}, {-2, 1}), c, {"c overlaps b"})) << first;
  }
  for (Index first = 49; first < 56; ++first) {
    EXPECT_TRUE(refused(a, b, c, {"c overlaps bias"}, {.bias = kd::view(at(first), {2})})) << first;
  }
  EXPECT_TRUE(refused(a, b, c, {"bias has", "[3]", "[2]"}, {.bias = kd::view(at(90), {3})}));
  EXPECT_TRUE(refused(a, b, c, {"activation", "99"}, {.activation = kd::Activation{99}}));
  EXPECT_TRUE(refused(a, b, c, {"negative_slope is inf"},
                      {.activation = kd::Activation::LeakyRelu, .negative_slope = INFINITY}));
  EXPECT_TRUE(holds(memory, before));
}

TYPED_TEST(SmallMatmulOf, AlphaZeroReadsNeitherOperand) {
  const Tensor<TypeParam, 2> poison(this->random, {4, 4}, Storage::Dense, Fill::Poison);
  const Tensor<TypeParam, 2> c(this->random, {4, 4});
  const Values before = c.values();
  kd::matmul(poison.view(), poison.view(), c.view(), {.alpha = 0, .beta = 1});
  EXPECT_TRUE(holds(c, before));
}

}  // namespace matmul_small_test
