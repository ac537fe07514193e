// The checks and the driver of `gather_rows`. A table is a plain view, or the transpose of packed
// weights, whose columns are then its rows.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/rows/convert.hpp"
#include "kdispatch/detail/weights/columns.hpp"
#include "kdispatch/detail/weights/joined.hpp"

namespace kdispatch::detail {

/// Checks everything that does not depend on the kind of table. `table` is its [rows, cols].
template <class Integer, class Out>
RowProblem checked_gather(const Indices<2>& table, const View<Integer, 1>& indices,
                          const View<Out, 2>& out) {
  static_assert(std::integral<Integer> && !InputOf<Integer, bool>,
                "kdispatch: gather_rows takes indices of an integer type");
  check_extents("gather_rows", "out", out, {indices.size(), table[1]});
  check_writable("gather_rows", "out", out);
  check_apart("gather_rows", "out", out, "indices", indices);
  for (Index i = 0; i < indices.size(); ++i) {
    // A negative index becomes a huge one.
    if (static_cast<std::uint64_t>(+indices(i)) >= static_cast<std::uint64_t>(table[0])) {
      fail("gather_rows: indices(", i, ") is ", +indices(i), ", but the table has ", table[0],
           " rows");
    }
  }
  return {OpKind::GatherRows, indices.size(), table[1], element_type_of<Out>};
}

/// `reader_for(plan)` returns a function of a row and a place, which writes that row there.
template <class D, class Integer, class Out, class ReaderFor>
void gather_with(const Call<D>& call, const Indices<2>& table, const View<Integer, 1>& indices,
                 const View<Out, 2>& out, const ReaderFor& reader_for) {
  const CallLog log(call);
  const RowProblem problem = checked_gather(table, indices, out);
  const RowPlan plan = call.plan(problem);
  const auto read = reader_for(plan);
  call.workers(plan).for_each(out.empty() ? 0 : plan.tasks, [&](Index task, int /*worker*/) {
    const Range mine = even_part(indices.size(), plan.tasks, task);
    for (Index i = mine.begin; i < mine.end; ++i)
      read(static_cast<Index>(+indices(i)), matrix_of(out).from(i, 0));
  });
  log.finish(problem, plan);
}

template <class D, class B, class Integer, class Out>
void gather_from_view(const Call<D>& call, const View<const B, 2>& table,
                      const View<Integer, 1>& indices, const View<Out, 2>& out) {
  static_assert(InputOf<Out, B> || (Half<B> && InputOf<Out, float>),
                "kdispatch: gather_rows writes the table's own type, or float from 16-bit floats");
  check_apart("gather_rows", "out", out, "table", table);
  gather_with(call, table.extents(), indices, out, [&](const Plan& plan) {
    return [&, convert = convert_kernel<OpKind::GatherRows, B, Out>(call, plan)](Index row,
                                                                                 Matrix<Out> to) {
      convert(matrix_of(table).from(row, 0), to, 1, table.extents()[1]);
    };
  });
}

/// `B` is the element of the weights.
template <class B, class D, class Integer, class Out>
void gather_columns(const Call<D>& call, const PackedMatrix& matrix,
                    const View<Integer, 1>& indices, const View<Out, 2>& out) {
  static_assert(InputOf<Out, std::conditional_t<Half<B> || Coded<B>, float, B>>,
                "kdispatch: gather_rows writes float from 16-bit and quantized weights, and "
                "otherwise the weights' own type");
  const auto read = [&](Index col, Matrix<Out> to) {
    read_column<B>(matrix, {0, matrix.k}, col, to.data, to.col);
  };
  gather_with(call, {matrix.n, matrix.k}, indices, out, [&](const Plan& /*plan*/) { return read; });
}

template <class D, class Integer, class Out>
void gather_joined(const Call<D>& call, const JoinedWeights& weights,
                   const View<Integer, 1>& indices, const View<Out, 2>& out) {
  static_assert(InputOf<Out, float>, "kdispatch: gather_rows writes float from Weights");
  const auto read = [&](Index col, Matrix<Out> to) {
    const auto ends_before = [&](const WeightsPart& part) { return part.first + part.n <= col; };
    const auto part = std::partition_point(weights.parts.begin(), weights.parts.end(), ends_before);
    with_element(part->type, [&]<class B>(std::type_identity<B>) {
      read_column<B>(*part, {0, weights.k}, col - part->first, to.data, to.col);
    });
  };
  gather_with(call, {weights.n, weights.k}, indices, out,
              [&](const Plan& /*plan*/) { return read; });
}

}  // namespace kdispatch::detail
