// Matmul in plain C++.
#pragma once

#include <algorithm>
#include <array>

#include "kdispatch/detail/kernels/epilogue.hpp"
#include "kdispatch/detail/matmul/product.hpp"

namespace kdispatch::detail::common {

template <class T>
void matmul(const Product<T>& product) {
  constexpr Index most_columns = 64;  // no packed panel is wider
  const Index step = product.packed() ? product.b.row : most_columns;
  for (Index first = 0; first < product.n; first += step) {
    const Product<T> part =
        product.part({0, product.m}, {first, std::min(first + step, product.n)});
    const Epilogue<T>& epilogue = part.epilogue;
    for (Index i = 0; i < part.m; ++i) {
      std::array<T, most_columns> sums{};
      for (Index k = 0; k < part.k; ++k) {
        for (Index j = 0; j < part.n; ++j) sums[j] += part.a(i, k) * part.b(k, j);
      }
      for (Index j = 0; j < part.n; ++j) {
        T value = epilogue.alpha * sums[j];
        if (epilogue.beta != 0) value += epilogue.beta * epilogue.residual(i, j);
        if (epilogue.bias.data != nullptr) value += epilogue.bias(i, j);
        part.c(i, j) = activated(value, epilogue.activation);
      }
    }
  }
}

}  // namespace kdispatch::detail::common
