// `Path::Common` for matmul: plain C++ for every weight format, on one thread. It uses no vector
// kernel, so it runs anywhere, and shows what the kernels must compute.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <type_traits>

#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/matmul/product.hpp"
#include "kdispatch/detail/weights/columns.hpp"

namespace kdispatch::detail::common {

template <class A, class Sum, class T>
auto run_of_a(const Product<T>& product, Index row, Range ks) {
  std::array<Sum, longest_run> run{};
  for (Index i = 0; i < ks.size(); ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse)
    run[i] = static_cast<Sum>(product.a.template as<A>()(row, ks.begin + i));
    if constexpr (std::is_integral_v<A>) run[i] -= product.scaling.a_zero_point;
  }
  if constexpr (std::same_as<A, float>) {
    if (product.narrows_a()) {
      for (float& value : run) value = static_cast<float>(bfloat16(value));
    } else if (product.quantizes_a) {
      const Index depth = product.layout().run();
      const Range block = Range{0, product.k}.from(round_down(ks.begin, depth), depth);
      const ByteSteps steps(product.a.template as<A>().from(row, block.begin), block.size());
      for (float& value : run) value = steps.nearest(value);
    }
  }
  return run;
}

/// Writes them `step` apart.
template <class B, class Sum, class T>
void run_of_b(const Product<T>& product, Range ks, Index col, Sum* to, Index step) {
  if (product.weights != nullptr) {
    read_column<B>(*product.weights, ks, col, to, step);
  } else if constexpr (!Coded<B>) {
    for (Index i = 0; i < ks.size(); ++i)  // NOLINTNEXTLINE(bugprone-signed-char-misuse)
      to[i * step] = static_cast<Sum>(product.b.template as<B>()(ks.begin + i, col));
  }
  const Matrix<const std::int8_t> zero_points = product.scaling.b_zero_points;
  for (Index i = 0; i < ks.size() && zero_points.data != nullptr; ++i)
    to[i * step] -= zero_points(0, col);
}

/// In squares of C, so that each element that is decoded serves several sums.
template <class A, class B, class T>
void matmul(const Product<T>& product) {
  using Sum = std::conditional_t<std::is_integral_v<A>, std::int32_t, T>;
  constexpr Index side = longest_run;
  const Index run = is_quantized(product.type) && product.quantizes_a
                        ? std::gcd(product.layout().run(), side)
                        : side;
  for_each_range(product.m, side, [&](Range rows) {
    for_each_range(product.n, side, [&](Range cols) {
      std::array<Sum, side * side> sums{};
      std::array<Sum, side * side> b{};
      for_each_range(product.k, run, [&](Range ks) {
        for (Index j = 0; j < cols.size(); ++j)
          run_of_b<B>(product, ks, cols.begin + j, &b[j], side);
        for (Index i = 0; i < rows.size(); ++i) {
          const auto a = run_of_a<A, Sum>(product, rows.begin + i, ks);
          for (Index k = 0; k < ks.size(); ++k) {
            for (Index j = 0; j < cols.size(); ++j) sums[i * side + j] += a[k] * b[k * side + j];
          }
        }
      });
      const Matrix<const float> scales = product.scaling.scales;
      for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = cols.begin; j < cols.end; ++j) {
          const Sum sum = sums[(i - rows.begin) * side + j - cols.begin];
          if (product.scaling.integer_c) {
            *reinterpret_cast<Sum*>(&product.c(i, j)) = sum;
          } else {
            const T scale = scales.data != nullptr ? scales(0, j) : 1;
            product.c(i, j) = product.epilogue(static_cast<T>(sum) * scale, i, j);
          }
        }
      }
    });
  });
}

}  // namespace kdispatch::detail::common
