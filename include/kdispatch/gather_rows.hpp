#pragma once

#include <cstdint>
#include <type_traits>

#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/detail/weights/columns.hpp"
#include "kdispatch/packed_weights.hpp"
#include "kdispatch/quantized_weights.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

namespace detail {

template <class Expected, class Contents, class Integer, class Out>
void gather_columns(const Contents& matrix, const View<Integer, 1>& indices,
                    const View<Out, 2>& out) {
  static_assert(std::integral<Integer> && !InputOf<Integer, bool>,
                "kdispatch: gather_rows takes indices of an integer type");
  static_assert(InputOf<Out, Expected>,
                "kdispatch: gather_rows writes float from 16-bit and quantized weights, and "
                "otherwise the weights' own type");
  check_extents("gather_rows", "out", out, {indices.size(), matrix.k});
  check_writable("gather_rows", "out", out);
  check_apart("gather_rows", "out", out, "indices", indices);
  for (Index i = 0; i < indices.size(); ++i) {
    // A negative index becomes a huge one.
    if (static_cast<std::uint64_t>(+indices(i)) >= static_cast<std::uint64_t>(matrix.n)) {
      fail("gather_rows: indices(", i, ") is ", +indices(i), ", but the table has ", matrix.n,
           " rows");
    }
  }
  if (out.empty()) return;
  for (Index i = 0; i < indices.size(); ++i) {
    read_column(matrix, static_cast<Index>(+indices(i)), &out(i, 0), out.stride(1));
  }
}

}  // namespace detail

/// Looks up rows of the [n, k] table whose `transposed()` was packed: out[i] is column indices[i]
/// of B. So one copy of a tied embedding serves both the look-up and the output layer.
template <class T, class Integer, class Out>
void gather_rows(const PackedWeights<T>& weights, const View<Integer, 1>& indices,
                 const View<Out, 2>& out) {
  detail::gather_columns<std::conditional_t<detail::Half<T>, float, T>>(
      detail::Access::contents(weights), indices, out);
}

template <class Integer, class Out>
void gather_rows(const QuantizedWeights& weights, const View<Integer, 1>& indices,
                 const View<Out, 2>& out) {
  detail::gather_columns<float>(detail::Access::contents(weights), indices, out);
}

}  // namespace kdispatch
