// The only file that touches OpenBLAS, or another CBLAS.
#pragma once

#include <concepts>
#include <limits>

#include "kdispatch/config/path.hpp"
#include "kdispatch/detail/base/matrix.hpp"

#if KDISPATCH_WITH_BLAS
#include <cblas.h>
#endif

namespace kdispatch::detail {

/// Sizes may be 32-bit.
inline constexpr Index blas_size_limit = std::numeric_limits<int>::max();

/// The leading dimension of a row-major [rows, cols] matrix, or 0 if a BLAS cannot take it as one.
template <class T>
Index leading_dimension(Matrix<T> matrix, Index rows, Index cols) {
  const Index step = rows > 1 ? matrix.row : cols;
  return (cols == 1 || matrix.col == 1) && step >= cols && step <= blas_size_limit ? step : 0;
}

template <class T>
bool blas_reads(Matrix<T> matrix, Index rows, Index cols) {
  return leading_dimension(matrix, rows, cols) > 0 ||
         leading_dimension(matrix.transposed(), cols, rows) > 0;
}

/// C = alpha * A * B + beta * C, for positive sizes, operands that `blas_reads`, and row-major C.
template <class T>
void blas_gemm(Index m, Index n, Index k, T alpha, Matrix<const T> a, Matrix<const T> b, T beta,
               Matrix<T> c);

#if KDISPATCH_WITH_BLAS
template <class T>
void blas_gemm(Index m, Index n, Index k, T alpha, Matrix<const T> a, Matrix<const T> b, T beta,
               Matrix<T> c) {
  const Index lda = leading_dimension(a, m, k);
  const Index ldb = leading_dimension(b, k, n);
  const auto call = [&](auto gemm) {
    gemm(CblasRowMajor, lda > 0 ? CblasNoTrans : CblasTrans, ldb > 0 ? CblasNoTrans : CblasTrans,
         static_cast<int>(m), static_cast<int>(n), static_cast<int>(k), alpha, a.data,
         static_cast<int>(lda > 0 ? lda : leading_dimension(a.transposed(), k, m)), b.data,
         static_cast<int>(ldb > 0 ? ldb : leading_dimension(b.transposed(), n, k)), beta, c.data,
         static_cast<int>(leading_dimension(c, m, n)));
  };
  if constexpr (std::same_as<T, float>) {
    call(cblas_sgemm);
  } else {
    call(cblas_dgemm);
  }
}
#endif

/// The size of the BLAS's pool, or 0 if it does not say.
inline int blas_threads() {
#if KDISPATCH_WITH_BLAS && defined(OPENBLAS_VERSION) && !defined(KDISPATCH_GENERIC_CBLAS)
  return openblas_get_num_threads();
#else
  return 0;
#endif
}

}  // namespace kdispatch::detail
