// Looks up rows of a table, such as the embeddings of tokens.
#pragma once

#include "kdispatch/detail/rows/gather.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/ops/weights.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// out[i] is row indices[i] of `table`. A table of 16-bit floats may be gathered into floats.
template <detail::AnyDispatcher D, class T, class Integer, class Out>
void gather_rows(const D& dispatcher, const View<T, 2>& table, const View<Integer, 1>& indices,
                 const View<Out, 2>& out) {
  detail::gather_from_view(detail::Call(dispatcher), View<const T, 2>(table), indices, out);
}

/// Looks up rows of the [n, k] table whose `transposed()` was packed: out[i] is column indices[i]
/// of B. So one copy of a tied embedding serves both the look-up and the output layer.
template <detail::AnyDispatcher D, class T, class Integer, class Out>
void gather_rows(const D& dispatcher, const PackedWeights<T>& weights,
                 const View<Integer, 1>& indices, const View<Out, 2>& out) {
  detail::gather_columns<T>(detail::Call(dispatcher), detail::Access::contents(weights), indices,
                            out);
}

/// `gather_rows` from quantized weights, which it decodes to float.
template <detail::AnyDispatcher D, class Integer, class Out>
void gather_rows(const D& dispatcher, const QuantizedWeights& weights,
                 const View<Integer, 1>& indices, const View<Out, 2>& out) {
  detail::gather_columns<std::byte>(detail::Call(dispatcher), detail::Access::contents(weights),
                                    indices, out);
}

/// `gather_rows` from weights of any format, which it decodes to float.
template <detail::AnyDispatcher D, class Integer, class Out>
void gather_rows(const D& dispatcher, const Weights& weights, const View<Integer, 1>& indices,
                 const View<Out, 2>& out) {
  detail::gather_joined(detail::Call(dispatcher), detail::Access::contents(weights), indices, out);
}

/// `gather_rows` from any of those, on the caller's thread.
template <detail::AnyRhs Table, class Integer, class Out>
void gather_rows(const Table& table, const View<Integer, 1>& indices, const View<Out, 2>& out) {
  gather_rows(detail::Serial{}, table, indices, out);
}

}  // namespace kdispatch
