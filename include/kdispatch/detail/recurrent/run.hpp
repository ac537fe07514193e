// Checks and plans `linear_attention` and `causal_conv1d`, and hands each to its path.
#pragma once

#include "kdispatch/detail/recurrent/causal_conv_worker.hpp"
#include "kdispatch/detail/recurrent/common.hpp"
#include "kdispatch/detail/recurrent/linear_attention_worker.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"

namespace kdispatch::detail {

template <class D, class T = float>
void run_linear_attention(const Call<D>& call, const View<const float, 4>& q,
                          const View<const float, 4>& k, const View<const float, 4>& v,
                          const View<float, 4>& state, const View<float, 4>& out,
                          const LinearAttentionOptions& options) {
  const CallLog log(call);
  const LinearAttention attention = checked_linear_attention(q, k, v, state, out, options);
  const LinearAttentionProblem& problem = attention.problem;
  const LinearAttentionPlan plan = call.plan(problem, attention.all_tokens);
  constexpr PathSet paths = Call<D>::paths(OpKind::LinearAttention, linear_attention_paths(false));
  if (problem.batch == 0 || problem.value_dim == 0) return log.finish(problem, plan);
  if (plan.path == Path::Common || problem.key_dim == 0) {
    common::linear_attention(attention);
  } else if constexpr (paths.simd || paths.tiled) {
    const Isa isa = call.machine.isa;
    LinearAttentionTools tools{linear_attention_kernels<T>(isa), copy_kernel<T>(isa), nullptr};
    if constexpr (paths.tiled) tools.matmul = &matmul_kernels<T>(isa);
    const Workers workers = call.workers(plan);
    const Scratch scratch(workers.count, [&](Carver& carver) {
      return LinearAttentionWorker(carver, attention, plan, tools);
    });
    workers.for_each(plan.tasks, [&](Index task, int worker) { scratch[worker].run(task); });
  }
  log.finish(problem, plan);
}

template <class D, class T = float>
void run_causal_conv(const Call<D>& call, const View<const float, 3>& x,
                     const View<const float, 2>& filter, const View<float, 3>& state,
                     const View<float, 3>& y, const CausalConvOptions& options) {
  const CallLog log(call);
  const CausalConv conv = checked_causal_conv(x, filter, state, y, options);
  const CausalConvProblem& problem = conv.problem;
  const CausalConvPlan plan = call.plan(problem);
  if (problem.channels == 0) return log.finish(problem, plan);
  if (plan.path == Path::Common) {
    common::causal_conv(conv);
  } else if constexpr (Call<D>::paths(OpKind::CausalConv1d, row_paths).simd) {
    const Isa isa = call.machine.isa;
    const Workers workers = call.workers(plan);
    const Scratch scratch(workers.count, [&](Carver& carver) {
      return CausalConvWorker(carver, conv, plan, causal_conv_kernel<T>(isa), copy_kernel<T>(isa));
    });
    workers.for_each(plan.tasks, [&](Index task, int worker) {
      const Index channel = task / plan.batch_parts * plan.channels_at_once;
      scratch[worker].run(even_part(problem.batch, plan.batch_parts, task % plan.batch_parts),
                          Range{0, problem.channels}.from(channel, plan.channels_at_once));
    });
  }
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
