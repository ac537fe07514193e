// What every mix of narrow types must do, on every path.
#include <gtest/gtest.h>

#include <cstdint>
#include <memory>

#include "support/allocations.hpp"
#include "support/narrow_case.hpp"

namespace matmul_test {

namespace kd = kdispatch;
using namespace support;

struct Mix {
  const char* name;
  std::unique_ptr<NarrowProduct> (*make)(Random&, const MatmulCase&);

  friend std::ostream& operator<<(std::ostream& out, const Mix& mix) { return out << mix.name; }
};

template <class A, class B, class C, bool QuantizeActivations = false>
std::unique_ptr<NarrowProduct> make(Random& random, const MatmulCase& spec) {
  return std::make_unique<NarrowOperands<A, B, C, QuantizeActivations>>(random, spec);
}

class NarrowMatmul : public testing::TestWithParam<Mix> {
 protected:
  std::unique_ptr<NarrowProduct> draw(const MatmulCase& spec) {
    return GetParam().make(random, spec);
  }

  Random random{1};
};

TEST_P(NarrowMatmul, IsRightAtEveryEdgeOfATile) {
  const auto check = [&](Index m, Index n, Index k) {
    const MatmulCase spec{.m = m, .n = n, .k = k, .packed = random.one_in(2)};
    return draw(spec)->is_right(path_configs());
  };
  for (Index m = 1; m <= 26; ++m) ASSERT_TRUE(check(m, random.among({16, 33, 70}), 40));
  for (Index n = 1; n <= 66; ++n) ASSERT_TRUE(check(random.among({1, 2, 7}), n, 19));
  for (Index k = 0; k <= 67; ++k) ASSERT_TRUE(check(random.among({1, 3, 8}), 19, k));
}

TEST_P(NarrowMatmul, IsRightInAnyLayoutWithAnyOptions) {
  for (int trial = 0; trial < 80; ++trial) {
    MatmulCase spec{
        .m = random.between(0, 15), .n = random.between(0, 50), .k = random.between(0, 100)};
    if (random.one_in(3)) {
      spec.a_batch = random.among({1, 3});
      spec.b_batch = random.among({1, 3});
    }
    if (random.one_in(3)) spec.contents = Fill::Reals;
    ASSERT_TRUE(draw(with_options(random, with_layouts(random, spec)))->is_right(path_configs()));
  }
}

TEST_P(NarrowMatmul, IsRightAcrossBlocksUnderAnyTiling) {
  for (const auto& [m, n, k] :
       {Extents<3>{70, 75, 101}, {1, 400, 300}, {7, 20, 2500}, {200, 17, 70}}) {
    for (const bool packed : {false, true}) {
      MatmulCase spec = with_options(random, with_layouts(random, {.m = m, .n = n, .k = k}));
      spec.packed = packed;
      ASSERT_TRUE(draw(spec)->is_right(all_configs()));
    }
  }
}

TEST_P(NarrowMatmul, ReproducibleBitsDependOnNeitherThreadsNorRowsNorPacking) {
  for (const auto& [m, n, k] : {Extents<3>{40, 50, 135}, {9, 18, 1500}}) {
    const auto product = draw({.m = m,
                               .n = n,
                               .k = k,
                               .b = Storage::Transposed,
                               .alpha = 0.3,
                               .beta = 0.7,
                               .has_bias = true,
                               .contents = Fill::Reals});
    const Values expected = product->run({.reproducible = true});
    for (const kd::Config& config : reproducible_configs()) {
      product->reset();
      for (Index first = 0, rows = 0; first < m; first += rows) {
        rows = std::min(random.among({Index{1}, Index{2}, Index{5}, m}), m - first);
        product->call(config, random.one_in(2), first, rows);
      }
      ASSERT_TRUE(same_bits(product->result(), expected)) << config;
    }
  }
}

TEST_P(NarrowMatmul, AllocatesOnlyInItsFirstCallAndBeforeItWrites) {
  const auto product = draw({.m = 20,
                             .n = 40,
                             .k = 70,
                             .a = Storage::Strided,
                             .b = Storage::Strided,
                             .c = Storage::Strided,
                             .beta = 1});
  product->run({.kernel = eager});  // the process inspects the machine, and starts its threads
  for (const kd::Config& config : path_configs()) {
    for (const bool packed : {false, true}) {
      on_new_thread([&] {
        const auto call = [&] { product->call(config, packed, 0, 20); };
        product->reset();
        const Values before = product->result();
        if (runs_out_of_memory(call)) {
          EXPECT_TRUE(same_bits(product->result(), before)) << config;
        }
        call();
        EXPECT_EQ(allocations_of(call).count, 0U) << config;
      });
    }
  }
}

using std::int32_t;
using std::int8_t;
using std::uint8_t;

INSTANTIATE_TEST_SUITE_P(
    EachMix, NarrowMatmul,
    testing::Values(Mix{"f32_bf16", make<float, kd::bfloat16, float>},
                    Mix{"bf16_bf16", make<kd::bfloat16, kd::bfloat16, float>},
                    Mix{"f32_f16", make<float, kd::float16, float>},
                    Mix{"f16_f16", make<kd::float16, kd::float16, float>},
                    Mix{"u8_i8_i32", make<uint8_t, int8_t, int32_t>},
                    Mix{"i8_i8_i32", make<int8_t, int8_t, int32_t>},
                    Mix{"u8_i8_f32", make<uint8_t, int8_t, float>},
                    Mix{"i8_i8_f32", make<int8_t, int8_t, float>},
                    Mix{"f32_quantized", make<float, kd::QuantizedWeights, float>},
                    Mix{"both_quantized", make<float, kd::QuantizedWeights, float, true>}),
    testing::PrintToStringParamName());

}  // namespace matmul_test
