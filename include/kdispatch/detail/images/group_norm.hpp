// Checks and plans group norm, and hands it to its path.
#pragma once

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/images/normaliser.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/types/image_options.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

inline ImageLayout layout_of(const GroupNorm& norm) {
  const Index width = norm.image.width;
  if (norm.x.row != width * norm.x.col || norm.y.row != width * norm.y.col)
    return ImageLayout::Strided;
  if (norm.x.col == 1 && norm.y.col == 1 && norm.pixels() > 1) return ImageLayout::ChannelsFirst;
  return norm.x.channel == 1 && norm.y.channel == 1 ? ImageLayout::ChannelsLast
                                                    : ImageLayout::Strided;
}

inline GroupNorm checked_group_norm(const View<const float, 4>& x,
                                    const View<const float, 1>& gamma,
                                    const View<const float, 1>& beta, const View<float, 4>& y,
                                    const GroupNormOptions& options) {
  constexpr const char* op = "group_norm";
  const auto [batch, channels, height, width] = x.extents();
  const GroupNormProblem problem{batch, channels, {height, width}, options.groups};
  check_problem(problem);
  check_row_op(op, x, y);
  check_epsilon(op, "epsilon", options.epsilon);
  GroupNorm norm{problem,
                 image_of(x),
                 image_of(y),
                 checked_columns<float>(op, "gamma", gamma, "y", y, channels),
                 checked_columns<float>(op, "beta", beta, "y", y, channels),
                 options.epsilon,
                 checked_activator(op, activator_of<float>(options))};
  if (!y.empty()) norm.layout = layout_of(norm);
  return norm;
}

template <class D, class T = float>
void run_group_norm(const Call<D>& call, const View<const float, 4>& x,
                    const View<const float, 1>& gamma, const View<const float, 1>& beta,
                    const View<float, 4>& y, const GroupNormOptions& options) {
  const CallLog log(call);
  const GroupNorm norm = checked_group_norm(x, gamma, beta, y, options);
  const GroupNormProblem& problem = norm;
  const GroupNormPlan plan = call.plan(problem);
  if constexpr (Call<D>::paths(OpKind::GroupNorm, row_paths).simd) {
    if (plan.path == Path::Simd && !y.empty())
      normalise_groups<T>(norm, plan, call.machine.isa, call.workers(plan));
  }
  if (plan.path == Path::Common && !y.empty()) {
    for (Index at = 0; at < norm.batch * norm.groups; ++at)
      common::group_norm(norm, at / norm.groups, at % norm.groups);
  }
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
