// Path::Tiled for matmul. B is packed a panel at a time. A sub-block's columns of it stay in L2
// while the rows of A pass over them, broadcast from where they lie:
//
//   site > panel of B > block of K > strip of A > sub-block > register tile
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "kdispatch/detail/matmul/panel_ring.hpp"
#include "kdispatch/detail/matmul/staging.hpp"
#include "kdispatch/detail/runtime/workers.hpp"
#include "kdispatch/plan/matmul_plan.hpp"

namespace kdispatch::detail {

/// Whether B can be read where it lies: it is packed, or `depth` of its rows span at most `room`
/// bytes.
template <class T>
bool lies_within(const Product<T>& product, Index depth, Index room) {
  return product.packed() ||
         (product.b.col == 1 && volume(magnitude(product.b.row), depth, sizeof(T)) <= volume(room));
}

/// Whether the blocks of B are as compact and as aligned as packed ones.
template <class T>
bool is_compact(const Product<T>& product, Index depth, const Machine& machine) {
  const Index row_bytes = magnitude(product.b.row) * Index{sizeof(T)};
  const bool aligned =
      ((reinterpret_cast<std::uintptr_t>(product.b.data) | row_bytes) & (cache_line - 1)) == 0;
  const Index l2_bytes = l2_capacity(machine, element_type_of<T>) * Index{sizeof(T)};
  return lies_within(product, depth, aligned ? l2_bytes : machine.l1_bytes);
}

/// One compute worker's share of the Tiled path.
template <class T>
class SiteWorker {
 public:
  struct Memory {
    void* worker;
    typename PanelRing<T>::Memory lhs;
    typename PanelRing<T>::Memory rhs;
    Stage<T> stage;
  };

  static Memory carve(Carver& carver, const Product<T>& whole, const Blocking& blocking,
                      LoadSpecializationConfig load, const Machine& machine) {
    const bool lhs_loaded = load.lhs == SpecializationTensorConfig::LoadFlowOnly;
    const bool rhs_loaded = load.rhs == SpecializationTensorConfig::LoadFlowOnly;
    const Index width = panel_width(machine.isa, sizeof(T));
    const bool packs_a = lhs_loaded || whole.a.col != 1;
    const bool packs_b = rhs_loaded || !is_compact(whole, blocking.depth, machine);
    const Index lhs = std::min(blocking.sub_rows, whole.m) * padded_stride<T>(blocking.depth);
    const Index rhs = round_up(std::min(blocking.panel_cols, whole.n), width) * blocking.depth;
    return {
        carver.take<SiteWorker>(1),
        {carver, packs_a ? lhs : 0, packs_a, lhs_loaded},
        {carver, whole.packed() ? 0 : rhs, packs_b, rhs_loaded},  // the same size at any alignment
        {carver, whole}};
  }

  SiteWorker(const Memory& memory, const MatmulKernels<T>& kernels, const Blocking& blocking)
      : lhs_(memory.lhs),
        rhs_(memory.rhs),
        stage_(memory.stage),
        kernels_(kernels),
        blocking_(blocking) {}

  void compute(const Product<T>& site) {
    stage_.run(kernels_, site, [&](const Product<T>& staged) { multiply(staged); });
  }

  int load() { return lhs_.load(kernels_) + rhs_.load(kernels_); }

 private:
  static Range nth_range(Index index, Index step, Index total) {
    return {index * step, std::min((index + 1) * step, total)};
  }

  void multiply(const Product<T>& site) {
    const Index width = kernels_.panel_width;
    const Index k_blocks = std::max<Index>(ceil_div(site.k, blocking_.depth), 1);
    const Index panels = ceil_div(site.n, blocking_.panel_cols) * k_blocks;
    const Index strips = ceil_div(site.m, blocking_.sub_rows);
    const bool a_exceeds_l2 =
        volume(site.m, site.k, sizeof(T)) > volume(blocking_.l2_bytes) && site.k >= 32;
    const auto cols_of = [&](Index panel) {
      return nth_range(panel / k_blocks, blocking_.panel_cols, site.n);
    };
    const auto ks_of = [&](Index panel) {
      return nth_range(panel % k_blocks, blocking_.depth, site.k);
    };
    const auto rows_of = [&](Index strip) { return nth_range(strip, blocking_.sub_rows, site.m); };
    const auto rhs_job = [&](Index panel) {
      const Range ks = ks_of(panel);
      const Range cols = cols_of(panel);
      return PackJob<T>{site.b.from(ks.begin, cols.begin), ks.size(), cols.size(),
                        ks.size() * width, true};
    };
    const auto lhs_job = [&](Index step) {
      const Range ks = ks_of(step / strips);
      const Range rows = rows_of(step % strips);
      return PackJob<T>{site.a.from(rows.begin, ks.begin), rows.size(), ks.size(),
                        padded_stride<T>(blocking_.depth)};
    };

    for (Index panel = 0; panel < panels; ++panel) {
      const Range cols = cols_of(panel);
      const Range ks = ks_of(panel);
      const T* const b = rhs_.used() ? rhs_.take(kernels_, panel, panels, rhs_job) : nullptr;
      for (Index strip = 0; strip < strips; ++strip) {
        const T* const a =
            lhs_.used() ? lhs_.take(kernels_, panel * strips + strip, panels * strips, lhs_job)
                        : nullptr;
        for_each_range(cols.size(), blocking_.sub_cols, [&](Range sub) {
          Block<T> block = site.part(rows_of(strip), {cols.begin + sub.begin, cols.begin + sub.end})
                               .block(width, ks);
          if (a != nullptr) block.a = {a, padded_stride<T>(blocking_.depth), 1};
          if (b != nullptr) block.b = {b + sub.begin * ks.size(), width, ks.size() * width};

          block.next.rows_of_a = a == nullptr && sub.begin == 0 && a_exceeds_l2;
          // The last strip fetches the next panel, if that will stay in L2 until it is needed.
          if (b == nullptr && strip + 1 == strips && panel + 1 < panels && !ks.empty() &&
              sub.size() == cols_of(panel + 1).size() && sub.size() == cols.size()) {
            const Range next = ks_of(panel + 1);
            block.next = {site.b_from(next.begin, cols_of(panel + 1).begin).data,
                          next.size() * site.b.row / block.rows};
          }
          kernels_.multiply(block);
        });
      }
    }
  }

  PanelRing<T> lhs_;
  PanelRing<T> rhs_;
  Stage<T> stage_;
  const MatmulKernels<T>& kernels_;
  const Blocking& blocking_;
};

/// Runs `compute(task, worker)` for each task, and `load(worker)` on the loaders until all are
/// done. Roles go by arrival, so whenever a loader runs, a compute worker that can finish alone
/// does too.
template <class Compute, class Load>
Index run_with_loaders(Workers workers, int main_flow, Index tasks, const Compute& compute,
                       const Load& load) {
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
      const int panels = load(turn);
      if (panels > 0) loaded += panels;
      if (panels == 0 && turn == 0) std::this_thread::yield();
    }
  });
  return loaded;
}

/// Returns the number of panels that loaders packed.
template <class T>
[[gnu::noinline]] Index matmul_tiled(const Batch<T>& batch, const MatmulPlan& plan,
                                     const Machine& machine, Workers workers) {
  const Product<T>& first = batch.first;
  const MatmulKernels<T>& kernels = matmul_kernels<T>(machine.isa);
  const Blocking blocking = blocking_for(
      plan.tile, {.m = first.m, .n = first.n, .k = first.k, .type = element_type_of<T>}, machine,
      plan.load);

  const Index sites = blocking.sites();
  const bool one_block = batch.count == 1 && sites == 1 && first.m <= blocking.sub_rows &&
                         first.n <= blocking.sub_cols && first.k <= blocking.depth;
  if (one_block && plan.roles.load_only == 0 && first.a.col == 1 && !needs_staging(first) &&
      lies_within(first, first.k, machine.l1_bytes)) {
    kernels.multiply(first.block(kernels.panel_width));
    return 0;
  }

  // A large site is offered in pieces, so that a core that is slowed down holds up no other.
  // Columns cost nothing to cut: each piece packs its own part of B.
  const Index site_cols = std::min(blocking.cols.step, first.n);
  const bool large = volume(std::min(blocking.rows.step, first.m), site_cols, first.k) > 0x1p24;
  const Index pieces =
      large && plan.roles.main_flow > 1 && first.a.col == 1
          ? std::clamp<Index>(site_cols / std::max<Index>(blocking.sub_cols, 256), 1, 4)
          : 1;
  const Index tasks = batch.count * sites * pieces;
  const int main_flow = static_cast<int>(std::min<Index>(plan.roles.main_flow, tasks));

  const Scratch scratch(main_flow, [&](Carver& carver) {
    return SiteWorker<T>::carve(carver, first, blocking, plan.load, machine);
  });
  static_assert(std::is_trivially_destructible_v<SiteWorker<T>>);
  for (int worker = 0; worker < main_flow; ++worker) {
    const auto memory = scratch[worker];
    std::construct_at(static_cast<SiteWorker<T>*>(memory.worker), memory, kernels, blocking);
  }
  const auto state_of = [&](int worker) {
    return static_cast<SiteWorker<T>*>(scratch[worker].worker);
  };
  const auto compute = [&](Index task, int worker) {
    const auto [rows, cols] = blocking.site(task % sites);
    const Range piece = even_part(cols.size(), pieces, task / sites % pieces, kernels.panel_width);
    if (rows.empty() || piece.empty()) return;
    state_of(worker)->compute(batch[task / sites / pieces].part(
        rows, {cols.begin + piece.begin, cols.begin + piece.end}));
  };

  if (plan.roles.load_only == 0) {
    workers.at_most(main_flow).for_each(tasks, compute);
    return 0;
  }
  return run_with_loaders(workers, main_flow, tasks, compute,
                          [&](int worker) { return state_of(worker)->load(); });
}

}  // namespace kdispatch::detail
