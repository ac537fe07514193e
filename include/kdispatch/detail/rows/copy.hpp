#pragma once

#include <algorithm>

#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/detail/base/row_layout.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch::detail {

template <class From, class T, std::size_t Rank>
void run_copy(const View<From, Rank>& from, const View<T, Rank>& to) {
  static_assert(InputOf<From, std::remove_const_t<T>>, "kdispatch: copy does not convert elements");
  check_extents("copy", "to", to, from.extents());
  check_writable("copy", "to", to);
  check_apart_or_same("copy", "to", to, "from", from);
  if (to.empty() || coincide(to, from)) return;

  constexpr std::size_t rank = std::max<std::size_t>(Rank, 1);
  const auto target = with_rank<rank>(to);
  RowLayout<rank, 2> layout{target.extents(), {with_rank<rank>(from).strides(), target.strides()}};
  layout.lengthen_rows();
  const Index from_step = layout.col_stride(0);
  const Index to_step = layout.col_stride(1);
  layout.for_each_row({0, layout.rows()}, [&](const auto& offsets) {
    const T* const source = from.data() + offsets[0];
    T* const row = to.data() + offsets[1];
    if (from_step == 1 && to_step == 1) {
      std::copy_n(source, layout.cols(), row);
    } else {
      for (Index i = 0; i < layout.cols(); ++i) row[i * to_step] = source[i * from_step];
    }
  });
}

}  // namespace kdispatch::detail
