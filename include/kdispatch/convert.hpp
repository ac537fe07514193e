#pragma once

#include <algorithm>
#include <concepts>
#include <type_traits>

#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/detail/rows/convert.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/float16.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

namespace detail {
/// Leaves the name free for a program's own conversions between other types.
template <class From, class To>
concept EitherHalf = Half<std::remove_const_t<From>> || Half<std::remove_const_t<To>>;
}  // namespace detail

/// Converts float to `bfloat16` or `float16`, or back, between views of equal extents and any
/// strides. Every path gives the bits of the scalar conversion.
template <detail::AnyDispatcher D, class From, class To, std::size_t Rank>
requires detail::EitherHalf<From, To>
void convert(const D& dispatcher, const View<From, Rank>& from, const View<To, Rank>& to) {
  using Source = std::remove_const_t<From>;
  constexpr bool supported = (std::same_as<Source, float> && detail::Half<To>) ||
                             (detail::Half<Source> && std::same_as<To, float>);
  static_assert(supported || std::is_const_v<To>,
                "kdispatch: convert takes float on one side, and bfloat16 or float16 on the other");
  detail::check_extents("convert", "to", to, from.extents());
  detail::check_writable("convert", "to", to);
  detail::check_apart("convert", "to", to, "from", from);
  if constexpr (supported) {
    constexpr std::size_t rank = std::max<std::size_t>(Rank, 2);
    detail::run_convert<Source>(dispatcher, detail::with_rank<rank>(from),
                                detail::with_rank<rank>(to));
  }
}

template <class From, class To, std::size_t Rank>
requires detail::EitherHalf<From, To>
void convert(const View<From, Rank>& from, const View<To, Rank>& to) {
  convert(Dispatcher<>{}, from, to);
}

}  // namespace kdispatch
