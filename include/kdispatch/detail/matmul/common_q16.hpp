// `Path::Common` for matmul under `Precision::Fast`: the rounding and the integer sums of
// kernels/q16.hpp, in plain C++. Only a raw B takes a kernel, the one that packing uses, so that
// the result does not depend on packing.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>

#include "kdispatch/detail/kernels/q16.hpp"
#include "kdispatch/detail/matmul/product.hpp"
#include "kdispatch/detail/weights/columns.hpp"

namespace kdispatch::detail::common {

/// One block of a row of A or of a column of B.
struct RoundedBlock {
  double scale = 0;
  std::array<std::int16_t, q16_most_block> codes{};

  /// Rounds the first `depth` elements of the row `x`.
  void round(Matrix<const float> x, Index depth) {
    double largest = 0;
    double squares = 0;
    for (Index i = 0; i < depth; ++i) {
      largest = std::max<double>(largest, std::abs(x(0, i)));
      squares += double{x(0, i)} * x(0, i);
    }
    codes.fill(0);
    scale = std::isfinite(squares)
                ? std::max(std::sqrt(squares) / q16_norm_limit, largest / q16_code_limit)
                : std::numeric_limits<double>::quiet_NaN();
    for (Index i = 0; i < depth && std::isgreater(scale, 0); ++i)
      codes[i] = static_cast<std::int16_t>(std::lround(x(0, i) / scale));
  }

  /// Takes rows `ks` of a column of B, which are rounded here unless they were packed as codes.
  void take_column(const Product<float>& product, const Q16Rounders& kernels, Range ks, Index col) {
    if (product.type == ElementType::Q16) {
      return read(
          product.b.data + word_offset(col, product.b_panel) + product.weights->header_at(ks.begin),
          ks.size());
    }
    const Index first = product.b_panel != 0 ? round_down(col, product.b.row) : col;
    const Matrix<const float> column =
        product.b_from(ks.begin, first).as<float>().from(0, col - first);
    alignas(cache_line) std::array<std::byte, q16_block_bytes(q16_most_block)> panel;
    kernels.round_columns({column.data, column.row, 0}, nullptr, ks.size(), 1, panel.data(), 0);
    read(panel.data(), ks.size());
  }

  void read(const std::byte* header, Index depth) {
    scale = read_unaligned<float>(header);
    for (Index i = 0; i < depth; ++i) codes[i] = q16_code_at(header, i);
  }
};

/// In squares of C, so that each block that is rounded serves several sums.
template <class T>
void matmul_q16(const Product<T>& product, const Q16Rounders& kernels) {
  constexpr Index side = 8;
  const Matrix<const T> a = product.a.template as<T>();
  for_each_range(product.m, side, [&](Range rows) {
    for_each_range(product.n, side, [&](Range cols) {
      std::array<std::array<double, side>, side> sums{};
      std::array<RoundedBlock, side> of_b;
      RoundedBlock of_a;
      for_each_range(product.k, q16_block(product.k), [&](Range ks) {
        if (ks.empty()) return;
        for (Index j = 0; j < cols.size(); ++j)
          of_b[j].take_column(product, kernels, ks, cols.begin + j);
        for (Index i = 0; i < rows.size(); ++i) {
          of_a.round(a.from(rows.begin + i, ks.begin), ks.size());
          for (Index j = 0; j < cols.size(); ++j) {
            const std::int64_t sum =
                std::inner_product(of_a.codes.begin(), of_a.codes.begin() + ks.size(),
                                   of_b[j].codes.begin(), std::int64_t{0});
            sums[i][j] += static_cast<double>(sum) * of_a.scale * of_b[j].scale;
          }
        }
      });
      for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = cols.begin; j < cols.end; ++j)
          product.c(i, j) =
              product.epilogue(static_cast<T>(sums[i - rows.begin][j - cols.begin]), i, j);
      }
    });
  });
}

}  // namespace kdispatch::detail::common
