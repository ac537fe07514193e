// Products whose extents are known when compiling have kernels of their own, in header-only builds.
#include <gtest/gtest.h>

#include <array>
#include <kdispatch/kdispatch.hpp>

#include "support/matmul_case.hpp"

namespace {

namespace kd = kdispatch;
using namespace support;

// Serial Simd keeps the other paths out of this file's build.
constexpr kd::Dispatcher<kd::Config{.path = kd::Path::Simd, .max_threads = 1}> serial;
constexpr kd::Dispatcher<kd::Config{.path = kd::Path::Simd, .max_threads = 1, .reproducible = true}>
    reproducible;

template <Index M, Index N, Index K, class T, class D, class... Options>
void multiply_static(const D& dispatcher, const MatmulOperands<T>& operands,
                     const Options&... options) {
  operands.reset();
  kd::matmul(dispatcher, kd::view<M, K>(operands.a.input().data()),
             kd::view<K, N>(operands.b.input().data()), kd::view<M, N>(operands.c.view().data()),
             options...);
}

template <class T, Index M, Index N, Index K>
void check_shape() {
  Random random(M + N + K);
  for (int round = 0; round < 40; ++round) {
    const MatmulOperands<T> plain(random, {M, N, K});
    const Values product = plain.expected();
    multiply_static<M, N, K>(serial, plain);
    ASSERT_TRUE(holds(plain.c, product)) << plain.spec;

    MatmulCase spec = with_options(random, {M, N, K});
    spec.contents = Fill::Reals;
    spec.alpha *= random.among({1.0, 0.3, 0.0});
    spec.bias = random.among({Storage::Dense, Storage::Dense, Storage::Strided});
    const MatmulOperands<T> fused(random, spec);
    const Values expected = fused.expected();
    multiply_static<M, N, K>(reproducible, fused, fused.options);
    ASSERT_TRUE(holds(fused.c, expected, fused.tolerance())) << spec;

    const Values with_static_extents = fused.c.values();
    fused.reset();
    kd::matmul(reproducible, fused.a.input().select(0, 0), fused.b.input().select(0, 0),
               fused.c.view().select(0, 0), fused.options);
    ASSERT_TRUE(same_bits(with_static_extents, fused.c.values())) << spec;
  }
}

TEST(StaticExtents, Cubes) {
  check_shape<float, 4, 4, 4>();
  check_shape<float, 8, 8, 8>();
  check_shape<float, 23, 23, 23>();
}

TEST(StaticExtents, RaggedShapes) {
  check_shape<float, 2, 3, 2>();
  check_shape<float, 5, 17, 3>();
  check_shape<float, 7, 40, 9>();
}

TEST(StaticExtents, Doubles) { check_shape<double, 7, 9, 5>(); }

TEST(StaticExtents, OverlapIsRefusedToTheElement) {
  std::array<float, 80> memory{};
  memory.fill(1);
  const auto at = [&](Index offset) { return kd::view<4, 4>(memory.data() + offset); };
  const auto input = [&](Index offset) { return kd::view<4, 4>(&std::as_const(memory)[offset]); };
  for (const Index offset : {1, 16, 31}) {
    EXPECT_TRUE(refuses([&] { kd::matmul(serial, input(16), input(64), at(offset)); },
                        {"matmul", "c overlaps a"}));
    EXPECT_TRUE(refuses([&] { kd::matmul(serial, input(64), input(16), at(offset)); },
                        {"matmul", "c overlaps b"}));
  }
  EXPECT_EQ(values_of(kd::view(memory, {80})), Values(80, 1));
  for (const Index offset : {0, 32}) {
    kd::matmul(serial, input(16), input(16), at(offset));
    EXPECT_EQ(values_of(at(offset)), Values(16, 4));
  }
}

}  // namespace
