#pragma once

#include "kdispatch/detail/rows/copy.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// Copies between views of equal extents and any strides, on the caller's thread.
template <class From, class T, std::size_t Rank>
void copy(const View<From, Rank>& from, const View<T, Rank>& to) {
  detail::run_copy(from, to);
}

}  // namespace kdispatch
