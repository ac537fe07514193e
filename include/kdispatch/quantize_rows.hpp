#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cstddef>
#include <cstdint>

#include "kdispatch/detail/rows/quantize.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// Rounds each row of `x`, along its last axis, to `codes` times a scale: its largest magnitude
/// over 127. `scales` is shaped like `x` without that axis. A row that is not finite gets a scale
/// of NaN.
template <detail::AnyDispatcher D, detail::InputOf<float> X, std::size_t Rank>
void quantize_rows(const D& dispatcher, const View<X, Rank>& x,
                   const View<std::int8_t, Rank>& codes, const View<float, Rank - 1>& scales) {
  detail::run_quantize_rows<Rank>(detail::Call(dispatcher), x, codes, scales);
}

template <detail::InputOf<float> X, std::size_t Rank>
void quantize_rows(const View<X, Rank>& x, const View<std::int8_t, Rank>& codes,
                   const View<float, Rank - 1>& scales) {
  quantize_rows(Dispatcher<>{}, x, codes, scales);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
