// Says where the queries and the keys of each sequence in a batch lie. Padded and ragged batches,
// and paged and contiguous caches, all reduce to a `Sequence`, so the drivers need no case for
// each.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kdispatch/types/causal.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

using Lengths = View<const std::int64_t, 1>;
using PageTable = View<const std::int64_t, 2>;

/// The pages of one sequence. `table` is its row of the page table, with entries `step` apart, and
/// a page has `size` slots. Without a table, all the keys lie in page `only`, from `first_slot` on.
struct Pages {
  const std::int64_t* table = nullptr;
  Index step = 0;
  Index size = 0;
  Index only = 0;
  Index first_slot = 0;
};

struct Slot {
  Index page;
  Index slot;
};

/// Calls `body(slot, part)` for each part of `keys` that lies in one page.
template <class Body>
void for_each_page(Pages pages, Range keys, const Body& body) {
  if (keys.empty()) return;
  if (pages.table == nullptr) return body(Slot{pages.only, pages.first_slot + keys.begin}, keys);
  Index slot = keys.begin % pages.size;
  for (Index entry = keys.begin / pages.size; !keys.empty(); ++entry, slot = 0) {
    const Range part = keys.from(keys.begin, pages.size - slot);
    body(Slot{pages.table[entry * pages.step], slot}, part);
    keys.begin = part.end;
  }
}

struct Sequence {
  Index batch = 0;
  /// The place of the sequence's first query on the axis of tokens.
  Index first_query = 0;
  /// The number of queries, without and with padding.
  Index queries = 0;
  Index padded_queries = 0;
  Index keys = 0;
  Causal causal = Causal::None;
  Index window = 0;
  Pages pages{};

  /// The keys that `query` may see. Both ends rise with the query.
  Range visible(Index query) const {
    if (causal == Causal::None && window == 0) return {0, keys};
    if (causal == Causal::None) {
      return {std::clamp<Index>(query - window + 1, 0, keys),
              window < keys - query ? query + window : keys};
    }
    const Index past = query + 1 + (causal == Causal::BottomRight ? keys - queries : 0);
    return {window > 0 && past > window ? std::min(past - window, keys) : 0,
            std::clamp<Index>(past, 0, keys)};
  }

  /// The keys that any query may see. No other key is read, nor is its page looked up.
  Range read() const {
    return queries > 0 ? Range{visible(0).begin, visible(queries - 1).end} : Range{};
  }

  /// The keys that the call appends to a cache, one for each query.
  Range added() const { return {keys - queries, keys}; }
};

/// All the sequences of a batch. A view is null if the caller did not give it.
struct Sequences {
  Index count = 0;
  /// The extent of Q's axis of tokens.
  Index tokens = 0;
  Lengths q_lengths{};
  Lengths q_offsets{};
  Index capacity = 0;
  Lengths kv_lengths{};
  /// True if each sequence has one new key for each query, after its `kv_lengths`.
  bool adds_queries = false;
  /// True if the keys are ragged too, and lie at the same `q_offsets` as the queries.
  bool packs_keys = false;
  PageTable page_table{};
  Index page_size = 0;
  Causal causal = Causal::None;
  Index window = 0;

  bool is_ragged() const { return q_offsets.data() != nullptr; }
  bool is_paged() const { return page_table.data() != nullptr; }
  /// The queries of all sequences, padding included.
  Index all_tokens() const { return bounded_volume(tokens, is_ragged() ? 1 : count); }
  /// The count that `Scratch` takes for memory that grows with the whole batch.
  Index batch_rows() const { return std::max(all_tokens(), count); }

  Sequence operator[](Index batch) const {
    Sequence one{batch, 0, tokens, tokens, adds_queries ? 0 : capacity, causal, window};
    if (q_lengths.data() != nullptr) one.queries = q_lengths(batch);
    if (is_ragged()) {
      one.first_query = q_offsets(batch);
      one.queries = one.padded_queries = q_offsets(batch + 1) - one.first_query;
    }
    if (kv_lengths.data() != nullptr) one.keys = kv_lengths(batch);
    if (adds_queries) one.keys += one.queries;
    one.pages = is_paged() && capacity > 0
                    ? Pages{&page_table(batch, 0), page_table.strides()[1], page_size}
                    : Pages{.only = batch, .first_slot = packs_keys ? one.first_query : 0};
    return one;
  }
};

/// Gives each axis of extent 1 a stride of 0, so that it broadcasts, except for the fourth, which
/// becomes contiguous. All the strides of an empty view become 0.
template <class T, std::size_t Rank>
View<T, Rank> with_plain_strides(const View<T, Rank>& view) {
  Indices<Rank> strides{};
  for (std::size_t axis = 0; axis < Rank && !view.empty(); ++axis)
    strides[axis] = view.extents()[axis] > 1 ? view.strides()[axis] : axis == 3 ? 1 : 0;
  return {Unchecked{}, view.data(), view.extents(), strides};
}

}  // namespace kdispatch::detail
