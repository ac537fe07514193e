// KV splits, as in flash-decoding. A long range of keys is divided into splits, each with an online
// softmax of its own, so that several threads can work on the same queries. The splits depend on
// the number of keys alone and are merged in order, so the result does not depend on which thread
// took which.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "kdispatch/detail/attention/careful.hpp"
#include "kdispatch/detail/attention/head_group.hpp"
#include "kdispatch/detail/kernels/attention.hpp"

namespace kdispatch::detail {

/// The keys in split `index` of `keys`. The range is empty past the last split.
constexpr Range keys_of_split(Range keys, Index index) {
  constexpr Index step = 64;
  const Index size =
      std::max(least_split_keys, round_up(ceil_div(keys.size(), most_kv_splits), step));
  return {keys.begin + index * size, std::min(keys.begin + (index + 1) * size, keys.end)};
}

/// The online softmax of some rows over one KV split. It lies in `partial_elements` floats: the
/// weighted values, then the maxima, then the sums.
class PartialSoftmax {
 public:
  PartialSoftmax(float* memory, Index rows, Index value_dim)
      : memory_(memory), rows_(rows), value_dim_(value_dim) {}

  Matrix<float> values() const { return {memory_, value_dim_, 1}; }
  OnlineSoftmax<float> row(Index i) const {
    float* const maxes = memory_ + rows_ * value_dim_;
    return {maxes + i, maxes + rows_ + i, memory_ + i * value_dim_, value_dim_};
  }

  void clear() const {
    std::fill_n(memory_, rows_ * (value_dim_ + 2), 0.0F);
    std::fill_n(row(0).max, rows_, std::numeric_limits<float>::lowest());
  }

  /// Adds the keys of `other` to this state. It is out of line so that every caller rounds alike.
  [[gnu::noinline]] void merge(const PartialSoftmax& other,
                               const AttentionKernels<float>& kernels) const {
    for (Index i = 0; i < rows_; ++i) {
      const OnlineSoftmax<float> mine = row(i);
      const OnlineSoftmax<float> theirs = other.row(i);
      const float max = std::max(*mine.max, *theirs.max);
      const float my_decay = std::exp(*mine.max - max);
      const float their_decay = std::exp(*theirs.max - max);
      *mine.max = max;
      *mine.sum = *mine.sum * my_decay + *theirs.sum * their_decay;
      kernels.blend(mine.values, my_decay, theirs.values, their_decay, mine.values, value_dim_);
    }
  }

 private:
  float* memory_;
  Index rows_;
  Index value_dim_;
};

/// Merges the states that `partial(split, keys)` returns, in order, and writes the output of the
/// query block.
template <class Partial>
void merge_splits(const Attention& attention, const AttentionToolbox& tools,
                  const QueryBlock& query_block, Range keys, const Partial& partial) {
  const AttentionKernels<float>& kernels = tools.softmax;
  const Sequence& sequence = query_block.first.sequence;
  const Index dim = attention.v.dim;
  const PartialSoftmax total = partial(0, keys_of_split(keys, 0));
  for (Index split = 1; !keys_of_split(keys, split).empty(); ++split)
    total.merge(partial(split, keys_of_split(keys, split)), kernels);
  const bool all_finite = tools.matmul.is_finite(total.values().data, query_block.all_rows() * dim);
  query_block.for_each([&](Index i, QueryRow row) {
    const OnlineSoftmax<float> state = total.row(i);
    const float sum = attention.conclude(sequence, row, *state.max, *state.sum);
    const float share = 1 / (sum == 0 ? 1 : sum);
    const Matrix<float> out = Attention::row_of(attention.out, sequence, row);
    if (out.col == 1) kernels.scale(state.values, nullptr, share, out.data, dim);
    for (Index j = 0; j < dim && out.col != 1; ++j) out(0, j) = state.values[j] * share;
    const bool finite = all_finite || tools.matmul.is_finite(state.values, dim);
    redo_if_in_doubt(finite ? sum : in_doubt, attention, tools.cache.widen, sequence, row);
  });
}

}  // namespace kdispatch::detail
