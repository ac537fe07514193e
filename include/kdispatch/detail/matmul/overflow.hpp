// A few rows of floats meet the codes of quantized weights, and each block's sum is scaled only
// afterwards. A code is far larger than its weight, so from activations of about 4e34 on such a sum
// can overflow where the true one would not. Those sums are found here, and computed again.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "kdispatch/detail/matmul/product.hpp"
#include "kdispatch/detail/weights/columns.hpp"

namespace kdispatch::detail {

/// For staged sums, which fill whole panels. The loop over a panel vectorises.
inline bool are_finite(const float* sums, Index cols) {
  std::array<std::uint32_t, lowp_width> carries{};
  for (Index first = 0; first < cols; first += lowp_width) {
    // Adding one to an exponent of all ones carries into the sign.
    for (Index i = 0; i < lowp_width; ++i)
      carries[i] |= (std::bit_cast<std::uint32_t>(sums[first + i]) & 0x7F800000U) + 0x00800000U;
  }
  std::uint32_t any = 0;
  for (const std::uint32_t carry : carries) any |= carry;
  return any >> 31U == 0;
}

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
