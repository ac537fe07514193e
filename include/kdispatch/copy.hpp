#pragma once

#include "kdispatch/detail/rows/copy.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// Copies between views of one element type, equal extents and any strides. `convert` changes the
/// type.
template <detail::AnyDispatcher D, class From, class T, std::size_t Rank>
void copy(const D& dispatcher, const View<From, Rank>& from, const View<T, Rank>& to) {
  detail::run_copy(detail::Call(dispatcher), from, to);
}

/// On the caller's thread, in plain loops.
template <class From, class T, std::size_t Rank>
void copy(const View<From, Rank>& from, const View<T, Rank>& to) {
  copy(Dispatcher<Config{.path = Path::Common, .max_threads = 1}>{}, from, to);
}

}  // namespace kdispatch
