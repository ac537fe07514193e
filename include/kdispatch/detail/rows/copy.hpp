// Copies and conversions in scalar C++. They serve `Path::Common`, the element types that have no
// SIMD kernel, and the `copy` that takes no dispatcher and so needs no kernels or threads.
#pragma once

#include <algorithm>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/base/row_layout.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

namespace common {

template <class From, class To>
void convert(AnyMatrix from, Matrix<To> to, Index rows, Index cols) {
  for (Index row = 0; row < rows; ++row) {
    const Matrix<const From> source = from.as<From>().from(row, 0);
    if constexpr (std::same_as<From, To>) {
      if (source.col == 1 && to.col == 1) {
        std::copy_n(source.data, cols, to.from(row, 0).data);
        continue;
      }
    }
    for (Index col = 0; col < cols; ++col) to(row, col) = static_cast<To>(source(0, col));
  }
}

}  // namespace common

/// Checks the arguments of `copy`. Returns true if there is anything to copy.
template <class From, class T, std::size_t Rank>
bool check_copy(const View<From, Rank>& from, const View<T, Rank>& to) {
  static_assert(InputOf<From, std::remove_const_t<T>>, "kdispatch: copy does not convert elements");
  check_extents("copy", "to", to, from.extents());
  check_writable("copy", "to", to);
  check_apart_or_same("copy", "to", to, "from", from);
  return !to.empty() && !coincide(to, from);
}

template <class From, class T, std::size_t Rank>
void copy_scalar(const View<From, Rank>& from, const View<T, Rank>& to) {
  if (!check_copy(from, to)) return;
  constexpr std::size_t rank = std::max<std::size_t>(Rank, 1);
  const auto target = with_rank<rank>(to);
  RowLayout<rank, 2> layout{target.extents(), {with_rank<rank>(from).strides(), target.strides()}};
  layout.coalesce_axes();
  layout.for_each_row({0, layout.rows()}, [&](const auto& offsets) {
    common::convert<T, T>(Matrix<const T>{from.data() + offsets[0], 0, layout.col_stride(0)},
                          {to.data() + offsets[1], 0, layout.col_stride(1)}, 1, layout.cols());
  });
}

}  // namespace kdispatch::detail
