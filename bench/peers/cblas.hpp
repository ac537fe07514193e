// Any CBLAS, whose own header comes first: gemm, and gemv where that applies.
#pragma once

#include "harness/matmul_workload.hpp"

namespace bench {

// The single- or the double-precision routine, whichever suits T.
template <class T>
constexpr auto for_type(auto for_float, auto for_double) {
  if constexpr (std::is_same_v<T, float>) {
    return for_float;
  } else {
    return for_double;
  }
}

inline CBLAS_TRANSPOSE transpose_if(bool transposed) {
  return transposed ? CblasTrans : CblasNoTrans;
}

template <class T>
void measure_gemm(const Case& spec, MatmulWorkload<T>& w) {
  constexpr auto gemm = for_type<T>(cblas_sgemm, cblas_dgemm);
  measure(spec, "gemm", w, [&](Index copy) {
    for (Index item = 0; item < w.batch; ++item) {
      gemm(CblasRowMajor, transpose_if(w.a_layout.transposed), transpose_if(w.b_layout.transposed),
           w.m, w.n, w.k, 1, &w.a[item * w.a_layout.batch_stride], w.a_layout.leading,
           &w.b[copy][item * w.b_layout.batch_stride], w.b_layout.leading, 0,
           &w.c[item * w.c_layout.batch_stride], w.c_layout.leading);
    }
  });
}

template <class T>
void measure_gemv(const Case& spec, MatmulWorkload<T>& w) {
  constexpr auto gemv = for_type<T>(cblas_sgemv, cblas_dgemv);
  const auto order = [](bool row_major) { return row_major ? CblasRowMajor : CblasColMajor; };
  measure(spec, "gemv", w, [&](Index copy) {
    if (w.m == 1) {
      gemv(order(w.b_layout.transposed), CblasNoTrans, w.n, w.k, 1, w.b[copy].data(),
           w.b_layout.leading, w.a.data(), w.a_layout.column_stride, 0, w.c.data(), 1);
    } else {
      gemv(order(!w.a_layout.transposed), CblasNoTrans, w.m, w.k, 1, w.a.data(), w.a_layout.leading,
           w.b[copy].data(), w.b_layout.row_stride, 0, w.c.data(), w.c_layout.leading);
    }
  });
}

template <class T>
void measure_cblas(const Case& spec, MatmulWorkload<T>& w) {
  measure_gemm(spec, w);
  if (w.batch == 1 && (w.m == 1 || w.n == 1)) measure_gemv(spec, w);
}

}  // namespace bench
