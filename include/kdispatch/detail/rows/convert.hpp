// The checks and the driver of `convert` and `copy`. The driver merges the axes that are contiguous
// in both views, and passes the last two that remain to a kernel as matrices. The kernel gets two
// axes, not one row, so that it can transpose in tiles when the views' layouts differ.
#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/base/row_layout.hpp"
#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/rows/copy.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

template <class From, class To, std::size_t Rank>
void convert_matrices(RowLayout<Rank, 2> layout, const From* from, To* to, ConvertKernel<To> kernel,
                      Index tasks, Workers workers) {
  layout.coalesce_axes();
  const Index rows = std::exchange(layout.extents[Rank - 2], 1);
  const Index cols = layout.cols();
  const Index matrices = layout.rows();
  workers.for_each(tasks, [&](Index task, int /*worker*/) {
    const std::array<Range, 3> mine = part_of<3>({matrices, rows, cols}, tasks, task);
    if (mine[1].empty() || mine[2].empty()) return;
    layout.for_each_row(mine[0], [&](const auto& offsets) {
      const auto part = [&]<class T>(T* data, std::size_t side) {
        const Matrix<T> whole{data + offsets[side], layout.strides[side][Rank - 2],
                              layout.col_stride(side)};
        return whole.from(mine[1].begin, mine[2].begin);
      };
      kernel(part(from, 0), part(to, 1), mine[1].size(), mine[2].size());
    });
  });
}

/// Picks the kernel for a plan. A copy has a SIMD kernel only for floats, where it speeds up
/// transposes.
template <OpKind Kind, class From, class To, class D>
ConvertKernel<To> convert_kernel(const Call<D>& call, const Plan& plan) {
  constexpr PathSet paths = Call<D>::paths(Kind, row_paths);
  if constexpr (paths.simd && (std::same_as<From, float> || std::same_as<To, float>)) {
    if (!paths.common || plan.path == Path::Simd) {
      if constexpr (Half<From>) return half_kernels<From>(call.machine.isa).widen;
      if constexpr (Half<To>) return half_kernels<To>(call.machine.isa).narrow;
      if constexpr (std::same_as<From, To>) return copy_kernel<To>(call.machine.isa);
    }
  }
  return common::convert<From, To>;
}

template <OpKind Kind, class From, class To, class D, std::size_t Rank>
void convert_checked(const Call<D>& call, const std::type_identity_t<View<const From, Rank>>& from,
                     const View<To, Rank>& to) {
  using B = std::conditional_t<Half<From>, From, To>;
  const CallLog log(call);
  const RowLayout<Rank, 2> layout{to.extents(), {from.strides(), to.strides()}};
  const RowProblem problem{Kind, layout.rows(), layout.cols(), element_type_of<B>};
  const Plan plan = call.plan(problem);
  const ConvertKernel<To> kernel = convert_kernel<Kind, From, To>(call, plan);
  if (!to.empty()) {
    convert_matrices(layout, from.data(), to.data(), kernel, plan.tasks, call.workers(plan));
  }
  log.finish(problem, plan);
}

/// Constrains the public `convert`, so that it does not compete with a program's own function of
/// that name for other types.
template <class From, class To>
concept EitherHalf = Half<std::remove_const_t<From>> || Half<std::remove_const_t<To>>;

template <class D, class From, class To, std::size_t Rank>
void run_convert(const Call<D>& call, const View<From, Rank>& from, const View<To, Rank>& to) {
  using Source = std::remove_const_t<From>;
  constexpr bool supported =
      (std::same_as<Source, float> && Half<To>) || (Half<Source> && std::same_as<To, float>);
  static_assert(supported || std::is_const_v<To>,
                "kdispatch: convert takes float on one side, and bfloat16 or float16 on the other");
  check_extents("convert", "to", to, from.extents());
  check_writable("convert", "to", to);
  check_apart("convert", "to", to, "from", from);
  if constexpr (supported) {
    constexpr std::size_t rank = std::max<std::size_t>(Rank, 2);
    convert_checked<OpKind::Convert, Source>(call, with_rank<rank>(from), with_rank<rank>(to));
  }
}

template <class D, class From, class T, std::size_t Rank>
void run_copy(const Call<D>& call, const View<From, Rank>& from, const View<T, Rank>& to) {
  if (!check_copy(from, to)) return;
  constexpr std::size_t rank = std::max<std::size_t>(Rank, 2);
  if constexpr (InputOf<From, T>)
    convert_checked<OpKind::Copy, T>(call, with_rank<rank>(from), with_rank<rank>(to));
}

}  // namespace kdispatch::detail
