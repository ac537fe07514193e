// The streaming driver, for a raw B that is read once, where it lies.
//
// Few rows of A do not repay packing B. The sweep takes a row-major B, and the dot products a
// column-major one. Where C is too small to share among the threads, each takes a part of K
// instead, on those kernels or on the register tile. The sums are always staged. From the outside
// in: task > mc > nc.
#pragma once

#include <algorithm>

#include "kdispatch/detail/matmul/worker.hpp"

namespace kdispatch::detail {

template <class Steps, class T>
[[gnu::noinline]] void matmul_streamed(const Product<T>& product, const MatmulPlan& plan,
                                       const typename Steps::Kernels& kernels, Workers workers) {
  const MatmulSchedule& schedule = plan.schedule;
  const MatmulWorkers<Steps> crew(workers.count, product, plan, kernels);
  const auto sum = [&](int worker, const Product<T>& item, Range rows, Range cols, Range ks,
                       Matrix<T> sums) {
    if (schedule.has_tile()) {
      Product<T> part = item;
      part.k = ks.size();
      part.a = item.a.from(0, ks.begin);
      part.b = item.b.from(ks.begin, 0);
      return for_each_range(part.k, schedule.kc, [&](Range block) {
        crew[worker].steps.multiply(part, {rows, cols, block, cols, nullptr, nullptr, sums, true});
      });
    }
    Matrix<const T> a = item.a.from(rows.begin, ks.begin).template as<T>();
    if (schedule.packs_a)
      a = crew[worker].steps.packed_a(crew[worker].take_a({item.a.data, rows, ks}));
    const bool sweeps = !schedule.has_dots();
    for (Index row = 0; row < rows.size() && sweeps; ++row)
      std::fill_n(&sums(row, 0), cols.size(), T{0});
    (sweeps ? kernels.sweep : kernels.dot)({rows.size(), cols.size(), ks.size(), a,
                                            item.b.from(ks.begin, cols.begin), sums,
                                            schedule.in_order, schedule.distance});
  };

  if (schedule.k_parts == 1) {
    return workers.for_each(plan.tasks, [&](Index index, int worker) {
      const MatmulTask task = schedule.task(index);
      const Stage<T>& stage = crew[worker].stage;
      for (Index at = task.items.begin; at < task.items.end; ++at) {
        const Product<T> item = product.item(at);
        for_each_range(task.rows, schedule.mc, [&](Range rows) {
          for_each_range(task.cols, schedule.nc, [&](Range cols) {
            sum(worker, item, rows, cols, {0, item.k}, stage.sums());
            stage.finish(kernels, stage.sums(), item, rows, cols);
          });
        });
      }
    });
  }

  // Each part has sums of its own, added in order, so it does not matter which thread took it.
  const Range rows{0, product.m};
  const Range cols{0, product.n};
  const Index stride = padded_stride<T>(product.n);
  const Scratch parts(static_cast<int>(schedule.k_parts), [&](Carver& carver) {
    return Matrix<T>{carver.take<T>(product.m * stride), stride, 1};
  });
  if (workers.dry_run) return;
  workers.for_each(schedule.k_parts, [&](Index part, int worker) {
    sum(worker, product, rows, cols, even_part(product.k, schedule.k_parts, part, sweep_depth),
        parts[part]);
  });
  for (int part = 1; part < schedule.k_parts; ++part)
    kernels.finish(parts[part], {.beta = 1, .residual = parts[0]}, parts[0], product.m, product.n);
  crew[0].stage.finish(kernels, parts[0], product, rows, cols);
}

}  // namespace kdispatch::detail
