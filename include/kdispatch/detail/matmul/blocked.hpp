// The blocked driver: the loops around a register tile, for operands that are reused from the
// caches.
//
// A block of B, `kc` by `nc`, stays in L2 while blocks of `mc` rows of A pass over it. From the
// outside in:
//
//   task > staged rows > packed columns of B > kc > mc > nc > register tile
//
// Unless the sums are staged or A is prepared for all of K, the second loop runs once. What depends
// on the format of the weights comes from `Steps` (worker.hpp).
#pragma once

#include <atomic>
#include <thread>

#include "kdispatch/detail/matmul/real_steps.hpp"
#include "kdispatch/detail/matmul/worker.hpp"

namespace kdispatch::detail {

/// Multiplies the `staged` rows by the columns of `panel`, over all of K. `next_staged` and the
/// task's `cols` only tell the loaders what to pack next.
template <class Steps, class T>
void multiply_panel(MatmulWorker<Steps>& worker, const Product<T>& product,
                    const MatmulSchedule& schedule, const typename Steps::Kernels& kernels,
                    Range staged, Range next_staged, Range panel, Range cols) {
  const Range all_k{0, worker.steps.depth()};
  const Range first_ks = all_k.from(0, schedule.kc);
  const auto a_job = [&](Range rows, Index first, Range ks) {
    return PackJob{product.a.data, rows.from(first, schedule.mc),
                   Steps::whole_rows ? Range{0, product.k} : ks};
  };
  std::byte* a = nullptr;
  for_each_range(all_k, schedule.kc, [&](Range ks) {
    const PackJob next_b =
        ks.end < all_k.end
            ? PackJob{product.b.data, all_k.from(ks.end, schedule.kc), panel}
            : PackJob{product.b.data, first_ks, cols.from(panel.end, schedule.panel_cols)};
    std::byte* const b =
        schedule.packs_b ? worker.take_b({product.b.data, ks, panel}, next_b) : nullptr;
    for_each_range(staged, schedule.mc, [&](Range rows_of_a) {
      const bool last = rows_of_a.end == staged.end;
      if (schedule.packs_a) {
        const Range later = Steps::whole_rows || next_b.cols.empty() ? next_staged : staged;
        a = worker.take_a(
            a_job(staged, rows_of_a.begin, ks),
            last ? a_job(later, later.begin, next_b.rows) : a_job(staged, rows_of_a.end, ks));
      }
      for_each_range(panel, schedule.nc, [&](Range sub) {
        const Matrix<T> sums =
            worker.stage.sums().from(rows_of_a.begin - staged.begin, sub.begin - panel.begin);
        worker.steps.multiply(product, {rows_of_a, sub, ks, panel, a, b, sums, last});
      });
    });
  });
  if (schedule.stage_rows == 0) return;
  const Matrix<T> sums = worker.stage.sums();
  if (!worker.steps.correct(product, {staged, panel, all_k, panel, a, nullptr, sums, true}))
    worker.stage.finish(kernels, sums, product, staged, panel);
}

template <class Steps, class T>
void multiply_task(MatmulWorker<Steps>& worker, const Product<T>& product,
                   const MatmulSchedule& schedule, const typename Steps::Kernels& kernels,
                   Index index) {
  const MatmulTask task = schedule.task(index);
  if (task.rows.empty() || task.cols.empty()) return;
  const Index most_rows = Steps::whole_rows ? schedule.mc : schedule.stage_rows;
  const Index stages = most_rows > 0 ? ceil_div(task.rows.size(), most_rows) : 1;
  const auto staged = [&](Index at) {
    return at < stages ? even_part(task.rows, stages, at, schedule.stage_step) : Range{};
  };
  for (Index item = task.items.begin; item < task.items.end; ++item) {
    const Product<T> one = product.item(item);
    for (Index at = 0; at < stages; ++at) {
      for_each_range(task.cols, schedule.panel_cols, [&](Range panel) {
        for (const Product<T>* half : {one.gate != nullptr ? &one.gate->product : nullptr, &one}) {
          if (half != nullptr)
            multiply_panel(worker, *half, schedule, kernels, staged(at), staged(at + 1), panel,
                           task.cols);
        }
      });
    }
  }
}

/// Where a task is one block for each item, it needs no worker and no scratch.
template <class T>
void multiply_whole_blocks(const Product<T>& product, const MatmulTask& task,
                           const MatmulKernels<T>& kernels) {
  Block<T> block =
      RealSteps<T>::block(product, kernels.panel_width, task.rows, task.cols, {0, product.k});
  const bool tiny = is_tiny(block.rows, block.cols, kernels.lanes) && block.epilogue.is_plain();
  const TinyShape shape{block.rows,  block.cols,  block.depth, block.a.row,
                        block.a.col, block.b.row, block.c.row};
  for (Index item = task.items.begin, step = item; item < task.items.end; ++item, step = 1) {
    block.a.data += step * product.a_step;
    block.b.data += step * product.b_step;
    block.c.data += step * product.c_step;
    block.epilogue.residual.data += step * product.residual_step;
    tiny ? kernels.multiply_tiny(block.a.data, block.b.data, block.c.data, shape)
         : kernels.multiply(block);
  }
}

/// Runs `compute(task, worker)` for each task, and `load(worker, panels)` on the loaders until all
/// are done. Roles go by arrival, so whenever a loader runs, a compute worker that can finish alone
/// does too.
inline Index run_with_loaders(Workers workers, int main_flow, Index tasks, TaskBody compute,
                              FunctionRef<int, int&> load) {
  std::atomic<int> arrivals{0};
  std::atomic<Index> started{0};
  std::atomic<Index> finished{0};
  std::atomic<Index> loaded{0};
  workers.run([&](int /*worker*/) {
    const int arrival = arrivals++;
    if (arrival < main_flow) {
      for (Index task = started++; task < tasks; task = started++, ++finished)
        compute(task, arrival);
      return;
    }
    for (int turn = arrival % main_flow; finished < tasks; turn = (turn + 1) % main_flow) {
      int panels = 0;
      load(turn, panels);
      if (panels > 0) loaded += panels;
      if (panels == 0 && turn == 0) std::this_thread::yield();
    }
  });
  return loaded;
}

/// Returns the number of blocks that loaders packed.
template <class Steps, class T>
[[gnu::noinline]] Index matmul_blocked(const Product<T>& product, const MatmulPlan& plan,
                                       const typename Steps::Kernels& kernels, Workers workers) {
  const MatmulSchedule& schedule = plan.schedule;
  if constexpr (std::same_as<Steps, RealSteps<T>>) {
    if (schedule.is_one_block(product.k)) {
      workers.for_each(plan.tasks, [&](Index task, int /*worker*/) {
        multiply_whole_blocks(product, schedule.task(task), kernels);
      });
      return 0;
    }
  }
  const int main_flow = workers.count - plan.roles.load_only;
  const MatmulWorkers<Steps> crew(main_flow, product, plan, kernels);
  const auto compute = [&](Index index, int worker) {
    multiply_task(crew[worker], product, schedule, kernels, index);
  };
  if (plan.roles.load_only > 0) {
    return run_with_loaders(workers, main_flow, plan.tasks, compute,
                            [&](int worker, int& panels) { panels = crew[worker].load(); });
  }
  workers.for_each(plan.tasks, compute);
  return 0;
}

}  // namespace kdispatch::detail
