// How the drivers number queries. In grouped-query attention several query heads share one KV head.
// A `HeadGroup` treats all their queries as the rows of one matrix, so that one reading of K and V
// serves them all, and a `QueryBlock` is the part of those rows that a kernel takes at once.
#pragma once

#include <algorithm>

#include "kdispatch/detail/attention/attention.hpp"

namespace kdispatch::detail {

/// Bounds on the keys that a set of rows may see, under all of the masks.
struct KeyBounds {
  /// No row sees a key outside this range.
  Range any;
  /// If `no_addends`, every row sees all of this range.
  Range all;
  /// True if `VisibleKeys::no_addends` holds for every row.
  bool no_addends;
};

/// The queries of one sequence that share one KV head. The rows go token by token, and head by head
/// within a token, so that neighbouring rows see nearly the same keys.
class HeadGroup {
 public:
  HeadGroup(const Attention& attention, const Sequence& of_sequence, Index of_kv_head, Index size)
      : sequence(of_sequence),
        kv_head(of_kv_head),
        heads{of_kv_head * size, (of_kv_head + 1) * size},
        attention_(attention) {}

  /// The group of the KV head that is `count` further on.
  HeadGroup after(Index count) const {
    HeadGroup other = *this;
    other.kv_head += count;
    other.heads = {heads.begin + count * heads.size(), heads.end + count * heads.size()};
    return other;
  }

  Range rows() const { return {0, sequence.queries * heads.size()}; }

  VisibleKeys visible_keys(QueryRow row) const { return attention_.visible_keys(sequence, row); }

  /// The bounds for `some` rows, of which there must be at least one.
  KeyBounds key_bounds(Range some) const {
    if (attention_.visible.data() == nullptr) {
      const Range first = sequence.visible(some.begin / heads.size());
      const Range last = sequence.visible((some.end - 1) / heads.size());
      return {{first.begin, last.end}, {last.begin, first.end}, true};
    }
    KeyBounds bounds{{max_index, 0}, {0, max_index}, true};
    for_each(some, [&](Index /*i*/, QueryRow row) {
      const VisibleKeys visible = visible_keys(row);
      bounds.all = {std::max(bounds.all.begin, visible.keys.begin),
                    std::min(bounds.all.end, visible.keys.end)};
      bounds.no_addends &= visible.no_addends;
      if (visible.keys.empty()) return;
      bounds.any = {std::min(bounds.any.begin, visible.keys.begin),
                    std::max(bounds.any.end, visible.keys.end)};
    });
    if (bounds.any.empty()) bounds.any = {};
    return bounds;
  }

  /// Calls `body(i, row)` for each of `some` rows; `i` counts from 0.
  template <class Body>
  void for_each(Range some, const Body& body) const {
    if (some.empty()) return;
    QueryRow row{heads.begin + some.begin % heads.size(), some.begin / heads.size()};
    for (Index i = 0; i < some.size(); ++i) {
      body(i, row);
      if (++row.head == heads.end) row = {heads.begin, row.query + 1};
    }
  }

  /// Calls `body(rows, at, count)` for each page that holds some of `keys`. `rows` are its `count`
  /// rows of K or V, and `at` is the place of the first among `keys`.
  template <class Body>
  void for_each_page_of(const Cached& cached, Range keys, const Body& body) const {
    for_each_page(sequence.pages, keys, [&](Slot first, Range part) {
      body(cached.from(first, kv_head), part.begin - keys.begin, part.size());
    });
  }

  void gather_scales(const Cached& cached, Range keys, float* scales) const {
    for_each_page(sequence.pages, keys, [&](Slot first, Range part) {
      cached.copy_scales(&cached.scales(first.page, kv_head, first.slot), part.size(),
                         scales + (part.begin - keys.begin));
    });
  }

  const Sequence& sequence;
  Index kv_head;
  Range heads;

 private:
  const Attention& attention_;
};

/// The same `rows` of `heads_at_once` head groups, from `first` on. All of these groups see the
/// same keys.
struct QueryBlock {
  HeadGroup first;
  Index heads_at_once;
  Range rows;

  Index all_rows() const { return heads_at_once * rows.size(); }

  /// Calls `body(i, row)` for each row, group by group.
  template <class Body>
  void for_each(const Body& body) const {
    for (Index at = 0; at < heads_at_once; ++at)
      first.after(at).for_each(rows,
                               [&](Index i, QueryRow row) { body(at * rows.size() + i, row); });
  }
};

}  // namespace kdispatch::detail
