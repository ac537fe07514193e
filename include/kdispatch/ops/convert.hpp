// Copies, and conversions between element types.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kdispatch/detail/rows/convert.hpp"
#include "kdispatch/detail/rows/copy.hpp"
#include "kdispatch/detail/rows/quantize.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// Converts float to `bfloat16` or `float16`, or back, between views of equal extents and any
/// strides. Every path gives the bits of the scalar conversion.
template <detail::AnyDispatcher D, class From, class To, std::size_t Rank>
requires detail::EitherHalf<From, To>
void convert(const D& dispatcher, const View<From, Rank>& from, const View<To, Rank>& to) {
  detail::run_convert(detail::Call(dispatcher), from, to);
}

/// `convert` with the default dispatcher.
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

/// Copies between views of equal extents and any strides, on the caller's thread.
template <class From, class T, std::size_t Rank>
void copy(const View<From, Rank>& from, const View<T, Rank>& to) {
  detail::copy_scalar(from, to);
}

/// Rounds each row of `x`, along its last axis, to `codes` times a scale: its largest magnitude
/// over 127. `scales` is shaped like `x` without that axis. A row that is not finite gets a scale
/// of NaN.
template <detail::AnyDispatcher D, detail::InputOf<float> X, std::size_t Rank>
void quantize_rows(const D& dispatcher, const View<X, Rank>& x,
                   const View<std::int8_t, Rank>& codes, const View<float, Rank - 1>& scales) {
  detail::run_quantize_rows<Rank>(detail::Call(dispatcher), x, codes, scales);
}

/// `quantize_rows` with the default dispatcher.
template <detail::InputOf<float> X, std::size_t Rank>
void quantize_rows(const View<X, Rank>& x, const View<std::int8_t, Rank>& codes,
                   const View<float, Rank - 1>& scales) {
  quantize_rows(Dispatcher<>{}, x, codes, scales);
}

}  // namespace kdispatch
