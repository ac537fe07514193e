// Plans a checked matmul and hands it to its path.
#pragma once

#include "kdispatch/detail/matmul/blas.hpp"
#include "kdispatch/detail/matmul/blocked.hpp"
#include "kdispatch/detail/matmul/common.hpp"
#include "kdispatch/detail/matmul/streamed.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"

namespace kdispatch::detail {

template <class T>
constexpr Layout layout_of(Matrix<T> matrix) {
  if (matrix.col == 1) return Layout::RowMajor;
  return matrix.row == 1 ? Layout::ColumnMajor : Layout::Strided;
}

template <class T>
MatmulProblem problem_of(const Batch<T>& batch) {
  const Product<T>& first = batch.first;
  return {.m = first.m,
          .n = first.n,
          .k = first.k,
          .batch = batch.count,
          .type = element_type_of<T>,
          .a = layout_of(first.a),
          .b = first.packed() ? Layout::Packed : layout_of(first.b),
          .shared_b = batch.count > 1 && batch.b_step == 0};
}

template <class D, class T>
void execute(const Call<D>& call, const Batch<T>& batch, const MatmulPlan& plan) {
  if (batch.count == 0 || batch.first.m == 0 || batch.first.n == 0) return;
  constexpr PathSet paths = Call<D>::paths(OpKind::Matmul, all_paths);
  const Machine& machine = call.machine;
  if constexpr (paths.simd || paths.tiled) {
    if (plan.transposed) return matmul_streamed(batch.transposed(), machine, call.workers(plan));
  }
  if constexpr (paths.simd) {
    if (plan.path == Path::Simd) return matmul_streamed(batch, machine, call.workers(plan));
  }
  if constexpr (paths.tiled) {
    if (plan.path == Path::Tiled)
      return void(matmul_tiled(batch, plan, machine, call.workers(plan)));
  }
  if constexpr (paths.blas) {
    if (plan.path == Path::Blas) return matmul_blas(batch, machine.isa);
  }
  if constexpr (paths.common) {
    for (Index item = 0; item < batch.count; ++item) common::matmul(batch[item]);
  }
}

template <class D, class T>
void run_matmul(const Call<D>& call, Batch<T>& batch) {
  const CallLog log;
  batch.first.fixed_order = call.config().reproducible;
  batch.merge_rows();
  const MatmulProblem problem = problem_of(batch);
  const MatmulPlan plan = call.plan(problem);
  execute(call, batch, plan);
  log.finish(problem, plan);
}

#ifdef KDISPATCH_SEPARATE_COMPILATION
extern template MatmulPlan plan_call(const Context&, int (*)(), const MatmulProblem&);
extern template void matmul_streamed(const Batch<float>&, const Machine&, Workers);
extern template Index matmul_tiled(const Batch<float>&, const MatmulPlan&, const Machine&, Workers);
extern template void matmul_streamed(const Batch<double>&, const Machine&, Workers);
extern template Index matmul_tiled(const Batch<double>&, const MatmulPlan&, const Machine&,
                                   Workers);
#endif

}  // namespace kdispatch::detail
