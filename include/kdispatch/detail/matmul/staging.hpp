// The kernels write contiguous rows. Any other output goes through a block of scratch.
#pragma once

#include <algorithm>

#include "kdispatch/detail/matmul/product.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

template <class T>
bool needs_staging(const Product<T>& product) {
  const Epilogue<T>& epilogue = product.epilogue;
  if (product.c.col != 1 || (epilogue.bias.col != 0 && epilogue.bias.col != 1)) return true;
  // One chain keeps its partial sums in C, which would overwrite a residual that is C.
  return epilogue.beta != 0 && (epilogue.residual.col != 1 ||
                                (product.fixed_order && epilogue.residual.data == product.c.data));
}

template <class T>
class Stage {
 public:
  Stage(Carver& carver, const Product<T>& whole) {
    if (!needs_staging(whole)) return;
    rows_ = std::min<Index>(whole.m, 192);
    cols_ = std::min<Index>(whole.n, rows_ < 32 ? 2048 : 512);  // whole panels on every target
    stride_ = padded_stride<T>(cols_);
    c_ = carver.take<T>(rows_ * stride_);
    residual_ = carver.take<T>(whole.epilogue.beta != 0 ? rows_ * stride_ : 0);
    bias_ = carver.take<T>(cols_);
  }

  /// Calls `multiply` on `product`, or on stand-ins for its blocks that the kernels can take.
  template <class Multiply>
  void run(const MatmulKernels<T>& kernels, const Product<T>& product,
           const Multiply& multiply) const {
    const bool staged = rows_ > 0;
    for_each_range(product.n, staged ? cols_ : product.n, [&](Range cols) {
      for_each_range(product.m, staged ? rows_ : product.m, [&](Range rows) {
        Product<T> part = product.part(rows, cols);
        const Matrix<T> output = part.c;
        if (staged) redirect(kernels, part);
        multiply(part);
        if (staged) kernels.copy(part.c, output, part.m, part.n);
      });
    });
  }

 private:
  void redirect(const MatmulKernels<T>& kernels, Product<T>& part) const {
    Epilogue<T>& epilogue = part.epilogue;
    part.c = {c_, stride_, 1};
    if (epilogue.beta != 0 && epilogue.residual.col != 1) {
      kernels.copy(epilogue.residual, {residual_, stride_, 1}, part.m, part.n);
      epilogue.residual = {residual_, stride_, 1};
    }
    if (epilogue.bias.col != 0) {
      kernels.copy(epilogue.bias, {bias_, 0, 1}, 1, part.n);
      epilogue.bias = {bias_, 0, 1};
    }
  }

  Index rows_ = 0;
  Index cols_ = 0;
  Index stride_ = 0;
  T* c_ = nullptr;
  T* residual_ = nullptr;
  T* bias_ = nullptr;
};

}  // namespace kdispatch::detail
