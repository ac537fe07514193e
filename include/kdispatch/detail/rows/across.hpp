// The driver for softmax and the norms when each vector lane takes a row of its own, which a plan
// calls "across". The ordinary kernels vectorise along a row. That is slow for a short row, where
// the horizontal reduction dominates, and for a strided row, which must be gathered first.
//
// Rows that start one element apart ("side by side") are read in place. Other rows are transposed
// into scratch, a few vectors of rows at a time, and transposed back afterwards.
#pragma once

#include <array>
#include <cstddef>

#include "kdispatch/base/row_layout.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/rows/common.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/runtime/workers.hpp"
#include "kdispatch/plan/row_plan.hpp"

namespace kdispatch::detail {

/// Returns a layout whose elements are the first elements of the operands' rows. Each row of that
/// layout is a sequence of evenly spaced rows.
template <std::size_t Rank, std::size_t Operands>
RowLayout<Rank, Operands> row_starts(RowLayout<Rank, Operands> layout) {
  layout.extents[Rank - 1] = 1;
  layout.coalesce_axes();
  return layout;
}

/// The operands are x, any gamma and beta, and y. With a row in each lane, neighbouring rows must
/// share their gamma and beta, or have them side by side.
template <std::size_t Rank, std::size_t Operands>
RowFacts facts_of(const RowLayout<Rank, Operands>& starts) {
  for (std::size_t i = 1; i + 1 < Operands; ++i) {
    if (starts.col_stride(i) != 0 && starts.col_stride(i) != 1) return {0};
  }
  return {starts.cols(), starts.col_stride(0) == 1 && starts.col_stride(Operands - 1) == 1};
}

/// The scalar fallback for the rare rows whose squares overflow or underflow.
template <OpKind Kind, class T>
[[gnu::cold]] void normalise_scalar(const Across<T>& rows) {
  using In = Strided<const T>;
  for (Index i = 0; i < rows.count; ++i) {
    const In x{&rows.x(0, i), rows.x.row};
    const In gamma{&rows.gamma(0, i), rows.gamma.row};
    const Strided<T> y{&rows.y(0, i), rows.y.row};
    if constexpr (Kind == OpKind::LayerNorm) {
      common::layer_norm<T>(x, gamma, In{&rows.beta(0, i), rows.beta.row}, y, rows.length,
                            rows.epsilon);
    } else {
      common::rms_norm<T>(x, gamma, y, rows.length, rows.epsilon);
    }
  }
}

/// Runs the op on every row in `starts`. `first` describes the first row; the driver fills in its
/// `count` and the strides from one row to the next.
template <OpKind Kind, class T, std::size_t Rank, std::size_t Operands>
void map_across(const RowLayout<Rank, Operands>& starts, const Across<T>& first,
                const AcrossKernels<T>& kernels, Index tasks, Workers workers) {
  const auto kernel = Kind == OpKind::Softmax     ? kernels.softmax
                      : Kind == OpKind::LayerNorm ? kernels.layer_norm
                                                  : kernels.rms_norm;
  const bool in_place = facts_of(starts).side_by_side;
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return Matrix<T>{carver.take<T>(in_place ? 0 : first.length * kernels.width), kernels.width, 1};
  });
  workers.for_each(tasks, [&](Index task, int worker) {
    const Matrix<T> panel = scratch[worker];
    const std::array<Range, 2> part = part_of<2>({starts.rows(), starts.cols()}, tasks, task);
    starts.for_each_row(part[0], [&](const auto& offsets) {
      const auto placed = [&]<class E>(Matrix<E> row, std::size_t operand) {
        return Matrix<E>{row.data + offsets[operand], row.row, starts.col_stride(operand)};
      };
      const Matrix<const T> x = placed(first.x, 0);
      const Matrix<T> y = placed(first.y, Operands - 1);
      Across<T> rows = first;
      for (Index at = part[1].begin; at < part[1].end; at += rows.count) {
        const Index left = part[1].end - at;
        rows.count = left >= kernels.width ? kernels.width : std::min(left, kernels.lanes);
        rows.x = in_place ? x.from(0, at) : panel;
        rows.y = in_place ? y.from(0, at) : panel;
        if constexpr (Operands > 2) rows.gamma = placed(first.gamma, 1).from(0, at);
        if constexpr (Operands > 3) rows.beta = placed(first.beta, 2).from(0, at);
        if (!in_place) kernels.copy(x.from(0, at), panel, rows.length, rows.count);
        [[maybe_unused]] const bool done = kernel(rows);
        if constexpr (Kind != OpKind::Softmax) {
          if (!done) normalise_scalar<Kind>(rows);
        }
        if (!in_place) kernels.copy(panel, y.from(0, at), rows.length, rows.count);
      }
    });
  });
}

}  // namespace kdispatch::detail
