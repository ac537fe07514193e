// Attention for few queries. The query heads that share a KV head are stacked as the rows of one
// small product, so K and V are read once for all of them. It always goes by chunks, so the
// threads never change a result.
#pragma once

#include <algorithm>

#include "kdispatch/detail/attention/chunks.hpp"
#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// One worker's share of the decode kernel.
template <class T, class B>
class Decode {
 public:
  Decode(Carver& carver, const Attention<B>& attention, Isa isa, Index rows, bool prefetches)
      : attention_(attention),
        matmul_(matmul_kernels<T>(isa)),
        cache_kernels_(stream_kernels<T, B>(isa)),
        kernels_(attention_kernels<T>(isa)),
        dim_(attention.problem.head_dim),
        value_dim_(attention.problem.value_dim),
        values_ahead_(prefetches ? 1 + 1024 / std::max<Index>(value_dim_ * sizeof(B), 1) : 0),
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
    finish_chunks<T>(attention_, group, all_rows, [&](Index chunk, Range keys) {
      return attend(group, rows, keys, chunk == 0 ? total_ : part_);
    });
  }

  /// Some keys of rows that are real, into the `PartialSoftmax` at `memory`.
  void run_chunk(const HeadGroup<B>& group, Range rows, Range keys, T* memory) const {
    load_queries(group, rows);
    attend(group, rows, keys, memory);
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
        kernels.sweep({rows.size(), value_dim_, keys.size(), scores, v, state.values(),
                       v.row != value_dim_, false, values_ahead_ * v.row});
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
    const KeyRun run = group.run_of(row);
    if (!run.plain) {
      attention_.write_addends(group.batch, row.head, row.query, keys, addends_);
      kernels_.add_or_hide(scores, addends_, 1, keys.size());
    }
    hide_outside(run.keys, keys, scores);
  }

  const Attention<B>& attention_;
  const MatmulKernels<T>& matmul_;
  const StreamKernels<T, B>& cache_kernels_;
  const AttentionKernels<T>& kernels_;
  Index dim_;
  Index value_dim_;
  Index values_ahead_;  ///< how many rows of V ahead it prefetches

  T* queries_;
  T* scores_;
  T* addends_;
  T* copy_;
  T* total_;
  T* part_;
};

}  // namespace kdispatch::detail
