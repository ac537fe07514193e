// The checks and the driver of `reduce_sum`, `reduce_mean` and `reduce_max`. The reduced axis is
// taken as a row, and one thread reduces all of a row, so no result depends on the threads.
#pragma once

#include <array>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/rows/run.hpp"

namespace kdispatch::detail {

/// Returns `y` with an extent of 1 at `axis`, which it may lack.
template <std::size_t Rank, class T, std::size_t RankY>
View<T, Rank> checked_reduced(const char* op, Indices<Rank> extents, std::size_t axis,
                              const View<T, RankY>& y) {
  static_assert(RankY == Rank || RankY + 1 == Rank,
                "kdispatch: a reduction's output lacks one axis, or has an extent of 1 there");
  extents[axis] = 1;
  Indices<RankY> expected{};
  Indices<Rank> strides{};
  for (std::size_t own = 0; own != RankY; ++own) {
    const std::size_t source = RankY < Rank && own >= axis ? own + 1 : own;
    expected[own] = extents[source];
    strides[source] = y.strides()[own];
  }
  check_extents(op, "y", y, expected);
  check_writable(op, "y", y);
  return {Unchecked{}, y.data(), extents, strides};
}

/// `x` describes the first row, and `starts` says where all rows and their results lie.
template <class T, std::size_t Rank>
void reduce_rows(Reduction reduction, const RowLayout<Rank, 2>& starts, Strided<const T> x,
                 Index length, T* y, ReduceKernel<T> kernel, const RowPlan& plan, Workers workers) {
  const bool gathers = plan.path == Path::Simd && !plan.across && x.step != 1;
  const Scratch scratch(workers.count,
                        [&](Carver& carver) { return carver.take<T>(gathers ? length : 0); });
  workers.for_each(plan.tasks, [&](Index task, int worker) {
    const std::array<Range, 2> part =
        part_of<2>({starts.rows(), starts.cols()}, plan.tasks, task, plan.across ? 16 : 1);
    const Range mine = part[1];
    if (mine.empty()) return;
    starts.for_each_row(part[0], [&](const auto& offsets) {
      const Matrix<const T> rows =
          Matrix<const T>{x.data + offsets[0], starts.col_stride(0), x.step}.from(mine.begin, 0);
      const Index step = starts.col_stride(1);
      const Strided<T> results{y + (offsets[1] + mine.begin * step), step};
      if (!gathers) return kernel(reduction, rows, mine.size(), length, results);
      T* const copy = scratch[worker];
      for (Index row = 0; row < mine.size(); ++row) {
        for (Index i = 0; i < length; ++i) copy[i] = rows(row, i);
        kernel(reduction, {copy, 0, 1}, 1, length, {&results[row], 1});
      }
    });
  });
}

template <class D, class X, std::size_t Rank, class T, std::size_t RankY>
void run_reduce(const Call<D>& call, Reduction reduction, const View<X, Rank>& x,
                const View<T, RankY>& y, Index asked_axis) {
  static_assert(Real<T> && InputOf<X, T>, "kdispatch: a reduction takes float, or double");
  const char* const op =
      std::array{"reduce_sum", "reduce_mean", "reduce_max"}[static_cast<int>(reduction)];
  const CallLog log(call);
  constexpr Index rank = Rank;
  if (asked_axis < -rank || asked_axis >= rank)
    fail(op, ": axis is ", asked_axis, ", expected ", -rank, " to ", rank - 1);
  const auto axis = static_cast<std::size_t>(asked_axis < 0 ? asked_axis + rank : asked_axis);
  const View<T, Rank> results = checked_reduced(op, x.extents(), axis, y);
  check_apart(op, "y", results, "x", x);
  const Index length = x.extents()[axis];
  if (length == 0 && reduction != Reduction::Sum && !y.empty())
    fail(op, ": axis ", axis, " of x is empty, so there is no such value");

  // An empty x may have a null pointer, which must not be moved.
  RowLayout<Rank, 2> starts{results.extents(),
                            {length > 0 ? x.strides() : Indices<Rank>{}, results.strides()}};
  starts.coalesce_axes();
  const Strided<const T> first{x.data(), length > 1 ? x.strides()[axis] : 1};
  const RowProblem problem{OpKind::Reduce, y.size(), length, element_type_of<T>};
  const RowPlan plan = call.plan(problem, first.step != 1 ? facts_of(starts) : RowFacts{0});
  ReduceKernel<T> kernel = common::reduce<T>;
  if constexpr (Call<D>::paths(OpKind::Reduce, row_paths).simd) {
    const ReduceKernels<T>& kernels = reduce_kernels<T>(call.machine.isa);
    if (plan.path == Path::Simd) kernel = plan.across ? kernels.across : kernels.along;
  }
  if (!y.empty())
    reduce_rows(reduction, starts, first, length, y.data(), kernel, plan, call.workers(plan));
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
