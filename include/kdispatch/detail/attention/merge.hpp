// The checks and the driver of `merge_attention`. Given attention over two sets of keys, it
// computes attention over both: the mean of the two outputs, each weighted by its softmax's
// denominator.
#pragma once

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/attention/attention.hpp"
#include "kdispatch/detail/kernels/epilogue.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"

namespace kdispatch::detail {

template <class T>
struct PartialAttention {
  View<T, 4> values;
  View<T, 3> log_sum_exp;

  Matrix<T> row(Index batch, Index head, Index query) const {
    return Attention::row_of(with_plain_strides(values), {.batch = batch}, {head, query});
  }
};

inline void check_merge(const PartialAttention<const float>& a,
                        const PartialAttention<const float>& b,
                        const PartialAttention<float>& all) {
  constexpr const char* op = "merge_attention";
  const auto [batch, heads, queries, dim] = a.values.extents();
  const auto check_extents_of = [&, rows = Indices<3>{batch, heads, queries}](
                                    const char* name, const char* sums, const auto& part) {
    check_extents(op, name, part.values, a.values.extents());
    check_extents(op, sums, part.log_sum_exp, rows);
  };
  const auto check_input = [&](const char* name, const char* sums, const auto& part) {
    check_extents_of(name, sums, part);
    check_apart_or_same(op, "out", all.values, name, part.values);
    check_apart_or_same(op, "log_sum_exp", all.log_sum_exp, sums, part.log_sum_exp);
    check_apart(op, "out", all.values, sums, part.log_sum_exp);
    check_apart(op, "log_sum_exp", all.log_sum_exp, name, part.values);
  };
  check_extents_of("out", "log_sum_exp", all);
  check_writable(op, "out", all.values);
  check_writable(op, "log_sum_exp", all.log_sum_exp);
  check_apart(op, "out", all.values, "log_sum_exp", all.log_sum_exp);
  check_input("a", "a_log_sum_exp", a);
  check_input("b", "b_log_sum_exp", b);
}

template <class D, class T = float>
void run_merge(const Call<D>& call, const PartialAttention<const float>& a,
               const PartialAttention<const float>& b, const PartialAttention<float>& all) {
  check_merge(a, b, all);
  const CallLog log(call);
  const Indices<4> extents = all.values.extents();
  const RowProblem problem{OpKind::MergeAttention, all.log_sum_exp.size(), extents[3]};
  const Plan plan = call.plan(problem);
  const AttentionKernels<T>* kernels = nullptr;
  if constexpr (Call<D>::paths(OpKind::MergeAttention, row_paths).simd) {
    if (plan.path == Path::Simd) kernels = &attention_kernels<T>(call.machine.isa);
  }
  call.workers(plan).for_each(plan.tasks, [&](Index task, int /*worker*/) {
    const Range mine = even_part(problem.rows, plan.tasks, task);
    for (Index row = mine.begin; row < mine.end; ++row) {
      const Index query = row % extents[2];
      const Index head = row / extents[2] % extents[1];
      const Index batch = row / extents[2] / extents[1];
      const float of_a = a.log_sum_exp(batch, head, query);
      const float of_b = b.log_sum_exp(batch, head, query);
      all.log_sum_exp(batch, head, query) = log_add(of_a, of_b);
      // The shares come from the difference of the two. Their merged log-sum-exp, if it is large,
      // would have rounded the smaller part away.
      const float a_share = of_a == hidden ? 0 : sigmoid(of_a - of_b);
      const float b_share = of_b == hidden ? 0 : sigmoid(of_b - of_a);
      const Matrix<const float> x = a.row(batch, head, query);
      const Matrix<const float> y = b.row(batch, head, query);
      const Matrix<float> out = all.row(batch, head, query);
      if (kernels != nullptr && x.col == 1 && y.col == 1 && out.col == 1) {
        kernels->blend(x.data, a_share, y.data, b_share, out.data, problem.cols);
      } else {
        for (Index i = 0; i < problem.cols; ++i) out(0, i) = x(0, i) * a_share + y(0, i) * b_share;
      }
    }
  });
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
