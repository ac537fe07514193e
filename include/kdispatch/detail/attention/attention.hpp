// An SDPA call once it has been checked: the form that every path takes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "kdispatch/detail/base/matrix.hpp"
#include "kdispatch/plan/sdpa_plan.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch::detail {

inline constexpr float hidden = -std::numeric_limits<float>::infinity();

/// One head of a [batch, heads, rows, cols] view. An empty view has no strides to follow.
template <class T>
Matrix<T> head_of(const View<T, 4>& view, Index batch, Index head) {
  if (view.empty()) return {view.data(), 0, 0};
  const auto& strides = view.strides();
  return {view.data() + (batch * strides[0] + head * strides[1]),
          view.extents()[2] > 1 ? strides[2] : 1, view.extents()[3] > 1 ? strides[3] : 1};
}

/// The real queries and keys of one item of the batch.
struct Sequence {
  Index queries = 0;
  Index keys = 0;
  Causal causal = Causal::None;
  Index window = 0;

  /// The keys that `query` may see. Both ends rise with the query.
  Range visible(Index query) const {
    if (causal == Causal::None) return {0, keys};
    const Index past = query + 1 + (causal == Causal::BottomRight ? keys - queries : 0);
    return {window > 0 && past > window ? std::min(past - window, keys) : 0,
            std::clamp<Index>(past, 0, keys)};
  }
};

/// Hides those of one query's `scores` for `keys` that are not `visible`.
inline void hide_outside(Range visible, Range keys, float* scores) {
  const auto place = [&](Index key) {
    return scores + (std::clamp(key, keys.begin, keys.end) - keys.begin);
  };
  std::fill(scores, place(visible.begin), hidden);
  std::fill(place(visible.end), place(keys.end), hidden);
}

/// The keys that some queries may see, under all of the masks.
struct Sight {
  Range any;   ///< none of them sees a key outside these
  Range all;   ///< if `plain`, each sees all of these
  bool plain;  ///< whether each sees one run of keys, with nothing added to their scores
};

/// What `mask` and `bias` leave to one query, with `plain` as in `Sight`.
struct KeyRun {
  Range keys;
  bool plain;
};

/// `B` is the type of K and V: float, or a 16-bit float.
template <class B>
struct Attention {
  SdpaProblem problem;
  View<const float, 4> q;
  View<const B, 4> k;
  View<const B, 4> v;
  View<float, 4> out;
  float scale = 1;
  float softcap = 0;
  // These four are null when absent. Mask and bias are [batch, heads, queries, keys].
  View<const bool, 4> mask{};
  View<const float, 4> bias{};
  View<const std::int64_t, 1> kv_lengths{};
  View<const std::int64_t, 1> q_lengths{};
  /// [batch, run_heads, queries]. The native paths set it if there are addends.
  const KeyRun* runs = nullptr;
  Index run_heads = 1;

  /// The query heads that share a KV head.
  Index group() const { return problem.heads / problem.kv_heads; }
  bool has_addends() const { return mask.data() != nullptr || bias.data() != nullptr; }

  Sequence sequence(Index batch) const {
    return {q_lengths.data() != nullptr ? q_lengths(batch) : problem.queries,
            kv_lengths.data() != nullptr ? kv_lengths(batch) : problem.keys, problem.causal,
            problem.window};
  }

  /// Writes what is added to one query's scores: its bias, or -inf where the mask hides a key.
  /// Returns whether any key is left.
  bool write_addends(Index batch, Index head, Index query, Range keys, float* addends) const {
    const Index count = keys.size();
    if (bias.data() == nullptr) {
      std::fill_n(addends, count, 0.0F);
    } else if (const float* const from = &bias(batch, head, query, keys.begin);
               bias.strides()[3] == 1) {
      std::copy_n(from, count, addends);
    } else {
      for (Index i = 0; i < count; ++i) addends[i] = from[i * bias.strides()[3]];
    }
    if (mask.data() != nullptr) {
      const bool* const may_attend = &mask(batch, head, query, keys.begin);
      const Index step = mask.strides()[3];
      for (Index i = 0; i < count; ++i) {  // by a table, since a branch would be mispredicted
        const std::array<float, 2> choices{hidden, addends[i]};
        addends[i] = choices[may_attend[i * step] ? 1 : 0];
      }
    }
    return std::any_of(addends, addends + count, [](float addend) { return addend != hidden; });
  }
};

struct QueryRow {
  Index head;
  Index query;
};

/// The queries that meet one KV head. Its rows run over the tokens and, within each, over the heads
/// of the group, so that the rows of a block see nearly the same keys.
template <class B>
class HeadGroup {
 public:
  /// `index` counts over [batch, kv_heads].
  HeadGroup(const Attention<B>& attention, Index index)
      : batch(index / attention.problem.kv_heads),
        size(attention.group()),
        first_head((index - batch * attention.problem.kv_heads) * size),
        sequence(attention.sequence(batch)),
        k(head_of(attention.k, batch, index - batch * attention.problem.kv_heads)),
        v(head_of(attention.v, batch, index - batch * attention.problem.kv_heads)) {
    if (attention.runs == nullptr) return;
    const Index queries = attention.problem.queries;
    runs_ = {attention.runs + batch * attention.run_heads * queries,
             attention.run_heads > 1 ? queries : 0, 1};
  }

  /// The part of `rows` that is not padding.
  Range real(Range rows) const {
    return {rows.begin, std::clamp(sequence.queries * size, rows.begin, rows.end)};
  }

  KeyRun run_of(QueryRow row) const {
    return runs_.data != nullptr ? runs_(row.head, row.query)
                                 : KeyRun{sequence.visible(row.query), true};
  }

  /// Of `rows`, which is not empty.
  Sight sight(Range rows) const {
    if (runs_.data == nullptr) {
      const Range first = sequence.visible(rows.begin / size);
      const Range last = sequence.visible((rows.end - 1) / size);
      return {{first.begin, last.end}, {last.begin, first.end}, true};
    }
    Sight sight{{max_index, 0}, {0, max_index}, true};
    for_each(rows, [&](Index /*i*/, QueryRow row) {
      const KeyRun run = run_of(row);
      sight.all = {std::max(sight.all.begin, run.keys.begin),
                   std::min(sight.all.end, run.keys.end)};
      sight.plain &= run.plain;
      if (run.keys.empty()) return;
      sight.any = {std::min(sight.any.begin, run.keys.begin),
                   std::max(sight.any.end, run.keys.end)};
    });
    if (sight.any.empty()) sight.any = {};
    return sight;
  }

  /// Calls `body(i, row)` for each of `rows`; `i` counts from 0.
  template <class Body>
  void for_each(Range rows, const Body& body) const {
    if (rows.empty()) return;
    QueryRow row{first_head + rows.begin % size, rows.begin / size};
    for (Index i = 0; i < rows.size(); ++i) {
      body(i, row);
      if (++row.head == first_head + size) row = {first_head, row.query + 1};
    }
  }

  void zero_padding(const Attention<B>& attention, Range rows) const {
    for_each({real(rows).end, rows.end}, [&](Index /*i*/, QueryRow row) {
      const Matrix<float> out = head_of(attention.out, batch, row.head).from(row.query, 0);
      if (out.col == 1) return void(std::fill_n(out.data, attention.problem.value_dim, 0.0F));
      for (Index i = 0; i < attention.problem.value_dim; ++i) out(0, i) = 0;
    });
  }

  Index batch;
  Index size;
  Index first_head;
  Sequence sequence;
  Matrix<const B> k;
  Matrix<const B> v;

 private:
  Matrix<const KeyRun> runs_{};  ///< [heads, queries]
};

}  // namespace kdispatch::detail
