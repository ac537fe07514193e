// A copy is a conversion that keeps the type.
#pragma once

#include <algorithm>

#include "kdispatch/detail/rows/convert.hpp"

namespace kdispatch::detail {

template <class D, class From, class T, std::size_t Rank>
void run_copy(const Call<D>& call, const View<From, Rank>& from, const View<T, Rank>& to) {
  using Element = std::remove_const_t<T>;
  static_assert(InputOf<From, Element>, "kdispatch: copy does not convert elements");
  check_extents("copy", "to", to, from.extents());
  check_writable("copy", "to", to);
  check_apart_or_same("copy", "to", to, "from", from);
  if constexpr (InputOf<From, T>) {
    constexpr std::size_t rank = std::max<std::size_t>(Rank, 2);
    if (!coincide(to, from))
      convert_checked<OpKind::Copy, Element>(call, with_rank<rank>(from), with_rank<rank>(to));
  }
}

}  // namespace kdispatch::detail
