#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/detail/rows/copy.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// Copies between views of equal extents and any strides, on the caller's thread. The form that
/// takes a dispatcher is in convert.hpp, so that this header needs no dependency.
template <class From, class T, std::size_t Rank>
void copy(const View<From, Rank>& from, const View<T, Rank>& to) {
  detail::copy_plainly(from, to);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
