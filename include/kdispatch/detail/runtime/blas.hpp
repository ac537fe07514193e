// The only file that touches OpenBLAS, or another CBLAS. It declares what it calls: cblas.h has
// global names, and clashes with the copies that other libraries ship.
#pragma once

#include <concepts>
#include <cstddef>
#include <limits>
#include <tuple>

#include "kdispatch/base/linkage.hpp"
#include "kdispatch/base/matrix.hpp"
#include "kdispatch/config/path.hpp"
#include "kdispatch/detail/runtime/stay_loaded.hpp"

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
using Gemm = void (*)(Index m, Index n, Index k, T alpha, Matrix<const T> a, Matrix<const T> b,
                      T beta, Matrix<T> c);

/// Drivers reach the BLAS only through this, which a call gets from its dispatcher. So a program
/// whose dispatchers rule the BLAS out does not reference it, and need not load it.
struct Blas {
  int (*threads)();  ///< the size of its pool, or 0 if it does not say
  std::tuple<Gemm<float>, Gemm<double>> gemms;

  template <class T>
  Gemm<T> gemm() const {
    return std::get<Gemm<T>>(gemms);
  }
};

#if KDISPATCH_WITH_BLAS
/// A BLAS has integers of 32 or of 64 bits, and its symbols do not say which. Either kind of
/// argument takes one whole register or stack slot, so a full word that holds a value up to
/// `blas_size_limit` reads the same to both. Apple's Arm ABI packs the stack, but there each
/// integer follows a pointer.
using BlasWord = std::ptrdiff_t;

void blas_sgemm(BlasWord order, BlasWord a_form, BlasWord b_form, BlasWord m, BlasWord n,
                BlasWord k, float alpha, const float* a, BlasWord lda, const float* b, BlasWord ldb,
                float beta, float* c, BlasWord ldc) KDISPATCH_C_SYMBOL(cblas_sgemm);
void blas_dgemm(BlasWord order, BlasWord a_form, BlasWord b_form, BlasWord m, BlasWord n,
                BlasWord k, double alpha, const double* a, BlasWord lda, const double* b,
                BlasWord ldb, double beta, double* c, BlasWord ldc) KDISPATCH_C_SYMBOL(cblas_dgemm);

template <class T>
void blas_gemm(Index m, Index n, Index k, T alpha, Matrix<const T> a, Matrix<const T> b, T beta,
               Matrix<T> c) {
  constexpr BlasWord row_major = 101;
  constexpr BlasWord as_it_is = 111;
  constexpr BlasWord transposed = 112;
  const Index lda = leading_dimension(a, m, k);
  const Index ldb = leading_dimension(b, k, n);
  const auto call = [](auto... arguments) {
    if constexpr (std::same_as<T, float>) {
      blas_sgemm(arguments...);
    } else {
      blas_dgemm(arguments...);
    }
  };
  stay_loaded();
  call(row_major, lda > 0 ? as_it_is : transposed, ldb > 0 ? as_it_is : transposed, m, n, k, alpha,
       a.data, lda > 0 ? lda : leading_dimension(a.transposed(), k, m), b.data,
       ldb > 0 ? ldb : leading_dimension(b.transposed(), n, k), beta, c.data,
       leading_dimension(c, m, n));
}
#endif

#if !KDISPATCH_WITH_BLAS || defined(KDISPATCH_GENERIC_CBLAS)
inline int blas_threads() { return 0; }
#elif defined(__ELF__)
[[gnu::weak]] int openblas_threads() KDISPATCH_C_SYMBOL(openblas_get_num_threads);
inline int blas_threads() { return openblas_threads != nullptr ? openblas_threads() : 0; }
#else
int openblas_threads() KDISPATCH_C_SYMBOL(openblas_get_num_threads);
inline int blas_threads() { return openblas_threads(); }
#endif

#if KDISPATCH_WITH_BLAS
inline constexpr Blas system_blas{blas_threads, {blas_gemm<float>, blas_gemm<double>}};
#else
inline constexpr Blas system_blas{};
#endif

}  // namespace kdispatch::detail
