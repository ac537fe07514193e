// `Path::Blas` for matmul. A BLAS needs one stride of 1 in each operand, and has no bias or
// activation. So other layouts go through blocks of scratch, and our own kernel applies the
// epilogue afterwards.
#pragma once

#include <algorithm>
#include <cassert>
#include <utility>

#include "kdispatch/detail/matmul/staging.hpp"
#include "kdispatch/detail/runtime/blas.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// Copies a block of B to a dense matrix. `b_from(col)` is its part from that column on, which
/// holds `width` of them.
template <class T, class From>
Matrix<const T> unpacked(const SumKernels<T>& kernels, const From& b_from, Index width, Index depth,
                         Range cols, T* to) {
  for_each_range(cols, width, [&](Range part) {
    kernels.copy(b_from(part.begin), {to + (part.begin - cols.begin), cols.size(), 1}, depth,
                 part.size());
  });
  return {to, cols.size(), 1};
}

template <class T>
class BlasRunner {
 public:
  BlasRunner(Carver& carver, const Product<T>& whole, const MatmulKernels<T>& kernels, Gemm<T> gemm)
      : kernels_(kernels),
        gemm_(gemm),
        copies_a_(!blas_reads(whole.a.template as<T>(), whole.m, whole.k)),
        copies_b_(whole.b_panel != 0 || !blas_reads(whole.b.template as<T>(), whole.k, whole.n)),
        staged_(whole.k == 0 || !whole.facts(false).direct ||
                leading_dimension(whole.c, whole.m, whole.n) == 0),
        m_step_(step(whole.m, copies_a_ || staged_)),
        n_step_(step(whole.n, copies_b_ || staged_)),
        k_step_(step(whole.k, copies_a_ || copies_b_)),
        a_(carver.take<T>(copies_a_ ? m_step_ * k_step_ : 0)),
        b_(carver.take<T>(copies_b_ ? k_step_ * n_step_ : 0)),
        stage_(carver, whole, staged_ ? m_step_ : 0, n_step_) {}

  void run(const Product<T>& product) const {
    for_each_range(product.n, n_step_, [&](Range cols) {
      for_each_range(product.m, m_step_, [&](Range rows) { run_block(product, rows, cols); });
    });
  }

 private:
  static Index step(Index extent, bool copied) {
    return std::clamp<Index>(extent, 1, copied ? 512 : blas_size_limit);
  }

  void run_block(const Product<T>& product, Range rows, Range cols) const {
    const Epilogue<T> epilogue =
        staged_ ? Epilogue<T>{} : product.epilogue.from(rows.begin, cols.begin);
    const Matrix<T> c = staged_ ? stage_.sums() : product.c.from(rows.begin, cols.begin);
    assert(epilogue.beta == 0 || epilogue.residual.data == c.data);  // a BLAS adds only to C
    if (product.k == 0) std::fill_n(c.data, rows.size() * c.row, T{0});
    for (Index k = 0; k < product.k; k += k_step_) {
      const Index depth = std::min(k_step_, product.k - k);
      const auto b_from = [&](Index col) { return product.b_from(k, col).template as<T>(); };
      Matrix<const T> a = product.a.template as<T>().from(rows.begin, k);
      if (copies_a_)
        kernels_.copy(std::exchange(a, {a_, depth, 1}), {a_, depth, 1}, rows.size(), depth);
      const Index width = product.b_panel != 0 ? product.b.row : cols.size();
      gemm_(rows.size(), cols.size(), depth, epilogue.alpha, a,
            copies_b_ ? unpacked(kernels_, b_from, width, depth, cols, b_) : b_from(cols.begin),
            k == 0 ? epilogue.beta : 1, c);
    }
    if (staged_) return stage_.finish(kernels_, c, product, rows, cols);
    if (epilogue.bias.data != nullptr || epilogue.activation.kind != Activation::None)
      kernels_.finish(c, {.bias = epilogue.bias, .activation = epilogue.activation}, c, rows.size(),
                      cols.size());
  }

  const MatmulKernels<T>& kernels_;
  Gemm<T> gemm_;
  bool copies_a_;
  bool copies_b_;
  bool staged_;
  Index m_step_;
  Index n_step_;
  Index k_step_;
  T* a_;
  T* b_;
  Stage<T> stage_;
};

/// Runs on the caller's thread, outside our own tasks: the BLAS has a pool of its own.
template <class T>
[[gnu::noinline]] void matmul_blas(const Product<T>& product, const MatmulKernels<T>& kernels,
                                   const Blas& blas, Workers caller) {
  const Scratch scratch(
      1, [&](Carver& carver) { return BlasRunner<T>(carver, product, kernels, blas.gemm<T>()); });
  const BlasRunner<T> runner = scratch[0];
  caller.for_each(product.count,
                  [&](Index item, int /*worker*/) { runner.run(product.item(item)); });
}

}  // namespace kdispatch::detail
