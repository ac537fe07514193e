// The driver that softmax, the norms and the elementwise ops share. Their kernels take one
// contiguous row, while callers pass views of any rank and strides. The driver plans the call,
// divides the rows among the threads, and copies strided rows through scratch. If the plan puts a
// row in each vector lane, the driver hands over to across.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "kdispatch/base/row_layout.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/rows/across.hpp"
#include "kdispatch/detail/rows/common.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

template <class T>
inline constexpr RowKernels<T> common_row_table{common::softmax<T>,
                                                common::layer_norm<T>,
                                                common::rms_norm<T>,
                                                common::activate<T>,
                                                common::combine<OpKind::Add, T>,
                                                common::combine<OpKind::Subtract, T>,
                                                common::combine<OpKind::Multiply, T>,
                                                common::combine<OpKind::Divide, T>};

/// Calls `kernel(inputs, output, count)` on contiguous rows, or on pieces of them if the op is
/// elementwise. The output is the layout's last operand.
template <OpKind Kind, class T, std::size_t Rank, std::size_t Inputs, class Kernel>
void map_rows(RowLayout<Rank, Inputs + 1> layout, std::array<const T*, Inputs> inputs, T* output,
              Index tasks, Workers workers, const Kernel& kernel) {
  constexpr bool elementwise = is_elementwise(Kind);
  if (elementwise) layout.coalesce_axes();
  const Index rows = layout.rows();
  const Index cols = layout.cols();
  // An `Operand` may repeat one value, but a kernel's x and y must be contiguous.
  const auto is_copied = [&](std::size_t i) {
    const bool is_operand = i < Inputs && (i > 0 || is_arithmetic(Kind));
    return layout.col_stride(i) != 1 && !(is_operand && layout.col_stride(i) == 0);
  };
  bool contiguous = true;
  for (std::size_t i = 0; i <= Inputs; ++i) contiguous &= !is_copied(i);
  const Index piece = elementwise ? std::min<Index>(cols, 4096) : cols;
  const Scratch scratch(workers.count, [&](Carver& carver) {
    std::array<T*, Inputs + 1> copies{};
    for (std::size_t i = 0; i <= Inputs; ++i) {
      if (is_copied(i)) copies[i] = carver.take<T>(piece);
    }
    return copies;
  });

  workers.for_each(tasks, [&](Index task, int worker) {
    const auto copies = scratch[worker];
    const auto part = elementwise ? part_of<2>({rows, cols}, tasks, task)
                                  : std::array{even_part(rows, tasks, task), Range{0, cols}};
    const Range my_cols = part[1];
    if (contiguous) {
      return layout.for_each_row(part[0], [&, first = my_cols.begin,
                                           count = my_cols.size()](const auto& offsets) {
        std::array<Operand<T>, Inputs> from{};
        for (std::size_t i = 0; i < Inputs; ++i)
          from[i] = {inputs[i] + (offsets[i] + first * layout.col_stride(i)), layout.col_stride(i)};
        kernel(from, output + (offsets[Inputs] + first), count);
      });
    }
    layout.for_each_row(part[0], [&](const auto& offsets) {
      for (Index col = my_cols.begin; col < my_cols.end; col += piece) {
        const Index count = std::min(piece, my_cols.end - col);
        std::array<Operand<T>, Inputs> from{};
        for (std::size_t i = 0; i < Inputs; ++i) {
          const Index stride = layout.col_stride(i);
          from[i] = {inputs[i] + (offsets[i] + col * stride), stride};
          if (!is_copied(i)) continue;
          for (Index j = 0; j < count; ++j) copies[i][j] = from[i][j];
          from[i] = {copies[i], 1};
        }
        const Index stride = layout.col_stride(Inputs);
        T* const to = output + (offsets[Inputs] + col * stride);
        kernel(from, stride == 1 ? to : copies[Inputs], count);
        for (Index j = 0; j < count && stride != 1; ++j) to[j * stride] = copies[Inputs][j];
      }
    });
  });
}

/// Plans a checked row op and runs `kernel(table, inputs, output, count)` over it. The inputs have
/// the output's extents. A norm's `kernel` is a `NormKernel`.
template <OpKind Kind, class D, class T, std::size_t Rank, class Kernel, class... Inputs>
void run_rows(const Call<D>& call, const View<T, Rank>& output, const Kernel& kernel,
              const Inputs&... inputs) {
  static_assert(Real<T>, "kdispatch: row kernels take float or double");
  static_assert(Rank >= 1, "kdispatch: row kernels need an axis to work along");
  static_assert((std::convertible_to<Inputs, View<const T, Rank>> && ...),
                "kdispatch: a row kernel's operands must have one element type");
  const CallLog log(call);
  const RowLayout<Rank, sizeof...(Inputs) + 1> layout{output.extents(),
                                                      {inputs.strides()..., output.strides()}};
  const RowProblem problem{Kind, layout.rows(), layout.cols(), element_type_of<T>};
  const std::array<const T*, sizeof...(Inputs)> data{inputs.data()...};
  constexpr PathSet paths = Call<D>::paths(Kind, row_paths);
  constexpr bool may_go_across = paths.simd && Rank > 1 && !is_elementwise(Kind);
  [[maybe_unused]] RowLayout<Rank, sizeof...(Inputs) + 1> starts{};
  RowFacts facts{0};
  if (may_go_across && problem.rows > 1) {
    starts = row_starts(layout);
    facts = facts_of(starts);
  }
  const RowPlan plan = call.plan(problem, facts);
  if constexpr (may_go_across) {
    if (plan.across) {
      const auto column = [&](std::size_t i) {
        return i < data.size() ? Matrix<const T>{data[i], layout.col_stride(i)} : Matrix<const T>{};
      };
      const Matrix<T> y{output.data(), layout.col_stride(data.size())};
      Across<T> first{problem.cols, 0, column(0), y, column(1), column(2)};
      if constexpr (Kind != OpKind::Softmax) first.epsilon = kernel.epsilon;
      map_across<Kind>(starts, first, across_kernels<T>(call.machine.isa), plan.tasks,
                       call.workers(plan));
      return log.finish(problem, plan);
    }
  }

  const RowKernels<T>* table = nullptr;
  if constexpr (paths.common) table = &common_row_table<T>;
  if constexpr (paths.simd) {
    if (!paths.common || plan.path == Path::Simd) table = &row_kernels<T>(call.machine.isa);
  }
  if (!output.empty()) {
    map_rows<Kind>(layout, data, output.data(), plan.tasks, call.workers(plan),
                   [&](const auto& from, T* to, Index count) { kernel(*table, from, to, count); });
  }
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
