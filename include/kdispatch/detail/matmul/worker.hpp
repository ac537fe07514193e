// What a thread of either matmul driver holds. The drivers take all that depends on the weight
// format from its `Steps`, which are `RealSteps`, `LowpSteps` or `Q16Steps`:
//
//   lhs_bytes, pack_a   the scratch for a block of A, and how it is filled
//   rhs_bytes, pack_b   the same for a block of B
//   multiply            one `Step` on the register tile
//   correct             what the staged sums need before the epilogue
#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>

#include "kdispatch/detail/matmul/panel_ring.hpp"
#include "kdispatch/detail/matmul/staging.hpp"
#include "kdispatch/detail/runtime/workers.hpp"
#include "kdispatch/plan/matmul_plan.hpp"

namespace kdispatch::detail {

/// A block of C, `mc` by `nc`, over one block of K.
template <class T>
struct Step {
  Range rows;
  Range cols;
  Range ks;
  Range panel;     ///< the columns that are packed together
  std::byte* a;    ///< A's rows, if the schedule packs them
  std::byte* b;    ///< the panel's columns, if the schedule packs them
  Matrix<T> sums;  ///< where they gather, if the schedule stages them
  bool last_rows;  ///< true if no further rows will pass over this panel
};

/// Where a tile with an epilogue of its own leaves the sums of a step, and what it does to them.
template <class T>
struct Destination {
  Matrix<T> c;
  Epilogue<T> epilogue{};
  bool continues = false;  ///< true if the sums start from `c`
};

/// C, or else the stage, holds the sums between the blocks of K.
template <class T>
[[gnu::always_inline]] inline Destination<T> destination_of(const Product<T>& product,
                                                            const MatmulSchedule& schedule,
                                                            const Step<T>& step) {
  Destination<T> to{step.sums};
  if (schedule.stage_rows == 0) {
    to = {product.c.from(step.rows.begin, step.cols.begin),
          product.epilogue.from(step.rows.begin, step.cols.begin)};
  }
  const bool first = step.ks.begin == 0;
  const bool last = step.ks.end == product.k;
  if (schedule.in_order) {
    to.continues = !first;
    if (!last) to.epilogue = {};
  } else {
    // Adding to C at the end of a tile hides the load's latency, and rounds less.
    if (!first) to.epilogue = {to.epilogue.alpha, 1, to.c, {}, to.epilogue.activation};
    if (!last) to.epilogue.activation = {};
  }
  return to;
}

template <class Steps, class T = typename Steps::Sum>
class MatmulWorker {
 public:
  MatmulWorker(Carver& carver, const Product<T>& whole, const MatmulPlan& plan,
               const typename Steps::Kernels& kernels)
      : steps(carver, whole, plan.schedule, kernels),
        stage(carver, whole, plan.schedule.stage_rows, plan.schedule.panel_cols),
        lhs_(carver, steps.lhs_bytes(), plan.load.lhs == SpecializationTensorConfig::LoadFlowOnly),
        rhs_(carver, steps.rhs_bytes(), plan.load.rhs == SpecializationTensorConfig::LoadFlowOnly) {
  }

  std::byte* take_a(const PackJob& job, const PackJob& next = {}) {
    return lhs_.take(pack_a(), job, next);
  }
  std::byte* take_b(const PackJob& job, const PackJob& next) {
    return rhs_.take(pack_b(), job, next);
  }
  int load() { return lhs_.load(pack_a()) + rhs_.load(pack_b()); }

  Steps steps;
  Stage<T> stage;

 private:
  auto pack_a() const {
    return [this](const PackJob& job, std::byte* to) { steps.pack_a(job, to); };
  }
  auto pack_b() const {
    return [this](const PackJob& job, std::byte* to) { steps.pack_b(job, to); };
  }

  PanelRing lhs_;
  PanelRing rhs_;
};

/// A worker keeps its packed blocks from task to task, so it lives in its own scratch.
template <class Steps>
class MatmulWorkers {
 public:
  using Worker = MatmulWorker<Steps>;

  template <class... Arguments>
  explicit MatmulWorkers(int count, const Arguments&... arguments)
      : scratch_(count, {bytes_for(arguments...)}) {
    static_assert(std::is_trivially_destructible_v<Worker>);
    for (int worker = 0; worker < count; ++worker) {
      Carver carver(scratch_[worker]);
      std::construct_at(carver.take<Worker>(1), carver, arguments...);
    }
  }

  Worker& operator[](int worker) const { return *reinterpret_cast<Worker*>(scratch_[worker]); }

 private:
  struct Bytes {
    std::byte* operator()(Carver& carver) const { return carver.take<std::byte>(count); }
    Index count;
  };

  template <class... Arguments>
  static Index bytes_for(const Arguments&... arguments) {
    return bytes_of([&](Carver& carver) { return Worker(carver, arguments...); }) +
           Index{sizeof(Worker)};
  }

  Scratch<Bytes> scratch_;
};

}  // namespace kdispatch::detail
