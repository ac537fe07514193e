// Attention for few queries. The query heads that share a KV head are stacked as the rows of one
// small product, so K and V are read once for all of them. Long caches are cut into chunks whose
// size depends on the length alone, and merged in order: the threads never change a result.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "kdispatch/detail/attention/attention.hpp"
#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// Chunk `index` of `keys`; empty past the last.
constexpr Range decode_chunk(Range keys, Index index) {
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

/// One worker's share of the decode kernel.
template <class T, class B>
class Decode {
 public:
  Decode(Carver& carver, const Attention<B>& attention, Isa isa, Index rows)
      : attention_(attention),
        matmul_(matmul_kernels<T>(isa)),
        cache_kernels_(stream_kernels<T, B>(isa)),
        kernels_(attention_kernels<T>(isa)),
        dim_(attention.problem.head_dim),
        value_dim_(attention.problem.value_dim),

        queries_(carver.take<T>(rows * dim_)),
        scores_(carver.take<T>(rows * key_block)),
        addends_(carver.take<T>(key_block)),
        copy_(carver.take<T>(attention.k.strides()[3] == 1 && attention.v.strides()[3] == 1
                                 ? 0
                                 : key_block * std::max(dim_, value_dim_))),
        total_(carver.take<T>(PartialSoftmax<T>::elements(rows, value_dim_))),
        part_(carver.take<T>(PartialSoftmax<T>::elements(rows, value_dim_))) {}

  /// All of `all_rows`' keys on this worker.
  void run(const HeadGroup<B>& group, Range all_rows) const {
    const Range rows = group.real(all_rows);
    load_queries(group, rows);
    finish(group, all_rows, [&](Index chunk, Range keys) {
      return attend(group, rows, keys, chunk == 0 ? total_ : part_);
    });
  }

  /// One chunk of the keys, into `memory`.
  void run_chunk(const HeadGroup<B>& group, Range all_rows, Index chunk, T* memory) const {
    const Range rows = group.real(all_rows);
    if (rows.empty()) return;
    const Range keys = decode_chunk(group.visible(rows), chunk);
    if (keys.empty() && chunk > 0) return;
    load_queries(group, rows);
    attend(group, rows, keys, memory);
  }

  /// Merges each `partial(chunk, keys)` into the first, and writes the output.
  template <class Partial>
  void finish(const HeadGroup<B>& group, Range all_rows, const Partial& partial) const {
    group.zero_padding(attention_, all_rows);
    const Range rows = group.real(all_rows);
    if (rows.empty()) return;
    const Range keys = group.visible(rows);
    const PartialSoftmax<T> total = partial(0, decode_chunk(keys, 0));
    for (Index chunk = 1; !decode_chunk(keys, chunk).empty(); ++chunk) {
      total.merge(partial(chunk, decode_chunk(keys, chunk)));
    }
    group.for_each(rows, [&](Index i, QueryRow row) {
      const RunningSoftmax<T> state = total.row(i);
      const T share = *state.sum == 0 ? 0 : 1 / *state.sum;
      const Matrix<T> out = head_of(attention_.out, group.batch, row.head).from(row.query, 0);
      for (Index j = 0; j < value_dim_; ++j) out(0, j) = state.values[j] * share;
    });
  }

 private:
  /// Long enough for the kernels' streams through K and V to reach the memory's speed.
  static constexpr Index key_block = least_decode_chunk;

  void load_queries(const HeadGroup<B>& group, Range rows) const {
    const T scale = attention_.scale;
    group.for_each(rows, [&](Index i, QueryRow row) {
      const Matrix<const T> q = head_of(attention_.q, group.batch, row.head).from(row.query, 0);
      for (Index j = 0; j < dim_; ++j) queries_[i * dim_ + j] = q(0, j) * scale;
    });
  }

  /// Calls `body(kernels, rows)` on `count` rows of K or V, or on a copy of them whose elements are
  /// contiguous, with the kernels that read that type.
  template <class Body>
  void with_contiguous(Matrix<const B> rows, Index count, Index dim, const Body& body) const {
    if (rows.col == 1 || dim == 0) return body(cache_kernels_, rows);
    const Matrix<T> copy{copy_, dim, 1};
    if constexpr (Half<B>) {
      cache_kernels_.widen(rows, copy, count, dim);
    } else {
      cache_kernels_.copy(rows, copy, count, dim);
    }
    body(matmul_, Matrix<const T>(copy));
  }

  PartialSoftmax<T> attend(const HeadGroup<B>& group, Range rows, Range chunk, T* memory) const {
    const PartialSoftmax<T> state(memory, rows.size(), value_dim_);
    state.clear();
    const Matrix<const T> queries{queries_, dim_, 1};
    const Matrix<T> scores{scores_, key_block, 1};
    for (Index first = chunk.begin; first < chunk.end; first += key_block) {
      const Range keys{first, std::min(first + key_block, chunk.end)};
      const auto score = [&](const auto& kernels, auto k) {
        kernels.dot(
            {rows.size(), keys.size(), dim_, queries, k.transposed(), scores, k.row != dim_});
      };
      const auto add_values = [&](const auto& kernels, auto v) {
        kernels.sweep(
            {rows.size(), value_dim_, keys.size(), scores, v, state.values(), v.row != value_dim_});
      };

      with_contiguous(group.k.from(first, 0), keys.size(), dim_, score);
      group.for_each(rows, [&](Index i, QueryRow row) {
        adjust(group, row, keys, &scores(i, 0));
        kernels_.weigh_row(&scores(i, 0), keys.size(), state.row(i));
      });
      with_contiguous(group.v.from(first, 0), keys.size(), value_dim_, add_values);
    }
    return state;
  }

  /// Softcap, bias and masks for one query.
  void adjust(const HeadGroup<B>& group, QueryRow row, Range keys, T* scores) const {
    if (attention_.softcap > 0) kernels_.softcap(scores, 1, keys.size(), attention_.softcap);
    if (attention_.has_addends()) {
      attention_.write_addends(group.batch, row.head, row.query, keys, addends_);
      kernels_.add_or_hide(scores, addends_, 1, keys.size());
    }
    hide_outside(group.sequence.visible(row.query), keys, scores);
  }

  const Attention<B>& attention_;
  const MatmulKernels<T>& matmul_;
  const StreamKernels<T, B>& cache_kernels_;
  const AttentionKernels<T>& kernels_;
  Index dim_;
  Index value_dim_;

  T* queries_;
  T* scores_;
  T* addends_;
  T* copy_;
  T* total_;
  T* part_;
};

template <class T, class B>
[[gnu::noinline]] void sdpa_decode(const Attention<B>& attention, const SdpaPlan& plan, Isa isa,
                                   Workers workers) {
  const SdpaProblem& problem = attention.problem;
  const SdpaSchedule& schedule = plan.schedule;
  const Index chunks = schedule.chunks;
  const Index units = problem.batch * problem.kv_heads * schedule.blocks;
  const auto group_of = [&](Index unit) { return HeadGroup<B>(attention, unit / schedule.blocks); };
  const auto rows_of = [&](Index unit) {
    return Range{0, problem.queries * attention.group()}.from(
        unit % schedule.blocks * schedule.block_rows, schedule.block_rows);
  };
  const Index elements = PartialSoftmax<T>::elements(schedule.block_rows, problem.value_dim);
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return Decode<T, B>(carver, attention, isa, schedule.block_rows);
  });
  const Scratch shared(1, [&](Carver& carver) {
    return carver.take<T>(schedule.most_chunks > 1 ? units * schedule.most_chunks * elements : 0);
  });
  T* const partials = shared[0];
  if (chunks == 1) {
    return workers.for_each(
        units, [&](Index unit, int worker) { scratch[worker].run(group_of(unit), rows_of(unit)); });
  }
  workers.for_each(units * chunks, [&](Index task, int worker) {
    const Index unit = schedule.interleaved ? task % units : task / chunks;
    const Index chunk = schedule.interleaved ? task / units : task % chunks;
    scratch[worker].run_chunk(group_of(unit), rows_of(unit), chunk,
                              partials + (unit * chunks + chunk) * elements);
  });
  workers.at_most(units * chunks / most_decode_chunks).for_each(units, [&](Index unit, int worker) {
    const HeadGroup<B> group = group_of(unit);
    scratch[worker].finish(group, rows_of(unit), [&](Index chunk, Range /*keys*/) {
      return PartialSoftmax<T>(partials + (unit * chunks + chunk) * elements,
                               group.real(rows_of(unit)).size(), problem.value_dim);
    });
  });
}

}  // namespace kdispatch::detail
