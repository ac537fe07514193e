// What the composite ops share: cutting a long batch into slices, and running their steps in one
// fork.
#pragma once

#include <type_traits>

#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/runtime/team.hpp"

namespace kdispatch::detail {

/// `float`, in a form that compiles no kernel until the template around it is used.
template <class D>
using FloatFor = std::enable_if_t<sizeof(D) != 0, float>;

/// Calls `steps(call, scratch, slice)` for each of the plan's slices of a batch of `count` items of
/// `item_rows` rows. `carve(carver, items)` lays out the scratch for a slice of so many items. If
/// the plan is fused, all the steps share one fork and join.
template <class D, class BlockPlan, class Carve, class Steps>
void run_steps(const Call<D>& call, const BlockPlan& plan, Index count, Index item_rows,
               const Carve& carve, const Steps& steps) {
  const Index most = ceil_div(count, plan.slices);
  const Lease lease(bytes_of([&](Carver& carver) { return carve(carver, most); }),
                    bounded_volume(most, item_rows));
  const auto run = [&](const Call<D>& for_all) {
    write_in_steps(for_all, plan.slices, [&](const Call<D>& for_slice, Index index) {
      const Range slice = even_part(count, plan.slices, index);
      Carver carver(lease.data());
      steps(for_slice, carve(carver, slice.size()), slice);
    });
  };
  if (!plan.fused || plan.threads == 1 || call.team_threads > 0 || call.dry_run) return run(call);
  run_as_team(call.workers(plan), [&](ForkJoin team) {
    Call<D> in_team = call;
    in_team.fork = team;
    in_team.team_threads = plan.threads;
    run(in_team);
  });
}

}  // namespace kdispatch::detail
