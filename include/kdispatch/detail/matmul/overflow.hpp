// A few rows of floats meet the codes of quantized weights, and each block's sum is scaled only
// afterwards. A code is far larger than its weight, so from activations of about 4e34 on such a sum
// can overflow where the true one would not. Those sums are computed again here.
#pragma once

#include <array>
#include <cmath>

#include "kdispatch/detail/matmul/product.hpp"
#include "kdispatch/detail/weights/columns.hpp"

namespace kdispatch::detail {

/// For those columns of one row of C. A row of A that is not finite keeps its sums.
template <class T>
[[gnu::cold, gnu::noinline]] void redo_overflowed_sums(const Product<T>& product, Index row,
                                                       Range cols, T* sums) {
  const Matrix<const T> a = product.a.template as<T>().from(product.row_of_a(row), 0);
  for (Index k = 0; k < product.k; ++k) {
    if (!std::isfinite(a(0, k))) return;
  }
  for (Index col = cols.begin; col < cols.end; ++col, ++sums) {
    if (std::isfinite(*sums)) continue;
    double sum = 0;
    for_each_range(product.k, longest_run, [&](Range ks) {
      std::array<T, longest_run> weights{};
      read_column<std::byte>(*product.weights, ks, col, weights.data(), 1);
      for (Index i = 0; i < ks.size(); ++i) sum += double{a(0, ks.begin + i)} * weights[i];
    });
    *sums = static_cast<T>(sum);
  }
}

}  // namespace kdispatch::detail
