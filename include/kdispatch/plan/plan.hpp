// The configs and the planner alone: no Highway, oneTBB or BLAS.
#pragma once

#include "kdispatch/base/hide_macros.hpp"

#include "kdispatch/config/rules.hpp"
#include "kdispatch/plan/attention_block_plan.hpp"
#include "kdispatch/plan/causal_conv_plan.hpp"
#include "kdispatch/plan/conv_plan.hpp"
#include "kdispatch/plan/group_norm_plan.hpp"
#include "kdispatch/plan/linear_attention_plan.hpp"
#include "kdispatch/plan/matmul_plan.hpp"
#include "kdispatch/plan/mlp_plan.hpp"
#include "kdispatch/plan/pool_plan.hpp"
#include "kdispatch/plan/resize_plan.hpp"
#include "kdispatch/plan/row_plan.hpp"
#include "kdispatch/plan/sdpa_plan.hpp"

namespace kdispatch {

/// Plans the problem for `machine`, and runs nothing. Each kind of problem has its kind of plan,
/// such as `MatmulPlan` for a `MatmulProblem`. Throws `Error` for a bad config or problem.
template <class Problem = MatmulProblem>
constexpr auto plan(const Config& config, const Problem& problem, const Machine& machine) {
  detail::check_config(config);
  detail::check_problem(problem);
  return detail::plan_op(config, problem, machine);
}

}  // namespace kdispatch

#include "kdispatch/base/restore_macros.hpp"
