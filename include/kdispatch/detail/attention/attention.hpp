// `Attention` is an `sdpa` call once it has been checked, and the form that every path takes. K and
// V have no element type in it and always lie in pages, so the drivers compile once for every kind
// of cache.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "kdispatch/base/matrix.hpp"
#include "kdispatch/detail/attention/sequences.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/plan/sdpa_plan.hpp"

namespace kdispatch::detail {

/// The score of a key that a query may not see.
inline constexpr float hidden = -std::numeric_limits<float>::infinity();

/// log(exp(a) + exp(b))
inline float log_add(float a, float b) {
  if (a == hidden) return b;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// `scores` holds one query's scores for `keys`. Hides those outside `visible`.
inline void hide_outside(Range visible, Range keys, float* scores) {
  const auto place = [&](Index key) {
    return scores + (std::clamp(key, keys.begin, keys.end) - keys.begin);
  };
  if (visible.begin > keys.begin) std::fill(scores, place(visible.begin), hidden);
  if (visible.end < keys.end) std::fill(place(visible.end), place(keys.end), hidden);
}

/// Takes a dense array from the scratch.
template <class T, std::size_t Rank>
View<T, Rank> carve_dense(Carver& carver, const Indices<Rank>& extents) {
  T* const data = carver.take<T>(checked_count(extents));
  return with_plain_strides(View<T, Rank>(Unchecked{}, data, extents, dense_strides(extents)));
}

/// K or V, of any type: [pages, kv_heads, slots, dim]. A page may be a whole sequence.
struct Cached {
  AnyMatrix rows;  ///< of the first page and head
  /// The strides between pages and between heads, in elements.
  Index page = 0;
  Index head = 0;
  Index dim = 0;
  View<const float, 3> scales{};  ///< null unless it has 8 bits

  bool is_scaled() const { return scales.data() != nullptr; }
  bool is_contiguous() const { return rows.col == 1 || dim == 0; }
  AnyMatrix from(Slot first, Index kv_head) const {
    return rows.after(first.page * page + kv_head * head + first.slot * rows.row);
  }

  /// Copies the scales of consecutive slots. They are too few to repay a call of the library's
  /// memcpy, so it copies whole cache lines inline.
  void copy_scales(const float* from, Index count, float* to) const {
    constexpr Index line = cache_line / sizeof(float);
    const Index step = scales.strides()[2];
    Index at = 0;
    for (; step == 1 && at + line <= count; at += line) std::memcpy(to + at, from + at, cache_line);
    for (; at < count; ++at) to[at] = from[at * step];
  }
};

/// The smallest range that holds every key that one query may see.
struct VisibleKeys {
  Range keys;
  /// True if the query sees all of `keys` and nothing is added to their scores, so that the kernels
  /// need not read the mask or the bias.
  bool no_addends;
};

/// A query by its head and its place in its sequence.
struct QueryRow {
  Index head;
  Index query;
};

/// The first axis of every view counts sequences, and has a stride of 0 where they share the data.
/// An addend is what the mask and the bias together add to one score.
struct Attention {
  SdpaProblem problem;
  Sequences sequences;
  View<const float, 4> q;
  Cached k;
  Cached v;
  View<float, 4> out;
  float scale = 1;
  float softcap = 0;
  bool may_round = false;
  // These are null when absent. Mask and bias are [batch, heads, tokens, keys].
  View<const bool, 4> mask{};
  View<const float, 4> bias{};
  View<const float, 1> sinks{};
  View<float, 3> log_sum_exp{};
  /// [batch, heads, tokens]. The native paths fill it in if there is a mask or a bias.
  View<VisibleKeys, 3> visible{};

  bool has_addends() const { return mask.data() != nullptr || bias.data() != nullptr; }
  bool masks_differ_by_head() const { return mask.strides()[1] != 0 || bias.strides()[1] != 0; }
  bool needs_sums() const { return sinks.data() != nullptr || log_sum_exp.data() != nullptr; }
  bool writes_nothing() const { return out.empty() && log_sum_exp.empty(); }

  /// One query's elements in `q`, `out`, `mask` or `bias`.
  template <class T>
  static Matrix<T> row_of(const View<T, 4>& view, const Sequence& sequence, QueryRow row) {
    const auto& strides = view.strides();
    return {view.data() + (sequence.batch * strides[0] + row.head * strides[1] +
                           (sequence.first_query + row.query) * strides[2]),
            strides[2], strides[3]};
  }

  /// Writes what is added to one query's scores: its bias, or -inf where the mask hides a key.
  /// Returns whether any key is left.
  bool write_addends(const Sequence& sequence, QueryRow row, Range keys, float* addends) const {
    const Index count = keys.size();
    if (bias.data() == nullptr) {
      std::fill_n(addends, count, 0.0F);
    } else if (const auto from = row_of(bias, sequence, row).from(0, keys.begin); from.col == 1) {
      std::copy_n(from.data, count, addends);
    } else {
      for (Index i = 0; i < count; ++i) addends[i] = from(0, i);
    }
    if (mask.data() != nullptr) {
      const Matrix<const bool> may_attend = row_of(mask, sequence, row).from(0, keys.begin);
      for (Index i = 0; i < count; ++i) {  // by a table, since a branch would be mispredicted
        const std::array<float, 2> choices{hidden, addends[i]};
        addends[i] = choices[may_attend(0, i) ? 1 : 0];
      }
    }
    return std::any_of(addends, addends + count, [](float addend) { return addend != hidden; });
  }

  VisibleKeys visible_keys(const Sequence& sequence, QueryRow row) const {
    if (visible.data() == nullptr) return {sequence.visible(row.query), true};
    return visible(sequence.batch, row.head, sequence.first_query + row.query);
  }

  float sink_of(Index head) const { return sinks.data() != nullptr ? sinks(head) : hidden; }

  /// Where a query's log-sum-exp goes, or null if the caller did not ask for it.
  float* log_sum_exp_of(const Sequence& sequence, QueryRow row) const {
    if (log_sum_exp.data() == nullptr) return nullptr;
    return &log_sum_exp(sequence.batch, row.head, sequence.first_query + row.query);
  }

  /// Ends a query's online softmax and writes its log-sum-exp. Returns the divisor of its output,
  /// which is `sum` plus the sink's weight. That is infinite if the sink outweighs every key, and 0
  /// if `sum` is 0.
  float conclude(const Sequence& sequence, QueryRow row, float max, float sum) const {
    const float sink = sink_of(row.head);
    if (float* const to = log_sum_exp_of(sequence, row))
      *to = sum == 0 ? sink : log_add(max + std::log(sum), sink);
    if (sink == hidden || sum == 0) return sum;
    return sum + (sink - max > 80 ? -hidden : std::exp(sink - max));
  }

  /// Gives each padded query an output of zeros and a log-sum-exp of -inf.
  void clear_padding(const Sequence& sequence, Range heads) const {
    for (Index head = heads.begin; head < heads.end; ++head) {
      for (Index query = sequence.queries; query < sequence.padded_queries; ++query) {
        if (float* const to = log_sum_exp_of(sequence, {head, query})) *to = hidden;
        set_to_zero(row_of(out, sequence, {head, query}), 1, problem.value_dim);
      }
    }
  }
};

}  // namespace kdispatch::detail
