// Staging: sums gather in scratch, and the epilogue then writes them to C. That lets a kernel
// without an epilogue, or one that needs contiguous rows, serve a C of any strides.
#pragma once

#include <cassert>
#include <cstring>

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/matmul/product.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

template <class T>
class Stage {
 public:
  /// With no rows it takes no scratch. The sums have one extra row, in which the integer tile may
  /// sum B's columns (`PreparedRows::appends_ones`), and `spare_columns` that a tile may overwrite.
  Stage(Carver& carver, const Product<T>& whole, Index rows, Index cols) {
    if (rows == 0) return;
    const Index stride = padded_stride<T>(cols + spare_columns);
    sums_ = {carver.take<T>((rows + 1) * stride), stride, 1};
    dense_c_ = carver.take<T>(whole.c.col != 1 ? rows * stride : 0);
    bias_ = carver.take<T>(cols);
  }

  Matrix<T> sums() const { return sums_; }

  /// Writes those rows and columns of C from `sums`, which start at the first of each.
  void finish(const SumKernels<T>& kernels, Matrix<const T> sums, const Product<T>& product,
              Range rows, Range cols) const {
    const Matrix<T> c = product.c.from(rows.begin, cols.begin);
    if (product.scaling.integer_c) return copy_bits(sums, c, rows.size(), cols.size());
    const Gate<T>* const gate = product.gate;
    assert(gate == nullptr || c.col == 1);
    const Matrix<T> target = gate != nullptr ? sums_
                             : c.col == 1    ? c
                                             : Matrix<T>{dense_c_, sums_.row, 1};
    Epilogue<T> epilogue = product.epilogue.from(rows.begin, cols.begin);
    if (epilogue.beta != 0 && !epilogue.residual.has_strides_of(target)) {
      kernels.copy(epilogue.residual, target, rows.size(), cols.size());
      epilogue.residual = target;
    }
    if (epilogue.bias.col != 0 && epilogue.bias.col != 1) {
      kernels.copy(epilogue.bias, {bias_, 0, 1}, 1, cols.size());
      epilogue.bias = {bias_, 0, 1};
    }
    if (gate == nullptr || epilogue.bias.data != nullptr)
      kernels.finish(sums, epilogue, target, rows.size(), cols.size());
    for (Index row = 0; gate != nullptr && row < rows.size(); ++row)
      gate->kernel(&c(row, 0), &target(row, 0), cols.size(), *gate->options);
    if (c.col != 1) kernels.copy(target, c, rows.size(), cols.size());
  }

 private:
  static void copy_bits(Matrix<const T> from, Matrix<T> to, Index rows, Index cols) {
    const Index run = to.col == 1 ? cols : 1;
    for (Index row = 0; row < rows; ++row) {
      for (Index col = 0; col < cols; col += run)
        std::memcpy(&to(row, col), &from(row, col), run * sizeof(T));
    }
  }

  Matrix<T> sums_{};
  T* dense_c_ = nullptr;
  T* bias_ = nullptr;
};

}  // namespace kdispatch::detail
