// Matmul under `Precision::Fast`. tests/differential has the random shapes, layouts and epilogues.
#include <gtest/gtest.h>

#include <cfenv>
#include <cfloat>
#include <kdispatch/kdispatch.hpp>

#include "support/allocations.hpp"
#include "support/fast.hpp"
#include "support/float_mode.hpp"
#include "support/quantized.hpp"
#include "support/reference.hpp"

namespace fast_matmul_test {

namespace kd = kdispatch;
using namespace support;
using enum kd::Precision;

enum class Form : std::uint8_t {
  Raw,
  FullPacked,
  FastPacked,  ///< if it is small, a call may take the values of its codes as floats
  Codes,       ///< the same as `Weights`, which always takes the 16-bit kernels
};
constexpr std::array forms{Form::Raw, Form::FullPacked, Form::FastPacked, Form::Codes};

/// Gaussian, until a test changes them.
struct Operands {
  Operands(Random& random, const Extents<3>& shape, Storage b_storage = Storage::Dense)
      : m(shape[0]),
        n(shape[1]),
        k(shape[2]),
        a(gaussian<2>(random, {m, k})),
        b(gaussian<2>(random, {k, n}, b_storage)),
        c(random, {m, n}, Storage::Padded) {}

  kd::View<float, 1> row(Index i) const { return a.view().select(0, i); }
  kd::View<float, 1> column(Index j) const { return b.view().select(1, j); }

  Values product(const kd::Config& config, Form form = Form::Raw) const {
    const kd::RuntimeDispatcher on{config};
    fill(c.view(), NAN);
    if (form == Form::Raw) {
      kd::matmul(on, a.input(), b.input(), c.view());
    } else if (form == Form::Codes) {
      kd::matmul(on, a.input(), kd::Weights(kd::pack_weights(on, b.input())), c.view());
    } else {
      const kd::RuntimeDispatcher packer = form == Form::FastPacked ? on : kd::RuntimeDispatcher{};
      kd::matmul(on, a.input(), kd::pack_weights(packer, b.input()), c.view());
    }
    EXPECT_TRUE(c.gaps_untouched());
    return c.values();
  }

  /// `term(x, y)` of each row of A and each column of B, summed in double precision.
  template <class Term>
  Values sums_of(const Term& term) const {
    const Values rows = a.values();
    const Values columns = values_of(b.view().transposed());
    Values sums(m * n);
    for (Index at = 0; at < m * n; ++at) {
      for (Index i = 0; i < k; ++i) sums[at] += term(rows[at / n * k + i], columns[at % n * k + i]);
    }
    return sums;
  }

  Values exact() const { return sums_of(std::multiplies<>()); }

  /// 2^-9 of the product of the norms, and `least` for each term. It is infinite where floats may
  /// overflow.
  Values promise(double least = 0x1p-149) const {
    const Values of_a = sums_of([](double x, double /*y*/) { return x * x; });
    const Values of_b = sums_of([](double /*x*/, double y) { return y * y; });
    Values bound = sums_of([](double x, double y) { return std::abs(x * y); });
    for (Index at = 0; at < m * n; ++at) {
      bound[at] = bound[at] > 0.99 * FLT_MAX ? infinity
                                             : 0x1p-9 * std::sqrt(of_a[at] * of_b[at]) +
                                                   least * static_cast<double>(k + 8);
    }
    return bound;
  }

  testing::AssertionResult is_within(const Values& found, const Values& expected,
                                     const Values& bound) const {
    Index telling = 0;
    for (Index at = 0; at < m * n; ++at) {
      if (std::isinf(bound[at])) continue;
      telling += std::abs(expected[at]) > 4 * bound[at] ? 1 : 0;
      if (std::abs(found[at] - expected[at]) <= bound[at]) continue;
      return testing::AssertionFailure()
             << "row " << at / n << ", which starts with " << row(at / n)(0) << ", by column "
             << at % n << ", which starts with " << column(at % n)(0) << ", is " << found[at]
             << ", expected " << expected[at] << " within " << bound[at] << ", for k = " << k;
    }
    return testing::AssertionResult(3 * telling >= m * n) << "a zero would pass in most places";
  }

  const Index m, n, k;
  Tensor<float, 2> a, b, c;
};

/// Calls `body(config, form)` for each way into the 16-bit kernels.
void for_each_kernel(const std::function<void(const kd::Config&, Form)>& body) {
  const auto run = [&](kd::Config config, Form form) {
    config.max_threads = 1;
    SCOPED_TRACE(printed(config, " form ", static_cast<int>(form)));
    body(config, form);
  };
  for_each_q16_tile([&] {
    for (const kd::Path path : {kd::Path::Simd, kd::Path::Tiled}) {
      run(under_fast({.path = path}), Form::Codes);
      run(under_fast({.path = path, .reproducible = true}), Form::Raw);
    }
  });
  run(fast_config, Form::FastPacked);
  run(under_fast({.path = kd::Path::Common}), Form::Codes);
  run(under_fast({.path = kd::Path::Common, .reproducible = true}), Form::Raw);
}

TEST(FastMatmul, IsAsAccurateAsTf32OnGaussianData) {
  Random random(1);
  for (const Extents<3>& shape :
       {Extents<3>{1, 300, 1024}, {7, 150, 513}, {97, 131, 512}, {33, 70, 2100}, {50, 70, 9}}) {
    const Operands p(random, shape, random.among({Storage::Dense, Storage::Transposed}));
    const Values exact = p.exact();
    for (const kd::Config& config : under_fast_all(all_configs())) {
      for (const Form form : forms) {
        SCOPED_TRACE(printed(p.m, 'x', p.n, 'x', p.k, " form ", static_cast<int>(form), config));
        const Values found = p.product(config, form);
        ASSERT_LE(relative_error(found, exact), 3e-4);
        ASSERT_LE(relative_error(found, exact, p.n), 4e-4) << "in one row";
        const bool must_round = form >= Form::FastPacked || config.reproducible;
        ASSERT_TRUE(!must_round || relative_error(found, exact) > beyond_floats);
      }
    }
  }
}

/// Row i of A and column i of B lie within 2^exponents[i].
Operands of_sizes(Random& random, const std::vector<int>& exponents, Index k) {
  const Index count = std::ssize(exponents);
  Operands p(random, {count, count, k});
  for (Index i = 0; i < count; ++i) {
    // Mostly of one sign, so that the sums are far above the bound.
    const auto draw = [&](float& x) {
      x = static_cast<float>(std::ldexp(0.25 + 0.74 * random.real(), exponents[i]));
    };
    for_each_element(p.row(i), draw);
    for_each_element(p.column(i), draw);
    if (exponents[i] == 128) p.row(i)(k / 2) = p.column(i)(k / 2) = FLT_MAX;
  }
  return p;
}

std::vector<int> shuffled_exponents(Random& random, int least) {
  std::vector<int> exponents;
  for (int exponent = 128; exponent >= least; exponent -= 5)
    exponents.insert(exponents.begin() + random.between(0, std::ssize(exponents)), exponent);
  return exponents;
}

void expect_the_promise(const Operands& p) {
  const Values exact = p.exact();
  const Values bound = p.promise();
  for_each_kernel([&](const kd::Config& config, Form form) {
    EXPECT_TRUE(p.is_within(p.product(config, form), exact, bound));
  });
}

TEST(FastMatmul, RowsAndColumnsMayHaveAnyMagnitude) {
  Random random(2);
  for (const Index k : {3, 70, 600}) {
    expect_the_promise(of_sizes(random, shuffled_exponents(random, -147), k));
  }
}

TEST(FastMatmul, ADenormalScaleIsNoCoarserThanItMustBe) {
  Random random(13);
  const Operands p(random, {1, 128, 512});
  fill(p.a.view(), 0x1p-149F);
  p.row(0)(0) = 8200 * 0x1p-149F;
  fill(p.b.view(), 1e30F);
  fill(p.b.view().select(0, 0), 0.0F);
  const Values exact = p.exact();
  for_each_kernel([&](const kd::Config& config, Form form) {
    EXPECT_LE(relative_error(p.product(config, form), exact), 0x1p-9);
  });
}

TEST(FastMatmul, FlushedDenormalsCostOnlyTheTiniestBlocks) {
  Random random(3);
  const Operands p = of_sizes(random, shuffled_exponents(random, -107), 70);
  const Values exact = p.exact();
  const Values bound = p.promise(FLT_MIN);
  const auto mode = float_mode();
  for_each_kernel([&](const kd::Config& config, Form form) {
    set_float_mode(mode | flush_denormals);
    const Values found = p.product(config, form);
    set_float_mode(mode);
    EXPECT_TRUE(p.is_within(found, exact, bound));
  });
}

TEST(FastMatmul, TheMagnitudeMayChangeAlongARow) {
  Random random(4);
  const Operands p = of_sizes(random, std::vector(18, 0), 1536);
  for (Index i = 0; i < p.m; ++i) {
    const double size = i % 2 == 0 ? 1e30 : 1e-30;
    scale_by(p.row(i).slice(0, i / 2 % 3 * 512, 512), size);
    scale_by(p.column(i).slice(0, i / 6 * 512, 512), 1 / size);
  }
  expect_the_promise(p);
}

TEST(FastMatmul, RowsAndColumnsOfZerosGiveZerosAndRaiseNoFlag) {
  Random random(5);
  const Operands p(random, {13, 70, 1100});
  fill(p.row(4), 0);
  fill(p.column(65), -0.0F);
  fill(p.row(5).slice(0, 0, 800), 0);
  fill(p.column(2).slice(0, 300, 800), 0);
  fill(p.row(6).slice(0, 0, 1000), 0);
  const Values exact = p.exact();
  for_each_kernel([&](const kd::Config& config, Form form) {
    std::feclearexcept(FE_ALL_EXCEPT);
    const Values found = p.product(config, form);
    EXPECT_EQ(std::fetestexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO), 0);
    EXPECT_LE(relative_error(found, exact, p.n), 4e-4);
    EXPECT_TRUE(all_agree(found, exact, [](double x, double y) { return y != 0 || x == 0; }));
  });
}

TEST(FastMatmul, ANanOrAnInfinityReachesOnlyItsRowOrColumn) {
  Random random(6);
  for (const Index k : {5, 531}) {
    const Operands clean(random, {14, 70, k});
    const Operands p(random, {14, 70, k});
    assign(p.a.view(), clean.a.values());
    assign(p.b.view(), clean.b.values());
    p.row(0)(0) = p.column(17)(k - 1) = NAN;
    p.row(7)(k - 1) = p.column(0)(k / 2) = INFINITY;
    p.row(13)(k / 2) = p.column(69)(0) = -INFINITY;
    const Values exact = p.exact();
    for_each_kernel([&](const kd::Config& config, Form form) {
      Values expected = clean.product(config, form);
      for (Index at = 0; at < p.m * p.n; ++at)
        expected[at] = std::isfinite(exact[at]) ? expected[at] : exact[at];
      EXPECT_TRUE(all_agree(p.product(config, form), expected, [](double x, double y) {
        return x == y || (std::isnan(x) && !std::isfinite(y));
      }));
    });
  }
}

/// Equal elements have the largest norm of codes, and a few peaks the largest codes. Eight peaks
/// have both. Under a directed rounding, each of the tiny elements beside them gets a whole code.
void draw_worst_case(const kd::View<float, 1>& x, Index kind) {
  const Index k = x.size();
  const float sign = kind % 2 == 0 ? 1 : -1;
  const Index peaks = std::array<Index, 8>{k, k, 1, 1, 2, 7, 8, 9}.at(kind / 2);
  fill(x, sign * 1e-9F);
  for (Index i = 0; i < std::min(peaks, k); ++i) x(i) = sign * 3;
  for (Index i = 0; kind / 2 == 1 && i < k; i += 3) x(i) *= 1.0001F;
  if (kind / 2 == 3) std::swap(x(0), x(std::min<Index>(2, k - 1)));
}

TEST(FastMatmul, NoSumOverflowsInAnyRoundingMode) {
  Random random(7);
  for (const Index k : {1, 4, 8, 33, 511, 512, 1024, 1300}) {
    const Operands p(random, {16, 16, k});
    for (Index kind = 0; kind < 16; ++kind) {
      draw_worst_case(p.row(kind), kind);
      draw_worst_case(p.column(kind), kind);
    }
    const Values exact = p.exact();
    const Values bound = p.promise();
    for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
      for_each_kernel([&](const kd::Config& config, Form form) {
        std::fesetround(mode);
        const Values found = p.product(config, form);
        std::fesetround(FE_TONEAREST);
        EXPECT_TRUE(p.is_within(found, exact, bound)) << " in the rounding mode " << mode;
      });
    }
  }
}

TEST(FastMatmul, WithoutTermsOrWithoutAlphaOnlyTheEpilogueIsLeft) {
  Random random(8);
  const Tensor<float, 1> bias(random, {21}, Storage::Dense, Fill::Integers);
  for (const Index k : {0, 40}) {
    const Operands p(random, {7, 21, k});
    fill(p.a.view(), NAN);
    const auto weights = kd::pack_weights(kd::RuntimeDispatcher{fast_config}, p.b.input());
    Values expected;
    for (Index at = 0; at < p.m * p.n; ++at)
      expected.push_back(std::max(0.0F, 1 + bias.view()(at % p.n)));
    for (const kd::Config& config : under_fast_all(path_configs())) {
      fill(p.c.view(), 2);
      kd::matmul(kd::RuntimeDispatcher{config}, p.a.input(), weights, p.c.view(),
                 {.alpha = k == 0 ? 1.0F : 0.0F,
                  .beta = 0.5F,
                  .bias = bias.input(),
                  .activation = kd::Activation::Relu});
      EXPECT_TRUE(holds(p.c, expected)) << k << ' ' << config;
    }
  }
}

TEST(FastMatmul, ReproducibleBitsDependOnNoPackingLayoutTileOrBatch) {
  Random random(9);
  for (const Extents<3>& shape : {Extents<3>{1, 1, 1}, {3, 5, 7}, {45, 83, 1100}, {9, 20, 7000}}) {
    const Operands p(random, shape);
    const Tensor<float, 1> bias(random, {p.n});
    const kd::MatmulOptions<float> options{
        .alpha = 0.3F, .beta = 0.7F, .bias = bias.input(), .activation = kd::Activation::Silu};
    const Values before = Tensor<float, 2>(random, {p.m, p.n}).values();
    assign(p.c.view(), before);
    kd::matmul(kd::RuntimeDispatcher{always_rounding}, p.a.input(), p.b.input(), p.c.view(),
               options);
    const Values expected = p.c.values();
    for_each_q16_tile([&] {
      for (const kd::Config& config : under_fast_all(reproducible_configs())) {
        const kd::RuntimeDispatcher on{config};
        const Tensor<float, 2> a(random, {p.m, p.k}, random.among(output_storages), Fill::Poison);
        const Tensor<float, 2> b(random, {p.k, p.n}, random.among(output_storages), Fill::Poison);
        const Tensor<float, 2> c(random, {p.m, p.n}, random.among(output_storages), Fill::Poison);
        assign(a.view(), p.a.values());
        assign(b.view(), p.b.values());
        const auto in_pieces = [&](const auto& weights) {
          assign(c.view(), before);
          for (Index first = 0, rows = 0; first < p.m; first += rows) {
            rows = std::min(random.among<Index>({1, 2, 7, p.m}), p.m - first);
            kd::matmul(on, a.input().slice(0, first, rows), weights, c.view().slice(0, first, rows),
                       options);
          }
          return same_bits(c.values(), expected) << '\n' << p.m << 'x' << p.n << ' ' << config;
        };
        ASSERT_TRUE(in_pieces(b.input()));
        ASSERT_TRUE(in_pieces(kd::pack_weights(b.input())));
        ASSERT_TRUE(in_pieces(kd::pack_weights(on, b.input())));
      }
    });
  }
}

TEST(FastMatmul, ReproducibleBitsOnCommonDependOnNoPacking) {
  Random random(12);
  const kd::Config config = under_fast({.path = kd::Path::Common, .reproducible = true});
  for (const Storage storage : output_storages) {
    const Operands p(random, {9, 37, 600}, storage);
    const Values expected = p.product(config, Form::Codes);
    for (const Form form : forms) EXPECT_TRUE(same_bits(p.product(config, form), expected));
  }
}

TEST(FastMatmul, EachItemOfABatchHasTheBitsOfItsOwnProduct) {
  Random random(10);
  const auto a = gaussian<3>(random, {3, 11, 600});
  const auto b = gaussian<3>(random, {3, 600, 37});
  const Tensor<float, 3> c(random, {3, 11, 37});
  for (const Index b_batch : {1, 3}) {
    for (Index item = 0; item < 3; ++item) {
      kd::matmul(kd::RuntimeDispatcher{always_rounding}, a.input().select(0, item),
                 b.input().select(0, item % b_batch), c.view().select(0, item));
    }
    const Values expected = c.values();
    for (const kd::Config& config : under_fast_all(reproducible_configs())) {
      fill(c.view(), NAN);
      kd::matmul(kd::RuntimeDispatcher{config}, a.input(), b.input().slice(0, 0, b_batch),
                 c.view());
      EXPECT_TRUE(same_bits(c.values(), expected)) << config;
    }
  }
}

TEST(FastMatmul, ThePlanSaysWhetherTheCallRounds) {
  Random random(11);
  for (const Extents<3>& shape :
       {Extents<3>{4, 4, 40}, {2, 300, 300}, {200, 3, 300}, {130, 200, 260}}) {
    const Operands p(random, shape);
    // Packing has rounded B in any case, so the plan tells only of A.
    const Operands decoded(random, shape);
    assign(decoded.a.view(), p.a.values());
    assign(decoded.b.view(),
           read_back(kd::pack_weights(kd::RuntimeDispatcher{fast_config}, p.b.input())));
    for (const bool packed : {false, true}) {
      const Values exact = (packed ? decoded : p).exact();
      const kd::MatmulProblem problem{
          .m = p.m, .n = p.n, .k = p.k, .b = packed ? kd::Layout::Packed : kd::Layout::RowMajor};
      for (const kd::Config& config : path_configs()) {
        const kd::MatmulPlan plan = kd::RuntimeDispatcher{under_fast(config)}.plan(problem);
        SCOPED_TRACE(printed(problem, '\n', config, '\n', plan));
        const bool rounds = plan.precision == Fast;
        const Values found = p.product(under_fast(config), packed ? Form::FastPacked : Form::Raw);
        EXPECT_EQ(relative_error(found, exact) > beyond_floats, rounds);
        EXPECT_EQ(printed(plan).find("precision=fast") != std::string::npos, rounds);
        EXPECT_TRUE(rounds || packed || same_bits(found, p.product(config)));
      }
    }
  }
}

TEST(FastMatmul, ThePlannerRoundsOnlyWhereThatPays) {
  const auto precision = [](const kd::MatmulProblem& problem,
                            const kd::Config& config = fast_config, kd::Isa isa = kd::Isa::Avx2) {
    return kd::plan(config, problem, {.isa = isa}).precision;
  };
  constexpr kd::MatmulProblem large{512, 512, 512};
  constexpr kd::MatmulProblem one_row_by_codes{
      .m = 1, .n = 4, .k = 4, .type = kd::ElementType::Q16, .b = kd::Layout::Packed};
  EXPECT_EQ(precision(large), Fast);
  EXPECT_EQ(precision(large, fast_config, kd::Isa::Avx512), Fast);
  EXPECT_EQ(precision(large, {}), Full);
  EXPECT_EQ(precision(large, {.reproducible = true}), Full);
  EXPECT_EQ(precision({8, 8, 8}), Full);
  EXPECT_EQ(precision({2, 4096, 4096}), Full);
  EXPECT_EQ(precision({512, 512, 512, 1, kd::ElementType::F64}, always_rounding), Full);
  if (kd::detail::has_blas) {
    EXPECT_EQ(precision(large, under_fast({.path = kd::Path::Blas})), Full);
  }
  for (const kd::Isa isa : {kd::Isa::Scalar, kd::Isa::Sse4, kd::Isa::Neon}) {
    EXPECT_EQ(precision(large, fast_config, isa), Full) << isa;
    EXPECT_EQ(precision({1, 1, 1}, always_rounding, isa), Fast) << isa;
    EXPECT_EQ(precision(one_row_by_codes, fast_config, isa), Fast) << isa;
  }
}

TEST(FastMatmul, ADispatcherThatIsFixedWhenCompilingRoundsToo) {
  Random random(12);
  const Operands p(random, {3, 4, 50});
  const Values expected = p.product(always_rounding);
  EXPECT_GT(relative_error(expected, p.exact()), beyond_floats);
  fill(p.c.view(), NAN);
  kd::matmul(kd::Dispatcher<always_rounding>{}, p.a.input(), p.b.input(), p.c.view());
  EXPECT_TRUE(same_bits(p.c.values(), expected));
}

TEST(FastMatmul, ARepeatedCallAllocatesNothing) {
  Random random(13);
  const Operands p(random, {100, 130, 600}, Storage::Strided);
  const auto weights = kd::pack_weights(kd::RuntimeDispatcher{fast_config}, p.b.input());
  for (kd::Config config : under_fast_all(all_configs())) {
    config.max_threads = 1;
    const kd::RuntimeDispatcher on{config};
    const auto calls = [&] {
      kd::matmul(on, p.a.input(), p.b.input(), p.c.view());
      kd::matmul(on, p.a.input(), weights, p.c.view());
    };
    on_new_thread([&] {
      calls();
      EXPECT_EQ(allocations_of(calls).count, 0U) << config;
    });
  }
}

TEST(FastMatmul, ScratchStaysWithinEightMegabytes) {
  const std::vector<float> ones(Index{3} << 20, 1);
  std::vector<float> c(Index{3} << 20);
  for (const auto& [m, n, k] :
       {Extents<3>{3000, 16, 1000}, {2, 1, Index{3} << 19}, {1, 3000, 1000}}) {
    const auto a = kd::view(ones.data(), {m, k});
    const auto b = kd::view(ones.data(), {k, n});
    const auto out = kd::view(c.data(), {m, n});
    const kd::RuntimeDispatcher on{under_fast({.max_threads = 1, .reproducible = true})};
    EXPECT_LE(first_call_bytes([&] { kd::matmul(on, a, b, out); }), std::size_t{8} << 20) << m;
    EXPECT_TRUE(near(values_of(out), Values(m * n, static_cast<double>(k)), 0x1p-9));
  }
}

TEST(FastMatmul, AShallowAndWideTileConfigKeepsThatScratchToo) {
  const std::vector<float> ones(Index{512} * 8192, 1);
  std::vector<float> c(Index{24} * 8192);
  kd::Config config = under_fast({.path = kd::Path::Tiled, .max_threads = 1, .reproducible = true});
  config.tile = {.grid_x = 1,
                 .grid_y = 1,
                 .per_core_m = 1,
                 .per_core_n = 256,
                 .in0_block_w = 1,
                 .out_subblock_h = 1,
                 .out_subblock_w = 256};
  const auto call = [&] {
    kd::matmul(kd::RuntimeDispatcher{config}, kd::view(ones.data(), {24, 512}),
               kd::view(ones, {512, 8192}), kd::view(c, {24, 8192}));
  };
  EXPECT_LE(first_call_bytes(call), std::size_t{8} << 20);
  EXPECT_NEAR(c.back(), 512, 1);
}

}  // namespace fast_matmul_test
