// Path::Blas for matmul. What a BLAS cannot read or write goes through blocks of scratch.
#pragma once

#include <algorithm>

#include "kdispatch/detail/matmul/product.hpp"
#include "kdispatch/detail/runtime/blas.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// Copies a block of B, packed or not, to a dense matrix.
template <class T>
Matrix<const T> unpacked(const MatmulKernels<T>& kernels, const Product<T>& product, Range ks,
                         Range cols, T* to) {
  for_each_range(cols.size(), product.packed() ? kernels.panel_width : cols.size(),
                 [&](Range part) {
                   kernels.copy(product.b_from(ks.begin, cols.begin + part.begin),
                                {to + part.begin, cols.size(), 1}, ks.size(), part.size());
                 });
  return {to, cols.size(), 1};
}

template <class T>
class BlasRunner {
 public:
  BlasRunner(Carver& carver, const Product<T>& whole, Isa isa) : kernels_(matmul_kernels<T>(isa)) {
    const bool copies_a = whole.k > 0 && !blas_reads(whole.a, whole.m, whole.k);
    const bool copies_b = whole.k > 0 && (whole.packed() || !blas_reads(whole.b, whole.k, whole.n));
    const bool copies_c = leading_dimension(whole.c, whole.m, whole.n) == 0;
    const bool copies_bias = whole.epilogue.bias.col != 0 && whole.epilogue.bias.col != 1;
    const auto step = [](Index extent, bool copied) {
      return std::clamp<Index>(extent, 1, copied ? copy_side : blas_size_limit);
    };
    m_step_ = step(whole.m, copies_a || copies_c);
    n_step_ = step(whole.n, copies_b || copies_c || copies_bias);
    k_step_ = step(whole.k, copies_a || copies_b);
    if (copies_a) a_ = carver.take<T>(m_step_ * k_step_);
    if (copies_b) b_ = carver.take<T>(k_step_ * n_step_);
    if (copies_c) c_ = carver.take<T>(m_step_ * n_step_);
    if (copies_bias) bias_ = carver.take<T>(n_step_);
  }

  void run(const Product<T>& product) const {
    for_each_range(product.n, n_step_, [&](Range cols) {
      for_each_range(product.m, m_step_, [&](Range rows) { run_block(product.part(rows, cols)); });
    });
  }

 private:
  static constexpr Index copy_side = 512;

  void run_block(const Product<T>& part) const {
    const Epilogue<T>& epilogue = part.epilogue;
    const Matrix<T> c = c_ != nullptr ? Matrix<T>{c_, part.n, 1} : part.c;
    if (epilogue.beta != 0 && epilogue.residual.data != c.data) {
      kernels_.copy(epilogue.residual, c, part.m, part.n);
    }
    for (Index k = 0; k < part.k; k += k_step_) {
      const Index depth = std::min(k_step_, part.k - k);
      blas_gemm<T>(part.m, part.n, depth, epilogue.alpha, lhs(part, k, depth), rhs(part, k, depth),
                   k == 0 ? epilogue.beta : 1, c);
    }
    finish(part, c);
    if (c_ != nullptr) kernels_.copy(c, part.c, part.m, part.n);
  }

  /// The part of the epilogue that the BLAS has not done, as a block of no depth.
  void finish(const Product<T>& part, Matrix<T> c) const {
    Epilogue<T> rest{.bias = part.epilogue.bias, .activation = part.epilogue.activation};
    if (part.k > 0 && rest.bias.data == nullptr && rest.activation == Activation::None) return;
    rest.beta = part.k > 0 ? 1 : part.epilogue.beta;
    rest.residual = c;
    if (bias_ != nullptr) {
      kernels_.copy(rest.bias, {bias_, 0, 1}, 1, part.n);
      rest.bias = {bias_, 0, 1};
    }
    kernels_.multiply({.rows = part.m, .cols = part.n, .c = c, .epilogue = rest});
  }

  Matrix<const T> lhs(const Product<T>& part, Index k, Index depth) const {
    if (a_ == nullptr) return part.a.from(0, k);
    kernels_.copy(part.a.from(0, k), {a_, depth, 1}, part.m, depth);
    return {a_, depth, 1};
  }

  Matrix<const T> rhs(const Product<T>& part, Index k, Index depth) const {
    if (b_ == nullptr) return part.b.from(k, 0);
    return unpacked(kernels_, part, {k, k + depth}, {0, part.n}, b_);
  }

  const MatmulKernels<T>& kernels_;
  Index m_step_;
  Index n_step_;
  Index k_step_;
  T* a_ = nullptr;
  T* b_ = nullptr;
  T* c_ = nullptr;
  T* bias_ = nullptr;
};

/// Runs on the caller's thread, outside our own tasks: the BLAS has a pool of its own.
template <class T>
[[gnu::noinline]] void matmul_blas(const Batch<T>& batch, Isa isa) {
  const Scratch scratch(1, [&](Carver& carver) { return BlasRunner<T>(carver, batch.first, isa); });
  const BlasRunner<T> runner = scratch[0];
  for (Index item = 0; item < batch.count; ++item) runner.run(batch[item]);
}

}  // namespace kdispatch::detail
