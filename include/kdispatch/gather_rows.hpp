#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cstdint>
#include <type_traits>

#include "kdispatch/detail/weights/columns.hpp"
#include "kdispatch/packed_weights.hpp"
#include "kdispatch/quantized_weights.hpp"
#include "kdispatch/view.hpp"
#include "kdispatch/weights.hpp"

namespace kdispatch {

/// Looks up rows of the [n, k] table whose `transposed()` was packed: out[i] is column indices[i]
/// of B. So one copy of a tied embedding serves both the look-up and the output layer.
template <class T, class Integer, class Out>
void gather_rows(const PackedWeights<T>& weights, const View<Integer, 1>& indices,
                 const View<Out, 2>& out) {
  detail::gather_columns<T>(detail::Access::contents(weights), indices, out);
}

template <class Integer, class Out>
void gather_rows(const QuantizedWeights& weights, const View<Integer, 1>& indices,
                 const View<Out, 2>& out) {
  detail::gather_columns<std::byte>(detail::Access::contents(weights), indices, out);
}

template <class Integer, class Out>
void gather_rows(const Weights& weights, const View<Integer, 1>& indices, const View<Out, 2>& out) {
  detail::gather_joined(detail::Access::contents(weights), indices, out);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
