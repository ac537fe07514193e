// Matmul against weights of 16 bits or fewer, in plain C++.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kdispatch/detail/kernels/epilogue.hpp"
#include "kdispatch/detail/matmul/coded_product.hpp"
#include "kdispatch/detail/matmul/product.hpp"
#include "kdispatch/detail/weights/elements.hpp"

namespace kdispatch::detail::common {

template <class A>
using SumOf = std::conditional_t<std::is_integral_v<A>, std::int32_t, float>;

template <class A, class B, class C>
SumOf<A> element_of_b(const CodedProduct<A, B, C>& product, Index depth, Index col) {
  if constexpr (std::is_integral_v<A>) {
    const Matrix<const std::int8_t> zero_points = product.scaling.b_zero_points;
    const CodedMatrix* const packed = product.packed;
    return (packed != nullptr ? code_at(*packed, depth, col) - packed->middle()
                              : product.b(depth, col)) -
           (zero_points.data != nullptr ? zero_points(0, col) : 0);
  } else {
    if constexpr (Half<B>) {
      if (product.packed == nullptr) return float(product.b(depth, col));
    }
    return weight_at(*product.packed, depth, col);
  }
}

/// Rounds a run to the nearest of 255 even steps.
template <class Run>
void round_to_bytes(Run& run) {
  float largest = least_quantized_range;
  for (const float value : run)
    largest = std::isnan(value) ? value : std::max(largest, std::abs(value));
  for (float& value : run) {
    const float steps = value * (127 / largest);
    value = (steps - std::remainder(steps, 1.0F)) * (largest * (1.0F / 127));
  }
}

template <class A, class B, class C>
auto run_of_a(const CodedProduct<A, B, C>& product, Index row, Range ks) {
  std::array<SumOf<A>, longest_run> run{};
  for (Index i = 0; i < ks.size(); ++i) {
    run[i] =
        static_cast<SumOf<A>>(product.a(row, ks.begin + i));  // NOLINT(bugprone-signed-char-misuse)
    if constexpr (std::is_integral_v<A>) run[i] -= product.scaling.a_zero_point;
  }
  if constexpr (std::is_same_v<A, float>) {
    if (product.quantizes_a) round_to_bytes(run);
  }
  return run;
}

template <class A, class B, class C>
C finished(const CodedProduct<A, B, C>& product, SumOf<A> sum, Index row, Index col) {
  if constexpr (std::is_integral_v<C>) {
    return sum;
  } else {
    const Epilogue<float>& epilogue = product.epilogue;
    auto value = static_cast<float>(sum);
    if (product.scaling.scales.data != nullptr) value *= product.scaling.scales(0, col);
    value *= epilogue.alpha;
    if (epilogue.beta != 0) value += epilogue.beta * product.c(row, col);
    if (epilogue.bias.data != nullptr) value += epilogue.bias(0, col);
    return activated(value, epilogue.activation);
  }
}

/// In squares of C, so that each element that is decoded serves several sums.
template <class A, class B, class C>
void matmul(const CodedProduct<A, B, C>& product) {
  constexpr Index side = 32;
  using Square = std::array<std::array<SumOf<A>, side>, side>;
  const Index run = product.quantizes_a ? product.packed->run() : longest_run;
  for_each_range(product.m, side, [&](Range rows) {
    for_each_range(product.n, side, [&](Range cols) {
      Square sums{};
      Square b{};
      for_each_range(product.k, run, [&](Range ks) {
        for (Index k = 0; k < ks.size(); ++k) {
          for (Index j = 0; j < cols.size(); ++j)
            b[k][j] = element_of_b(product, ks.begin + k, cols.begin + j);
        }
        for (Index i = 0; i < rows.size(); ++i) {
          const auto a = run_of_a(product, rows.begin + i, ks);
          for (Index k = 0; k < ks.size(); ++k) {
            for (Index j = 0; j < cols.size(); ++j) sums[i][j] += a[k] * b[k][j];
          }
        }
      });
      for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = cols.begin; j < cols.end; ++j)
          product.c(i, j) = finished(product, sums[i - rows.begin][j - cols.begin], i, j);
      }
    });
  });
}

}  // namespace kdispatch::detail::common
