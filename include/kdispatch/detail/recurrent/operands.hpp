// How the drivers of the recurrent ops reach one sequence's tokens and its state.
#pragma once

#include <cstddef>

#include "kdispatch/detail/attention/sequences.hpp"
#include "kdispatch/detail/kernels/convert.hpp"

namespace kdispatch::detail {

/// The [tokens, dim] of one sequence, in a view of [batch, tokens, dim] or of
/// [batch, heads, tokens, dim]. A single column counts as contiguous.
template <class T, std::size_t Rank>
Matrix<T> tokens_of(const View<T, Rank>& view, const Sequence& sequence, Index head = 0) {
  if (view.empty()) return {};
  const auto& strides = view.strides();
  return Matrix<T>{view.data() + sequence.batch * strides[0] + head * strides[1], strides[Rank - 2],
                   view.extents()[Rank - 1] > 1 ? strides[Rank - 1] : 1}
      .from(sequence.first_query, 0);
}

/// Copies `state_of(slot)` to `to`. For a slot of -1, it writes zeros.
template <class StateOf>
void load_state(ConvertKernel<float> copy, Index slot, const StateOf& state_of, Matrix<float> to,
                Index rows, Index cols) {
  if (slot < 0) return set_to_zero(to, rows, cols);
  if (cols > 0) copy(state_of(slot), to, rows, cols);
}

}  // namespace kdispatch::detail
