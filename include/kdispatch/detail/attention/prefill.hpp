// Attention for many queries, by online softmax over blocks of keys. Queries lie in the vector
// lanes, so both products broadcast K and V from where they lie, and the softmax reduces nothing
// across lanes:
//
//   scores [keys, queries]   = K [keys, dim] * Q' [dim, queries]
//   output' [dim, queries]  += V' [dim, keys] * weights [keys, queries]
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "kdispatch/detail/attention/chunks.hpp"
#include "kdispatch/detail/base/prefetch.hpp"
#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// One worker's share of the prefill kernel. It is a template so that it compiles only if called.
template <class T, class B>
class Prefill {
 public:
  /// `rows` is the most that `run` will be given.
  Prefill(Carver& carver, const Attention<B>& attention, Isa isa, Index rows, bool prefetches)
      : attention_(attention),
        matmul_(matmul_kernels<T>(isa)),
        cache_kernels_(stream_kernels<T, B>(isa)),
        kernels_(attention_kernels<T>(isa)),
        prefetches_(prefetches),
        width_(matmul_.panel_width),
        key_block_(width_ > 16 ? 96 : 132),
        dim_(attention.problem.head_dim),
        value_dim_(attention.problem.value_dim),
        queries_(carver.take<T>(rows * dim_)),
        outputs_(carver.take<T>(rows * value_dim_)),
        maxes_(carver.take<T>(rows)),
        sums_(carver.take<T>(rows)),
        progress_(carver.take<Progress>(rows / width_)),
        scores_(carver.take<T>(key_block_ * width_)),
        addends_(carver.take<T>(attention.has_addends() ? key_block_ * width_ : 0)),
        keys_(carver.take<T>(Half<B> ? key_block_ * dim_ : 0)),
        values_(carver.take<T>(Half<B> || rows > width_ ? key_block_ * padded_stride<T>(value_dim_)
                                                        : 0)),
        loose_rows_(carver.take<T>(width_ * std::max({dim_, value_dim_, key_block_}))) {}

  void run(const HeadGroup<B>& group, Range all_rows) const {
    group.zero_padding(attention_, all_rows);
    const Range rows = group.real(all_rows);
    if (rows.empty()) return;
    accumulate(group, rows, group.sight(rows).any);
    for_each_panel(rows, [&](const Panel& panel) { finish(group, panel); });
  }

  /// Some keys of one panel of rows that are real, into the `PartialSoftmax` at `memory`.
  void run_chunk(const HeadGroup<B>& group, Range rows, Range keys, T* memory) const {
    accumulate(group, rows, keys);
    const PartialSoftmax<T> partial(memory, rows.size(), value_dim_);
    std::copy_n(maxes_, rows.size(), partial.row(0).max);
    std::copy_n(sums_, rows.size(), partial.row(0).sum);
    matmul_.copy({outputs_, 1, width_}, partial.values(), rows.size(), value_dim_);
  }

 private:
  static constexpr std::size_t widest_panel = 64;

  struct Progress {
    Sight sight;
    bool started;
  };

  struct Panel {
    Range rows;
    T* queries;
    RunningSoftmax<T> state;
    Progress* progress;
  };

  template <class Body>
  void for_each_panel(Range rows, const Body& body) const {
    Progress* progress = progress_;
    for (Index at = 0; at < rows.size(); at += width_) {
      body(Panel{rows.from(rows.begin + at, width_),
                 queries_ + at * dim_,
                 {maxes_ + at, sums_ + at, outputs_ + at * value_dim_, value_dim_},
                 progress++});
    }
  }

  void accumulate(const HeadGroup<B>& group, Range rows, Range keys) const {
    for_each_panel(rows, [&](const Panel& panel) { begin(group, panel); });
    // Blocks start at fixed multiples, so a query's result does not depend on its neighbours.
    for (Index first = round_down(keys.begin, key_block_); first < keys.end; first += key_block_) {
      const Range block{std::max(first, keys.begin), std::min(first + key_block_, keys.end)};
      if (block.empty()) break;
      const KeyBlock loaded = load(group, block, rows.size());
      for_each_panel(rows, [&](const Panel& panel) { attend(group, panel, loaded); });
    }
    for_each_panel(rows, [&](const Panel& panel) {
      if (!panel.progress->started) std::fill_n(panel.state.values, width_ * value_dim_, T{0});
    });
  }

  /// K and V from the first of `keys` on.
  struct KeyBlock {
    Range keys;
    Matrix<const T> k;
    Matrix<const T> v;
  };

  KeyBlock load(const HeadGroup<B>& group, Range keys, [[maybe_unused]] Index rows) const {
    const Matrix<const B> k = group.k.from(keys.begin, 0);
    const Matrix<const B> v = group.v.from(keys.begin, 0);
    // The tiles read in an order that the hardware does not prefetch.
    for (Index key = 0; key < keys.size() && prefetches_ && k.col == 1 && v.col == 1; ++key) {
      prefetch_run(&k(key, 0), dim_);
      prefetch_run(&v(key, 0), value_dim_);
    }
    // The tile walks down V's columns, which at a power-of-two stride share few cache sets.
    const Matrix<T> padded_values{values_, padded_stride<T>(value_dim_), 1};
    if constexpr (Half<B>) {
      const Matrix<T> dense_keys{keys_, dim_, 1};
      cache_kernels_.widen(k, dense_keys, keys.size(), dim_);
      cache_kernels_.widen(v, padded_values, keys.size(), value_dim_);
      return {keys, dense_keys, padded_values};
    } else {
      if (magnitude(v.row) * Index{sizeof(T)} <= 512 || rows <= 2 * width_) return {keys, k, v};
      cache_kernels_.copy(v, padded_values, keys.size(), value_dim_);
      return {keys, k, padded_values};
    }
  }

  void begin(const HeadGroup<B>& group, const Panel& panel) const {
    std::array<const T*, widest_panel> rows;  // NOLINT(*-member-init): filled as far as it is read
    const View<const T, 4>& q = attention_.q;
    const Index step = q.strides()[3];
    if (dim_ > 0) {
      group.for_each(panel.rows, [&](Index i, QueryRow row) {
        rows[i] = &q(group.batch, row.head, row.query, 0);
        if (step == 1 && prefetches_) prefetch_run(rows[i], dim_);
        if (step == 1) return;
        matmul_.copy({rows[i], 0, step}, {loose_rows_ + i * dim_, 0, 1}, 1, dim_);
        rows[i] = loose_rows_ + i * dim_;
      });
      kernels_.rows_to_panel(rows.data(), panel.rows.size(), dim_, attention_.scale, panel.queries);
    }
    *panel.progress = {group.sight(panel.rows), false};
    std::fill_n(panel.state.max, width_, std::numeric_limits<T>::lowest());
    std::fill_n(panel.state.sum, width_, T{0});
  }

  void attend(const HeadGroup<B>& group, const Panel& panel, const KeyBlock& block) const {
    const auto& [any, all, plain] = panel.progress->sight;
    const Range keys{std::max(block.keys.begin, any.begin), std::min(block.keys.end, any.end)};
    if (keys.empty() || (!plain && !gather_addends(group, panel, keys))) return;

    const Index cols = round_up(panel.rows.size(), matmul_.lanes);
    matmul_.multiply({.rows = keys.size(),
                      .cols = cols,
                      .depth = dim_,
                      .a = block.k.from(keys.begin - block.keys.begin, 0),
                      .b = {panel.queries, width_, 0},
                      .c = {scores_, width_, 1}});
    if (attention_.softcap > 0) kernels_.softcap(scores_, keys.size(), cols, attention_.softcap);
    if (!plain) kernels_.add_or_hide(scores_, addends_, keys.size(), cols);
    if (keys.begin < all.begin) {
      hide(group, panel, keys, keys.begin);
    } else if (keys.end > all.end) {
      hide(group, panel, keys, std::max(keys.begin, all.end));
    }
    // The first block sets the output, so that needs neither clearing nor rescaling.
    const bool started = std::exchange(panel.progress->started, true);
    RunningSoftmax<T> state = panel.state;
    if (!started) state.value_dim = 0;
    kernels_.weigh_panel(scores_, keys.size(), cols, state);

    const Matrix<T> output{panel.state.values, width_, 1};
    matmul_.multiply({.rows = value_dim_,
                      .cols = cols,
                      .depth = keys.size(),
                      .a = block.v.from(keys.begin - block.keys.begin, 0).transposed(),
                      .b = {scores_, width_, 0},
                      .c = output,
                      .epilogue = {.beta = started ? T{1} : T{0}, .residual = output}});
  }

  /// Returns whether the mask and the bias leave any of the keys to any of the queries.
  bool gather_addends(const HeadGroup<B>& group, const Panel& panel, Range keys) const {
    std::array<const T*, widest_panel> rows{};
    bool any_visible = false;
    group.for_each(panel.rows, [&](Index i, QueryRow row) {
      T* const addends = loose_rows_ + i * key_block_;
      any_visible |= attention_.write_addends(group.batch, row.head, row.query, keys, addends);
      rows[i] = addends;
    });
    if (any_visible)
      kernels_.rows_to_panel(rows.data(), panel.rows.size(), keys.size(), 1, addends_);
    return any_visible;
  }

  /// Hides the keys from `from` on that are outside each query's run.
  void hide(const HeadGroup<B>& group, const Panel& panel, Range keys, Index from) const {
    std::array<T, widest_panel> first{};
    std::array<T, widest_panel> end{};
    group.for_each(panel.rows, [&](Index i, QueryRow row) {
      const Range visible = group.run_of(row).keys;
      first[i] = static_cast<T>(visible.begin - from);
      end[i] = static_cast<T>(visible.end - from);
    });
    kernels_.hide_outside(scores_ + (from - keys.begin) * width_, keys.end - from,
                          round_up(panel.rows.size(), matmul_.lanes), first.data(), end.data());
  }

  void finish(const HeadGroup<B>& group, const Panel& panel) const {
    std::array<T*, widest_panel> rows;  // NOLINT(*-member-init): filled as far as it is read
    const View<T, 4>& out = attention_.out;
    const Index step = out.strides()[3];
    group.for_each(panel.rows, [&](Index i, QueryRow row) {
      rows[i] =
          step == 1 ? &out(group.batch, row.head, row.query, 0) : loose_rows_ + i * value_dim_;
      if (prefetches_) prefetch_run(rows[i], value_dim_);
    });
    kernels_.panel_to_rows(panel.state, rows.data(), panel.rows.size());
    if (step == 1) return;
    group.for_each(panel.rows, [&](Index i, QueryRow row) {
      matmul_.copy({rows[i], 0, 1}, {&out(group.batch, row.head, row.query, 0), 0, step}, 1,
                   value_dim_);
    });
  }

  const Attention<B>& attention_;
  const MatmulKernels<T>& matmul_;
  const StreamKernels<T, B>& cache_kernels_;
  const AttentionKernels<T>& kernels_;
  bool prefetches_;
  Index width_;
  Index key_block_;  ///< whole register tiles, and few enough for their scores to stay in L1
  Index dim_;
  Index value_dim_;
  T* queries_;
  T* outputs_;
  T* maxes_;
  T* sums_;
  Progress* progress_;  ///< of each panel
  T* scores_;
  T* addends_;
  T* keys_;
  T* values_;
  T* loose_rows_;  ///< contiguous stand-ins for rows on their way into or out of a panel
};

}  // namespace kdispatch::detail
