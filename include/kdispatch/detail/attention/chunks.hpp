// Long caches are cut into chunks whose size depends on the length alone, and merged in order.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "kdispatch/detail/attention/attention.hpp"
#include "kdispatch/detail/kernels/rows.hpp"

namespace kdispatch::detail {

/// Chunk `index` of `keys`; empty past the last.
constexpr Range key_chunk(Range keys, Index index) {
  const Index size =
      std::max(least_decode_chunk, round_up(ceil_div(keys.size(), most_decode_chunks), 64));
  return {keys.begin + index * size, std::min(keys.begin + (index + 1) * size, keys.end)};
}

/// The running softmax of some rows over some keys.
template <class T>
class PartialSoftmax {
 public:
  static Index elements(Index rows, Index value_dim) {
    return round_up(rows * (value_dim + 2), 16);
  }

  PartialSoftmax(T* memory, Index rows, Index value_dim)
      : memory_(memory), rows_(rows), value_dim_(value_dim) {}

  Matrix<T> values() const { return {memory_, value_dim_, 1}; }
  RunningSoftmax<T> row(Index i) const {
    T* const maxes = memory_ + rows_ * value_dim_;
    return {maxes + i, maxes + rows_ + i, memory_ + i * value_dim_, value_dim_};
  }

  void clear() const {
    std::fill_n(memory_, rows_ * (value_dim_ + 2), T{0});
    std::fill_n(row(0).max, rows_, std::numeric_limits<T>::lowest());
  }

  /// Takes in the keys of `other`. Out of line, so that every caller rounds alike.
  [[gnu::noinline]] void merge(const PartialSoftmax& other) const {
    for (Index i = 0; i < rows_; ++i) {
      const RunningSoftmax<T> mine = row(i);
      const RunningSoftmax<T> theirs = other.row(i);
      const T max = std::max(*mine.max, *theirs.max);
      const T my_decay = std::exp(*mine.max - max);
      const T their_decay = std::exp(*theirs.max - max);
      *mine.max = max;
      *mine.sum = *mine.sum * my_decay + *theirs.sum * their_decay;
      for (Index j = 0; j < value_dim_; ++j) {
        mine.values[j] = mine.values[j] * my_decay + theirs.values[j] * their_decay;
      }
    }
  }

 private:
  T* memory_;
  Index rows_;
  Index value_dim_;
};

/// Merges each `partial(chunk, keys)` into the first, and writes the output.
template <class T, class B, class Partial>
void finish_chunks(const Attention<B>& attention, const HeadGroup<B>& group, Range all_rows,
                   const Partial& partial) {
  group.zero_padding(attention, all_rows);
  const Range rows = group.real(all_rows);
  if (rows.empty()) return;
  const Range keys = group.sight(rows).any;
  const PartialSoftmax<T> total = partial(0, key_chunk(keys, 0));
  for (Index chunk = 1; !key_chunk(keys, chunk).empty(); ++chunk)
    total.merge(partial(chunk, key_chunk(keys, chunk)));
  group.for_each(rows, [&](Index i, QueryRow row) {
    const RunningSoftmax<T> state = total.row(i);
    const T share = *state.sum == 0 ? 0 : 1 / *state.sum;
    const Matrix<T> out = head_of(attention.out, group.batch, row.head).from(row.query, 0);
    for (Index j = 0; j < state.value_dim; ++j) out(0, j) = state.values[j] * share;
  });
}

}  // namespace kdispatch::detail
