// The prefill kernel's driver: attention for many queries, in the manner of FlashAttention. It
// takes one key block at a time through an online softmax, so the matrix of all scores is never
// stored. The queries are transposed into panels, with one in each vector lane. Both products can
// then run on matmul's micro-kernel without packing K or V, and the softmax reduces nothing across
// lanes:
//
//   scores [keys, queries]   = K [keys, dim] * Q' [dim, queries]
//   output' [dim, queries]  += V' [dim, keys] * weights [keys, queries]
#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <limits>
#include <optional>
#include <utility>

#include "kdispatch/detail/attention/key_blocks.hpp"
#include "kdispatch/detail/attention/kv_splits.hpp"
#include "kdispatch/detail/attention/rounding.hpp"

namespace kdispatch::detail {

/// One worker's scratch and loops for the prefill kernel.
class Prefill {
 public:
  Prefill(Carver& carver, const Attention& attention, const SdpaSchedule& schedule,
          const AttentionToolbox& tools)
      : attention_(attention),
        matmul_(tools.matmul),
        kernels_(tools.softmax),
        widen_(tools.cache.widen),
        loader_(carver, attention, schedule, tools),
        prefetches_(schedule.prefetches),
        width_(schedule.width),
        key_block_(schedule.prefill_keys),
        dim_(attention.k.dim),
        value_dim_(attention.v.dim),
        queries_(carver.take<float>(schedule.prefill_rows * dim_)),
        outputs_(carver.take<float>(schedule.prefill_rows * value_dim_)),
        maxes_(carver.take<float>(schedule.prefill_rows)),
        sums_(carver.take<float>(schedule.prefill_rows)),
        progress_(carver.take<Progress>(schedule.prefill_rows / width_)),
        scores_(carver.take<float>(key_block_ * width_)),
        addends_(carver.take<float>(attention.has_addends() ? key_block_ * width_ : 0)),
        loose_rows_(carver.take<float>(width_ * std::max({dim_, value_dim_, key_block_}))) {
    if (schedule.rounds_prefill)
      rounded_.emplace(carver, dim_, value_dim_, schedule, tools.integers);
  }

  /// Takes all the keys of a query block, and writes its output.
  void run(const QueryBlock& query_block) const {
    assert(query_block.heads_at_once == 1 && width_ <= Index{widest_panel});
    accumulate(query_block.first, query_block.rows,
               query_block.first.key_bounds(query_block.rows).any);
    for_each_panel(query_block.rows, [&](const Panel& panel) { finish(query_block.first, panel); });
  }

  /// Takes the `keys` of one KV split for a query block of one panel, and leaves a `PartialSoftmax`
  /// at `memory`.
  void run_split(const QueryBlock& query_block, Range keys, float* memory) const {
    assert(query_block.heads_at_once == 1 && query_block.rows.size() <= width_);
    const Range rows = query_block.rows;
    accumulate(query_block.first, rows, keys);
    const PartialSoftmax partial(memory, rows.size(), value_dim_);
    std::copy_n(maxes_, rows.size(), partial.row(0).max);
    std::copy_n(sums_, rows.size(), partial.row(0).sum);
    matmul_.copy({outputs_, 1, width_}, partial.values(), rows.size(), value_dim_);
  }

 private:
  static constexpr std::size_t widest_panel = 64;

  struct Progress {
    KeyBounds bounds;
    // True once a key block has written the panel's output.
    bool started;
  };

  struct Panel {
    Range rows;
    // The place of the panel's first row in the query block.
    Index at;
    // The number of rows, rounded up to whole vectors.
    Index cols;
    float* queries;
    OnlineSoftmax<float> state;
    Progress* progress;
  };

  template <class Body>
  void for_each_panel(Range rows, const Body& body) const {
    Progress* progress = progress_;
    for (Index at = 0; at < rows.size(); at += width_) {
      const Range some = rows.from(rows.begin + at, width_);
      body(Panel{some,
                 at,
                 some.size() == width_ ? width_ : round_up(some.size(), matmul_.lanes),
                 queries_ + at * dim_,
                 {maxes_ + at, sums_ + at, outputs_ + at * value_dim_, value_dim_},
                 progress++});
    }
  }

  /// Runs the online softmax of `rows` over `keys`.
  void accumulate(const HeadGroup& group, Range rows, Range keys) const {
    for_each_panel(rows, [&](const Panel& panel) { begin(group, panel); });
    // Blocks start at fixed multiples, so a query's result does not depend on its neighbours.
    for (Index first = round_down(keys.begin, key_block_); first < keys.end; first += key_block_) {
      const Range block{std::max(first, keys.begin), std::min(first + key_block_, keys.end)};
      if (block.empty()) break;
      const KeyBlock loaded = loader_.load(group, block, rows.size());
      if (rounded_) rounded_->take_key_block(loaded.k, loaded.v, block.size());
      for_each_panel(rows, [&](const Panel& panel) { attend(group, panel, loaded); });
    }
    for_each_panel(rows, [&](const Panel& panel) {
      if (!panel.progress->started) std::fill_n(panel.state.values, width_ * value_dim_, 0.0F);
    });
  }

  /// Transposes and scales a panel's queries, and resets its online softmax.
  void begin(const HeadGroup& group, const Panel& panel) const {
    std::array<const float*, widest_panel> rows;  // NOLINT(*-member-init): filled as far as read
    if (dim_ > 0) {
      group.for_each(panel.rows, [&](Index i, QueryRow row) {
        const Matrix<const float> q = Attention::row_of(attention_.q, group.sequence, row);
        rows[i] = q.col == 1 ? q.data : loose_rows_ + i * dim_;
        if (q.col == 1 && prefetches_) prefetch_run(q.data, dim_);
        if (q.col != 1) matmul_.copy({q.data, 0, q.col}, {loose_rows_ + i * dim_, 0, 1}, 1, dim_);
      });
      kernels_.rows_to_panel(rows.data(), panel.rows.size(), dim_, attention_.scale, panel.queries);
      if (rounded_) rounded_->take_queries(panel.queries, panel.at, panel.cols);
    }
    *panel.progress = {group.key_bounds(panel.rows), false};
    std::fill_n(panel.state.max, width_, std::numeric_limits<float>::lowest());
    std::fill_n(panel.state.sum, width_, 0.0F);
  }

  /// Adds one key block to one panel, unless all of its keys are hidden from the panel.
  void attend(const HeadGroup& group, const Panel& panel, const KeyBlock& block) const {
    const auto& [any, all, no_addends] = panel.progress->bounds;
    Range keys{std::max(block.keys.begin, any.begin), std::min(block.keys.end, any.end)};
    if (keys.empty()) return;
    // The integer product takes V's rows in whole steps.
    if (rounded_) keys.begin -= (keys.begin - block.keys.begin) % q16_step;
    if (!no_addends && !gather_addends(group, panel, keys)) return;
    const Range within{keys.begin - block.keys.begin, keys.end - block.keys.begin};

    score(panel, block, within);
    // If no mask, bias or cap changes the scores, `online_softmax_panel` finds their overflows
    // itself, which saves a pass.
    const bool raw =
        attention_.softcap == 0 && no_addends && keys.begin >= all.begin && keys.end <= all.end;
    if (!raw) kernels_.mark_overflows(scores_, keys.size(), panel.cols);
    if (attention_.softcap > 0)
      kernels_.softcap(scores_, keys.size(), panel.cols, attention_.softcap);
    if (!no_addends) kernels_.add_or_hide(scores_, addends_, keys.size(), panel.cols);
    if (keys.begin < all.begin) {
      hide(group, panel, keys, keys.begin);
    } else if (keys.end > all.end) {
      hide(group, panel, keys, std::max(keys.begin, all.end));
    }
    // The first block sets the output, so that needs neither clearing nor rescaling.
    const bool started = std::exchange(panel.progress->started, true);
    OnlineSoftmax<float> state = panel.state;
    if (!started) state.value_dim = 0;
    kernels_.online_softmax_panel(scores_, keys.size(), panel.cols, raw, state);
    add_values(panel, block, within, started);
  }

  // In `score` and `add_values`, `keys` count from the start of the key block.

  void score(const Panel& panel, const KeyBlock& block, Range keys) const {
    if (rounded_) return rounded_->score(panel.at, panel.cols, keys, scores_);
    matmul_.multiply({.rows = keys.size(),
                      .cols = panel.cols,
                      .depth = dim_,
                      .a = block.k.from(keys.begin, 0),
                      .b = {panel.queries, width_, 0},
                      .c = {scores_, width_, 1}});
  }

  void add_values(const Panel& panel, const KeyBlock& block, Range keys, bool adds) const {
    if (rounded_)
      return rounded_->values().add(scores_, panel.cols, keys, panel.state.values, adds);
    const Matrix<float> output{panel.state.values, width_, 1};
    matmul_.multiply({.rows = value_dim_,
                      .cols = panel.cols,
                      .depth = keys.size(),
                      .a = block.v.from(keys.begin, 0).transposed(),
                      .b = {scores_, width_, 0},
                      .c = output,
                      .epilogue = {.beta = adds ? 1.0F : 0.0F, .residual = output}});
  }

  /// Writes the panel's addends. Returns false if the mask and the bias hide all of `keys` from all
  /// of its queries.
  bool gather_addends(const HeadGroup& group, const Panel& panel, Range keys) const {
    std::array<const float*, widest_panel> rows{};
    bool any_visible = false;
    group.for_each(panel.rows, [&](Index i, QueryRow row) {
      float* const addends = loose_rows_ + i * key_block_;
      any_visible |= attention_.write_addends(group.sequence, row, keys, addends);
      rows[i] = addends;
    });
    if (any_visible)
      kernels_.rows_to_panel(rows.data(), panel.rows.size(), keys.size(), 1, addends_);
    return any_visible;
  }

  /// Hides the keys, from key `from` on, that lie outside each query's visible range.
  void hide(const HeadGroup& group, const Panel& panel, Range keys, Index from) const {
    std::array<float, widest_panel> first{};
    std::array<float, widest_panel> end{};
    group.for_each(panel.rows, [&](Index i, QueryRow row) {
      const Range visible = group.visible_keys(row).keys;
      first[i] = static_cast<float>(visible.begin - from);
      end[i] = static_cast<float>(visible.end - from);
    });
    kernels_.hide_outside(scores_ + (from - keys.begin) * width_, keys.end - from, panel.cols,
                          first.data(), end.data());
  }

  /// Divides the panel's output by its sums, and transposes it into `out`.
  void finish(const HeadGroup& group, const Panel& panel) const {
    std::array<float*, widest_panel> rows;  // NOLINT(*-member-init): filled as far as it is read
    const auto out = [&](QueryRow row) {
      return Attention::row_of(attention_.out, group.sequence, row);
    };
    const bool contiguous = attention_.out.strides()[3] == 1;
    const bool needs_sums = attention_.needs_sums();
    group.for_each(panel.rows, [&](Index i, QueryRow row) {
      rows[i] = contiguous ? out(row).data : loose_rows_ + i * value_dim_;
      if (prefetches_) prefetch_run(rows[i], value_dim_);
      float& sum = panel.state.sum[i];
      if (needs_sums) sum = attention_.conclude(group.sequence, row, panel.state.max[i], sum);
    });
    const bool sure = kernels_.panel_to_rows(panel.state, rows.data(), panel.rows.size());
    if (contiguous && sure) return;
    group.for_each(panel.rows, [&](Index i, QueryRow row) {
      if (!contiguous)
        matmul_.copy({rows[i], 0, 1}, {out(row).data, 0, out(row).col}, 1, value_dim_);
      redo_if_in_doubt(panel.state.sum[i], attention_, widen_, group.sequence, row);
    });
  }

  const Attention& attention_;
  const MatmulKernels<float>& matmul_;
  const AttentionKernels<float>& kernels_;
  ConvertKernel<float> widen_;
  KeyBlockLoader loader_;
  std::optional<RoundedProducts> rounded_;
  bool prefetches_;
  Index width_;
  Index key_block_;
  Index dim_;
  Index value_dim_;
  float* queries_;
  float* outputs_;
  float* maxes_;
  float* sums_;
  Progress* progress_;  ///< of each panel
  float* scores_;
  float* addends_;
  /// Contiguous copies of rows on their way into or out of a panel.
  float* loose_rows_;
};

}  // namespace kdispatch::detail
