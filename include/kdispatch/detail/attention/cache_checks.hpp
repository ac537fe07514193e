// Checks a KV cache that a call appends to.
#pragma once

#include <algorithm>
#include <tuple>

#include "kdispatch/detail/attention/sequence_checks.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/types/kv_cache.hpp"

namespace kdispatch::detail {

/// Sequences may share a page, but not write to the same slots of it.
inline void check_slots_differ(const char* op, const Sequences& sequences) {
  if (!sequences.is_paged() || sequences.capacity == 0) return;
  struct Written {
    Slot first;
    Index count;
    Index batch;
  };
  const Scratch scratch(
      1,
      [&](Carver& carver) {
        return carver.take<Written>(sequences.all_tokens() / sequences.page_size +
                                    2 * sequences.count);
      },
      sequences.batch_rows());
  Written* const first = scratch[0];
  Written* end = first;
  for (Index batch = 0; batch < sequences.count; ++batch) {
    const Sequence sequence = sequences[batch];
    for_each_page(sequence.pages, sequence.added(), [&](Slot slot, Range keys) {
      *end++ = {slot, keys.size(), batch};
    });
  }
  std::sort(first, end, [](const Written& a, const Written& b) {
    return std::tie(a.first.page, a.first.slot, a.batch) <
           std::tie(b.first.page, b.first.slot, b.batch);
  });
  const Written* const clash =
      std::adjacent_find(first, end, [](const Written& a, const Written& b) {
        return a.first.page == b.first.page && a.first.slot + a.count > b.first.slot;
      });
  if (clash == end) return;
  fail(op, ": slot ", clash[1].first.slot, " of page ", clash->first.page,
       " would be written twice, for sequences ", clash->batch, " and ", clash[1].batch);
}

/// Calls `visit(name, view)` for each part that a call writes.
template <class T, class Visit>
void for_each_output(const KvCacheOf<T>& cache, const Visit& visit) {
  visit("cache.k", cache.k);
  visit("cache.v", cache.v);
  if (cache.k_scales) visit("cache.k_scales", *cache.k_scales);
  if (cache.v_scales) visit("cache.v_scales", *cache.v_scales);
}

/// Checks the cache and records it in `sequences`, whose keys then include the new tokens.
template <class T>
void set_cache(const char* op, const KvCacheOf<T>& cache, Index kv_heads, Index dim,
               Index value_dim, Sequences& sequences) {
  static_assert(CacheElement<T>, "kdispatch: a cache holds float, bfloat16, float16 or int8_t");
  const Index pages = cache.page_table ? cache.k.extent(0) : sequences.count;
  const Index slots = cache.k.extent(2);
  check_extents(op, "cache.k", cache.k, {pages, kv_heads, slots, dim});
  check_extents(op, "cache.v", cache.v, {pages, kv_heads, slots, value_dim});
  const auto check_scales = [&](const char* name, const auto& scales, Index width) {
    if (width > 0 || scales) check_has_scales<T>(op, name, scales);
    if (scales) check_extents(op, name, *scales, {pages, kv_heads, slots});
  };
  check_scales("cache.k_scales", cache.k_scales, dim);
  check_scales("cache.v_scales", cache.v_scales, value_dim);
  set_pages(op, "cache.page_table", cache.page_table, slots, sequences);
  set_kv_lengths(op, "cache.lengths", cache.lengths, sequences);
  for (Index batch = 0; batch < sequences.count; ++batch) {
    const Sequence before = sequences[batch];
    if (before.queries > sequences.capacity - before.keys) {
      fail(op, ": the cache is full: sequence ", batch, " holds ", before.keys, " of ",
           sequences.capacity, " tokens, and the call adds ", before.queries);
    }
  }
  sequences.adds_queries = true;
  check_pages(op, "cache.page_table", sequences, pages, &Sequence::added);
  check_slots_differ(op, sequences);

  int outer = 0;
  for_each_output(cache, [&](const char* name, const auto& output) {
    check_writable(op, name, output);
    check_apart(op, name, output, "cache.lengths", cache.lengths);
    check_apart(op, name, output, "cache.page_table", cache.page_table);
    int inner = 0;
    for_each_output(cache, [&](const char* other_name, const auto& other) {
      if (inner++ > outer) check_apart(op, name, output, other_name, other);
    });
    ++outer;
  });
}

}  // namespace kdispatch::detail
