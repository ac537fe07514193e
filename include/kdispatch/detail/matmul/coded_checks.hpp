// From the views of a low-precision matmul to a checked CodedProduct.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kdispatch/detail/matmul/checks.hpp"
#include "kdispatch/detail/matmul/coded_product.hpp"
#include "kdispatch/matmul_options.hpp"

namespace kdispatch::detail {

template <class T, class Output>
Matrix<const T> checked_columns(const char* name, const std::optional<View<const T, 1>>& values,
                                const Output& c) {
  if (!values) return {};
  check_extents("matmul", name, *values, {c.extents().back()});
  check_apart("matmul", "c", c, name, *values);
  return {values->data(), 0, values->size() > 1 ? values->strides()[0] : 1};
}

/// Judged by the types' ranges and the zero points, not by the elements.
template <class A>
void check_sums_fit(const IntegerScaling& scaling, Index k, Index n) {
  constexpr int least = std::is_signed_v<A> ? -128 : 0;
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

/// `b` is a view or a `CodedMatrix`.
template <class B, class A, std::size_t RankA, class Rhs, class C, std::size_t RankC, class Options>
auto checked_coded_product(const View<A, RankA>& a, const Rhs& b, const View<C, RankC>& c,
                           const Options& options) {
  CodedProduct<std::remove_const_t<A>, B, C> product{.m = c.extents()[RankC - 2],
                                                     .n = c.extents()[RankC - 1],
                                                     .k = a.extents()[RankA - 1],
                                                     .count = batch_extent(c.extents()),
                                                     .a = matrix_of(a),
                                                     .c = matrix_of(c),
                                                     .a_step = batch_step(a),
                                                     .c_step = batch_step(c)};
  if constexpr (std::is_same_v<Rhs, CodedMatrix>) {
    check_matmul_extents(a.extents(), Indices<2>{b.k, b.n}, c.extents());
    product.packed = &b;
  } else {
    check_matmul_extents(a.extents(), b.extents(), c.extents());
    check_apart("matmul", "c", c, "b", b);
    product.b = matrix_of(b);
    product.b_step = batch_step(b);
  }
  check_writable("matmul", "c", c);
  check_apart("matmul", "c", c, "a", a);
  if constexpr (std::is_same_v<C, float>) {
    check_activation("matmul", options.activation);
    product.epilogue = {options.alpha,
                        options.beta,
                        {},
                        checked_columns("bias", options.bias, c),
                        options.activation};
  }
  if constexpr (std::is_integral_v<A>) {
    product.scaling = {options.a_zero_point,
                       checked_columns("b_zero_points", options.b_zero_points, c)};
    check_sums_fit<std::remove_const_t<A>>(product.scaling, product.k, product.n);
  }
  if constexpr (std::is_same_v<Options, IntegerMatmulOptions>)
    product.scaling.scales = checked_columns("scales", options.scales, c);
  if constexpr (std::is_same_v<Options, QuantizedMatmulOptions>)
    product.quantizes_a = options.quantize_activations;
  return product;
}

}  // namespace kdispatch::detail
