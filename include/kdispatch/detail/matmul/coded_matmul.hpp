// Plans a checked matmul against weights of 16 bits or fewer, and cuts it into tasks.
#pragma once

#include "kdispatch/detail/matmul/coded_common.hpp"
#include "kdispatch/detail/matmul/coded_worker.hpp"
#include "kdispatch/detail/matmul/run.hpp"

namespace kdispatch::detail {

template <class A, class B, class C>
[[gnu::noinline]] void matmul_coded(const CodedProduct<A, B, C>& product,
                                    const MatmulProblem& problem, const MatmulPlan& plan,
                                    const Machine& machine, Workers workers) {
  const CodedSchedule schedule = schedule_for(product, problem, plan, machine);
  const Index sites = schedule.blocking.sites();
  if (!schedule.splits_depth) workers = workers.at_most(product.count * sites);
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return CodedWorker<A, B, C>(carver, product, schedule, machine.isa);
  });
  if constexpr (Half<B>) {
    if (schedule.splits_depth) {
      workers.run([&](int worker) {
        scratch[worker].sum_rows_of_b(product,
                                      even_part(product.k, workers.count, worker, sweep_depth));
      });
      for (int worker = 1; worker < workers.count; ++worker)
        scratch[0].add_sums_of(scratch[worker], product);
      return scratch[0].write(product);
    }
  }
  workers.for_each(product.count * sites, [&](Index task, int worker) {
    const auto [rows, cols] = schedule.blocking.site(task % sites);
    if (!rows.empty() && !cols.empty()) scratch[worker].run(product[task / sites], rows, cols);
  });
}

template <class D, class A, class B, class C>
void run_matmul(const Call<D>& call, CodedProduct<A, B, C>& product) {
  const CallLog log;
  product.fixed_order = call.config().reproducible;
  product.drop_unread_operands();
  product.merge_rows();
  const MatmulProblem problem{
      .m = product.m,
      .n = product.n,
      .k = product.k,
      .batch = product.count,
      .type = product.type(),
      .a = layout_of(product.a),
      .b = product.packed != nullptr ? Layout::Packed : layout_of(product.b),
      .shared_b = product.count > 1 && product.b_step == 0};
  const MatmulPlan plan = call.plan(problem);
  constexpr PathSet paths = Call<D>::paths(OpKind::Matmul, low_precision_paths);
  if (product.count > 0 && product.m > 0 && product.n > 0) {
    if constexpr (paths.simd || paths.tiled) {
      if (plan.path != Path::Common)
        matmul_coded(product, problem, plan, call.machine, call.workers(plan));
    }
    if constexpr (paths.common) {
      for (Index item = 0; item < product.count && plan.path == Path::Common; ++item)
        common::matmul(product[item]);
    }
  }
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
