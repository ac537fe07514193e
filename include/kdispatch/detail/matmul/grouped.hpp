// A grouped GEMM: several products with packed weights, such as those of the experts in a mixture.
// Each is planned for one thread and cut by its share of the work. The tasks of all go in one
// queue, so uneven products still keep every thread busy.
#pragma once

#include <algorithm>
#include <span>

#include "kdispatch/detail/matmul/joined.hpp"
#include "kdispatch/plan/mlp_plan.hpp"

namespace kdispatch::detail {

struct GroupMember {
  Product<float> product;
  MatmulPlan plan{};
  LowpKernels lowp{};
  Index first_task = 0;

  double work() const {
    return member_work(product.m, product.n, product.k) * (product.gate != nullptr ? 2 : 1);
  }
};

/// Calls `body(worker, kernels)` with a worker for the member, in what `carver` has.
template <class D, class Member, class Body>
void with_worker(const Member& member, Isa isa, Carver& carver, const Body& body) {
  const auto run = [&]<class Steps>(std::type_identity<Steps>, const auto& kernels) {
    MatmulWorker<Steps> worker(carver, member.product, member.plan, kernels);
    body(worker, kernels);
  };
  using Sum = decltype(member.product.epilogue.alpha);
  if constexpr (Call<D>::may_be_fast) {
    if (member.plan.precision == Precision::Fast)
      return run(std::type_identity<Q16Steps>{}, q16_kernels<Sum>(member.plan.schedule.kernel));
  }
  if (is_low_precision(member.product.type))
    return run(std::type_identity<LowpSteps>{}, member.lowp);
  run(std::type_identity<RealSteps<Sum>>{}, matmul_kernels<Sum>(isa));
}

/// `shares` has the threads, and the tasks that the work is worth.
template <class D, class Member>
void matmul_group(const Call<D>& call, std::span<Member> members, const Plan& shares) {
  const Isa isa = call.machine.isa;
  double work = 0;
  for (const Member& member : members) work += member.work();
  // The members may differ from call to call, and the scratch should not.
  Index bytes = usual_member_scratch;
  Index tasks = 0;
  for (Member& member : members) {
    const Product<float>& product = member.product;
    member.plan = plan_member(call.config(), product.problem(), call.machine,
                              product.facts(call.config().reproducible),
                              volume(shares.tasks) * member.work() / work);
    member.first_task = std::exchange(tasks, tasks + member.plan.tasks);
    with_element(product.type, [&]<class B>(std::type_identity<B>) {
      if constexpr (!Real<B> && !std::same_as<B, Q16Code>)
        member.lowp = lowp_kernels_of<B>(product, member.plan.schedule.kernel);
    });
    const auto carve = [&](Carver& carver) {
      with_worker<D>(member, isa, carver, [](const auto&... /*unused*/) {});
    };
    bytes = std::max(bytes, bytes_of(carve));
  }

  const Workers workers = call.workers(shares);
  const Scratch scratch(workers.count,
                        [&](Carver& carver) { return carver.take<std::byte>(bytes); });
  workers.for_each(tasks, [&](Index task, int index) {
    const auto has_begun = [&](const Member& one) { return one.first_task <= task; };
    const Member& member = *(std::partition_point(members.begin(), members.end(), has_begun) - 1);
    Carver carver(scratch[index]);
    with_worker<D>(member, isa, carver, [&](auto& worker, const auto& kernels) {
      multiply_task(worker, member.product, member.plan.schedule, kernels,
                    task - member.first_task);
    });
  });
}

}  // namespace kdispatch::detail
