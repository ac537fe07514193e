#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cstddef>
#include <cstdint>

#include "kdispatch/detail/rows/top_k.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// The largest scores along the last axis, and their places: as many as the outputs hold. The
/// largest comes first, and the lower place on a tie. NaN ranks above everything.
template <detail::AnyDispatcher D, class X, class T, std::size_t Rank>
void top_k(const D& dispatcher, const View<X, Rank>& scores, const View<T, Rank>& values,
           const View<std::int64_t, Rank>& indices) {
  detail::run_top_k(detail::Call(dispatcher), scores, values, indices);
}

template <class X, class T, std::size_t Rank>
void top_k(const View<X, Rank>& scores, const View<T, Rank>& values,
           const View<std::int64_t, Rank>& indices) {
  top_k(Dispatcher<>{}, scores, values, indices);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
