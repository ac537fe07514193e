// From matmul's views to a checked Product.
#pragma once

#include <algorithm>
#include <limits>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/matmul/product.hpp"
#include "kdispatch/detail/weights/usable.hpp"
#include "kdispatch/types/activation.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

template <class T, std::size_t Rank>
Index batch_step(const View<T, Rank>& view) {
  return Rank == 3 && view.extents()[0] > 1 ? view.strides()[0] : 0;
}

template <std::size_t... Ranks>
inline constexpr bool is_matmul_rank = ((Ranks == 2 || Ranks == 3) && ...);

template <std::size_t Rank>
constexpr Index batch_extent(const Indices<Rank>& extents) {
  return Rank == 3 ? extents[0] : 1;
}

template <std::size_t RankA, std::size_t RankB>
void check_depths(const Indices<RankA>& a, const Indices<RankB>& b) {
  if (a[RankA - 1] != b[RankB - 2]) {
    fail("matmul: a has extents ", listed(a), " and b ", listed(b), ": b has ", b[RankB - 2],
         " rows, expected ", a[RankA - 1]);
  }
}

template <std::size_t RankA, std::size_t RankB, std::size_t RankC>
void check_matmul_extents(const Indices<RankA>& a, const Indices<RankB>& b,
                          const Indices<RankC>& c) {
  static_assert(
      is_matmul_rank<RankA, RankB, RankC>,
      "kdispatch: matmul takes matrices, or batches of them of rank 3; rank 4 needs a C of rank 4");
  check_depths(a, b);
  const Index a_batch = batch_extent(a);
  const Index b_batch = batch_extent(b);
  if (a_batch != b_batch && a_batch != 1 && b_batch != 1) {
    fail("matmul: b has a batch of ", b_batch, ", expected a's ", a_batch, " or 1");
  }
  const Index batch = a_batch == 1 ? b_batch : a_batch;
  const Index c_batch = batch_extent(c);
  const Indices<2> expected{a[RankA - 2], b[RankB - 1]};
  if (c[RankC - 2] != expected[0] || c[RankC - 1] != expected[1] ||
      (batch != 1 && c_batch != batch)) {
    if (RankC == 2 && batch == 1) {
      fail("matmul: c has extents ", listed(c), ", expected ", listed(expected));
    }
    fail("matmul: c has extents ", listed(c), ", expected ",
         listed<3>({batch, expected[0], expected[1]}));
  }
}

/// Judged by the types' ranges and the zero points, not by the elements.
inline void check_sums_fit(const IntegerScaling& scaling, Index k, Index n) {
  const int least = scaling.signed_a ? -128 : 0;
  const int zero_point = scaling.a_zero_point;
  if (zero_point < least || zero_point > least + 255)
    fail("matmul: a_zero_point is ", zero_point, ", expected ", least, " to ", least + 255);
  const int a_size = std::max(zero_point - least, least + 255 - zero_point);
  int b_size = 128;
  for (Index j = 0; j < n && scaling.b_zero_points.data != nullptr; ++j)
    b_size =
        std::max({b_size, scaling.b_zero_points(0, j) + 128, 127 - scaling.b_zero_points(0, j)});
  const Index deepest = std::numeric_limits<std::int32_t>::max() / (a_size * b_size);
  if (k > deepest)
    fail("matmul: k is ", k, ", at which an int32 sum could overflow; expected at most ", deepest);
}

/// `b` is a view or a `PackedMatrix`, and `B` its element: `std::byte` for quantized weights. Or it
/// is `JoinedWeights`, whose parts are left to the caller.
template <class B, class A, std::size_t RankA, class Rhs, class C, std::size_t RankC, class Options>
auto checked_product(const Config& config, const View<A, RankA>& a, const Rhs& b,
                     const View<C, RankC>& c, const Options& options) {
  using T = std::conditional_t<Real<C>, C, float>;
  check_matmul_extents(a.extents(), b.extents(), c.extents());
  check_writable("matmul", "c", c);
  check_apart("matmul", "c", c, "a", a);
  const Index n = c.extents()[RankC - 1];
  const Matrix<C> output = matrix_of(c);
  Product<T> product{.m = c.extents()[RankC - 2],
                     .n = n,
                     .k = a.extents()[RankA - 1],
                     .a = matrix_of(a),
                     .c = {reinterpret_cast<T*>(output.data), output.row, output.col},
                     .count = batch_extent(c.extents()),
                     .a_step = batch_step(a),
                     .c_step = batch_step(c),
                     .residual_step = batch_step(c),
                     .type = element_type_of<B>};
  product.epilogue.residual = product.c;
  if constexpr (!AnyView<Rhs>) check_usable("matmul", config, b);
  if constexpr (std::same_as<Rhs, PackedMatrix>) {
    if constexpr (std::same_as<B, std::byte> || std::same_as<B, float>) {
      if (b.data != nullptr || Coded<B>) product.type = b.type;
    }
    product.take_weights(b);
  } else if constexpr (AnyView<Rhs>) {
    check_apart("matmul", "c", c, "b", b);
    product.b = matrix_of(b);
    product.b_step = batch_step(b);
  }

  const auto columns = [&](const char* name, const auto& values) {
    return checked_columns("matmul", name, values, "c", c, n);
  };
  if constexpr (Real<C>) {
    product.epilogue = {options.alpha, options.beta, product.c, columns("bias", options.bias),
                        checked_activator("matmul", activator_of<T>(options))};
  }
  if constexpr (std::is_integral_v<A>) {
    product.scaling = {std::is_signed_v<A>,
                       options.a_zero_point,
                       columns("b_zero_points", options.b_zero_points),
                       {},
                       !Real<C>};
    check_sums_fit(product.scaling, product.k, n);
    if constexpr (Real<C>) product.scaling.scales = columns("scales", options.scales);
  }
  if constexpr (InputOf<A, float> && (std::same_as<B, std::byte> || std::same_as<B, bfloat16>))
    product.quantizes_a = options.quantize_activations;
  return product;
}

}  // namespace kdispatch::detail
