// Plans a checked conversion, and hands its last two axes to a kernel as matrices.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "kdispatch/detail/base/row_layout.hpp"
#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch::detail {

namespace common {

template <class From, class To>
void convert(Matrix<const From> from, Matrix<To> to, Index rows, Index cols) {
  for (Index row = 0; row < rows; ++row) {
    for (Index col = 0; col < cols; ++col) to(row, col) = static_cast<To>(from(row, col));
  }
}

}  // namespace common

template <class From, class To>
using ConvertKernel = void (*)(Matrix<const From> from, Matrix<To> to, Index rows, Index cols);

template <class From, class To, std::size_t Rank>
void convert_matrices(RowLayout<Rank, 2> layout, const From* from, To* to,
                      ConvertKernel<From, To> kernel, Workers workers) {
  layout.lengthen_rows();
  const Index rows = std::exchange(layout.extents[Rank - 2], 1);
  const Index cols = layout.cols();
  const Index matrices = layout.rows();
  workers.run([&](int worker) {
    Range my_matrices{0, matrices};
    Range my_rows{0, rows};
    Range my_cols{0, cols};
    Range& cut = matrices >= 8 * Index{workers.count} ? my_matrices
                 : rows >= 8 * Index{workers.count}   ? my_rows
                                                      : my_cols;
    cut = even_part(cut.size(), workers.count, worker);
    if (cut.empty()) return;
    layout.for_each_row(my_matrices, [&](const auto& offsets) {
      const auto part = [&]<class T>(T* data, std::size_t side) {
        const Matrix<T> whole{data + offsets[side], layout.strides[side][Rank - 2],
                              layout.col_stride(side)};
        return whole.from(my_rows.begin, my_cols.begin);
      };
      kernel(part(from, 0), part(to, 1), my_rows.size(), my_cols.size());
    });
  });
}

template <class From, class To, class D, std::size_t Rank>
void run_convert(const D& dispatcher, const std::type_identity_t<View<const From, Rank>>& from,
                 const View<To, Rank>& to) {
  using B = std::conditional_t<Half<From>, From, To>;
  const CallLog log;
  const RowLayout<Rank, 2> layout{to.extents(), {from.strides(), to.strides()}};
  const RowProblem problem{OpKind::Convert, layout.rows(), layout.cols(), element_type_of<B>};
  const Plan plan = plan_here(dispatcher, problem);

  constexpr Reach reach = reach_of<D>(OpKind::Convert, row_paths);
  ConvertKernel<From, To> kernel = nullptr;
  if constexpr (reach.common) kernel = common::convert<From, To>;
  if constexpr (reach.simd) {
    if (!reach.common || plan.path == Path::Simd) {
      const HalfKernels<B>& kernels = half_kernels<B>(this_process().machine.isa);
      if constexpr (Half<From>) kernel = kernels.widen;
      if constexpr (Half<To>) kernel = kernels.narrow;
    }
  }
  if (!to.empty()) {
    convert_matrices(layout, from.data(), to.data(), kernel, workers_for(dispatcher, plan.threads));
  }
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
