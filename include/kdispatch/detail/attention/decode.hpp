// The decode kernel's driver: attention for a few queries, whose time goes to reading K and V. The
// query heads that share a KV head are stacked as the rows of one small product, so the cache is
// read once for all of them, in place. For each key block the driver computes the scores, takes a
// step of the online softmax, and adds the weighted values. It goes by KV splits even on one
// thread, so the number of threads never changes a result.
#pragma once

#include <cassert>

#include "kdispatch/detail/attention/cache_block.hpp"
#include "kdispatch/detail/attention/kv_splits.hpp"
#include "kdispatch/detail/kernels/attention.hpp"

namespace kdispatch::detail {

/// The largest 16-bit codes of softmax weights and of queries, against an 8-bit cache. They keep
/// the sums over 1,024 keys, or over a head, within 32 bits.
inline constexpr float weight_limit = 16383;

constexpr float query_limit(Index head_dim) {
  const Index most = std::numeric_limits<std::int32_t>::max() / (128 * head_dim);
  return static_cast<float>(std::min<Index>(most, std::numeric_limits<std::int16_t>::max()));
}

/// One worker's scratch and loops for the decode kernel.
class Decode {
 public:
  Decode(Carver& carver, const Attention& attention, const SdpaSchedule& schedule,
         const AttentionToolbox& tools)
      : attention_(attention),
        schedule_(schedule),
        tools_(tools),
        rounds_(schedule.rounds_decode),
        products_(rounds_ ? tools.cache.integers : tools.cache.floats),
        key_block_(schedule.decode_keys_for(schedule.decode_rows)),
        dim_(attention.k.dim),
        value_dim_(attention.v.dim),
        queries_(carve<float>(carver, schedule.decode_total_rows, dim_)),
        scores_(carve<float>(carver, schedule.decode_rows, key_block_ + spare_scores)),
        query_codes_(
            carve<std::int32_t>(carver, rounds_ ? schedule.decode_total_rows : 0, dim_ / 2)),
        weight_codes_(
            carve<std::int32_t>(carver, rounds_ ? schedule.decode_rows : 0, key_block_ / 2 + 1)),
        query_scales_(carver.take<float>(schedule.decode_total_rows)),
        weight_scales_(carver.take<float>(schedule.decode_rows)),
        addends_(carver.take<float>(key_block_)),
        keys_(carver, attention.k, key_block_),
        values_(carver, attention.v, key_block_),
        total_(carver.take<float>(partial_elements(schedule.decode_total_rows, value_dim_))),
        part_(carver.take<float>(partial_elements(schedule.decode_total_rows, value_dim_))) {}

  /// Takes every KV split of the query block in turn, and writes its output.
  void run(const QueryBlock& query_block) const {
    load_queries(query_block);
    const Range all = query_block.first.key_bounds(query_block.rows).any;
    merge_splits(attention_, tools_, query_block, all, [&](Index split, Range keys) {
      return attend(query_block, keys, all.end, split == 0 ? total_ : part_);
    });
  }

  /// Takes the `keys` of one KV split, and leaves a `PartialSoftmax` at `memory`.
  void run_split(const QueryBlock& query_block, Range keys, float* memory) const {
    load_queries(query_block);
    attend(query_block, keys, query_block.first.sequence.read().end, memory);
  }

 private:
  template <class T>
  static Matrix<T> carve(Carver& carver, Index rows, Index cols) {
    return {carver.take<T>(rows * padded_stride<T>(cols)), padded_stride<T>(cols), 1};
  }

  void load_queries(const QueryBlock& query_block) const {
    assert(query_block.rows.size() <= schedule_.decode_rows);
    assert(query_block.all_rows() <= schedule_.decode_total_rows);
    const float scale = attention_.scale;
    query_block.for_each([&](Index i, QueryRow row) {
      const Matrix<const float> q =
          Attention::row_of(attention_.q, query_block.first.sequence, row);
      if (q.col == 1) return tools_.softmax.scale(q.data, nullptr, scale, &queries_(i, 0), dim_);
      for (Index j = 0; j < dim_; ++j) queries_(i, j) = q(0, j) * scale;
    });
    if (rounds_) {
      tools_.cache.round(queries_, query_block.all_rows(), dim_, query_limit(dim_), query_codes_,
                         query_scales_);
    }
  }

  /// Runs the online softmax over one KV split. While it reads a block of K it prefetches that of
  /// V. While it reads V it prefetches the next K: that of the next head, or of the next key block
  /// before key `last`.
  PartialSoftmax attend(const QueryBlock& query_block, Range split, Index last,
                        float* memory) const {
    const PartialSoftmax state(memory, query_block.all_rows(), value_dim_);
    state.clear();
    CacheBlock k = keys_;
    CacheBlock v = values_;
    const auto ahead = [&](const CacheBlock& next) {
      return schedule_.prefetches ? next.in_place() : CacheRows{};
    };
    const Index rows = query_block.rows.size();
    const AnyMatrix queries = rounds_ ? AnyMatrix(query_codes_) : queries_;
    const AnyMatrix weights = rounds_ ? AnyMatrix(weight_codes_) : scores_;
    const Index key_block = schedule_.decode_keys_for(rows);
    Range keys = split.from(split.begin, key_block);
    k.list(query_block.first, keys);
    while (keys.begin < split.end) {
      const Range next =
          Range{0, keys.end < split.end ? split.end : last}.from(keys.end, key_block);
      for (Index head = 0; head < query_block.heads_at_once; ++head) {
        const HeadGroup group = query_block.first.after(head);
        const Index top = head * rows;
        v.list(group, keys);
        products_.score({rows, dim_, queries.from(top, 0), nullptr, k.take_rows(tools_.cache),
                         scores_, ahead(v)});
        softmax_step(group, query_block.rows, keys, k.scales(), v.scales(), state, top);
        head + 1 < query_block.heads_at_once ? k.list(group.after(1), keys)
                                             : k.list(query_block.first, next);
        products_.add_values({rows, value_dim_, weights, weight_scales_, v.take_rows(tools_.cache),
                              state.values().from(top, 0), ahead(k)});
      }
      keys = next;
    }
    return state;
  }

  /// Turns the scores of one key block into weights, and applies the scales of an 8-bit K and V.
  /// `top` is the place of this head's first row in the query block.
  void softmax_step(const HeadGroup& group, Range rows, Range keys, const float* k_scales,
                    const float* v_scales, const PartialSoftmax& state, Index top) const {
    const AttentionKernels<float>& kernels = tools_.softmax;
    const Index count = keys.size();
    const bool scaled = k_scales != nullptr;
    group.for_each(rows, [&](Index i, QueryRow row) {
      float* const scores = &scores_(i, 0);
      if (scaled)
        kernels.scale(scores, k_scales, rounds_ ? query_scales_[top + i] : 1, scores, count);
      const VisibleKeys visible = group.visible_keys(row);
      // If no mask, bias or cap changes the scores, `online_softmax_row` finds their overflows
      // itself, which saves a pass.
      const bool raw = attention_.softcap == 0 && visible.no_addends &&
                       visible.keys.begin <= keys.begin && visible.keys.end >= keys.end;
      if (!raw) kernels.mark_overflows(scores, 1, count);
      if (attention_.softcap > 0) kernels.softcap(scores, 1, count, attention_.softcap);
      if (!visible.no_addends) {
        attention_.write_addends(group.sequence, row, keys, addends_);
        kernels.add_or_hide(scores, addends_, 1, count);
      }
      hide_outside(visible.keys, keys, scores);
      kernels.online_softmax_row(scores, count, raw, state.row(top + i));
      if (scaled) kernels.scale(scores, v_scales, 1, scores, count);
    });
    if (rounds_)
      tools_.cache.round(scores_, rows.size(), count, weight_limit, weight_codes_, weight_scales_);
  }

  const Attention& attention_;
  const SdpaSchedule& schedule_;
  const AttentionToolbox& tools_;
  bool rounds_;
  const DecodeKernels& products_;
  /// The most keys in a key block.
  Index key_block_;
  Index dim_;
  Index value_dim_;

  Matrix<float> queries_;
  Matrix<float> scores_;
  Matrix<std::int32_t> query_codes_;
  Matrix<std::int32_t> weight_codes_;
  float* query_scales_;
  float* weight_scales_;
  float* addends_;
  CacheBlock keys_;
  CacheBlock values_;
  /// The `PartialSoftmax` of the splits so far, and that of the current one.
  float* total_;
  float* part_;
};

}  // namespace kdispatch::detail
