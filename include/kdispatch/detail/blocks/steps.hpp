// What the composite ops share.
#pragma once

#include <type_traits>

#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/runtime/team.hpp"

namespace kdispatch::detail {

/// `float`, in a form that compiles no kernel until the template around it is used.
template <class D>
using FloatFor = std::enable_if_t<sizeof(D) != 0, float>;

/// Calls `steps(call)`. If the plan is fused, they share one fork and join.
template <class D, class BlockPlan, class Steps>
void run_steps(const Call<D>& call, const BlockPlan& plan, const Steps& steps) {
  if (!plan.fused || plan.threads == 1 || call.team_threads > 0) return steps(call);
  run_as_team(call.workers(plan), [&](ForkJoin team) {
    Call<D> in_team = call;
    in_team.fork = team;
    in_team.team_threads = plan.threads;
    steps(in_team);
  });
}

}  // namespace kdispatch::detail
