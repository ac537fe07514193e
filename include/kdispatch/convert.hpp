#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/copy.hpp"
#include "kdispatch/detail/rows/convert.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/float16.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// Converts float to `bfloat16` or `float16`, or back, between views of equal extents and any
/// strides. Every path gives the bits of the scalar conversion.
template <detail::AnyDispatcher D, class From, class To, std::size_t Rank>
requires detail::EitherHalf<From, To>
void convert(const D& dispatcher, const View<From, Rank>& from, const View<To, Rank>& to) {
  detail::run_convert(detail::Call(dispatcher), from, to);
}

template <class From, class To, std::size_t Rank>
requires detail::EitherHalf<From, To>
void convert(const View<From, Rank>& from, const View<To, Rank>& to) {
  convert(Dispatcher<>{}, from, to);
}

/// Copies between views of one element type, equal extents and any strides.
template <detail::AnyDispatcher D, class From, class T, std::size_t Rank>
void copy(const D& dispatcher, const View<From, Rank>& from, const View<T, Rank>& to) {
  detail::run_copy(detail::Call(dispatcher), from, to);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
