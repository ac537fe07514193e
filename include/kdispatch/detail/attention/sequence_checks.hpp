// Checks the lengths, offsets and page tables that attention's ops take, and builds `Sequences`
// from them.
#pragma once

#include <cstdint>
#include <optional>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/attention/sequences.hpp"
#include "kdispatch/plan/formats.hpp"

namespace kdispatch::detail {

template <class B>
concept CacheElement = std::same_as<B, float> || Half<B> || std::same_as<B, std::int8_t>;

inline void check_lengths(const char* op, const char* name, const Lengths& lengths, Index batch,
                          Index limit, const char* limit_is = "") {
  check_extents(op, name, lengths, {batch});
  for (Index item = 0; item < batch; ++item) {
    if (lengths(item) < 0 || lengths(item) > limit) {
      fail(op, ": ", name, "[", item, "] is ", lengths(item), ", expected a length of 0 to ", limit,
           limit_is);
    }
  }
}

inline void check_offsets(const char* op, const Lengths& offsets, Index tokens) {
  if (offsets.empty()) fail(op, ": q_offsets is empty, expected one more offset than sequences");
  if (offsets(0) != 0) fail(op, ": q_offsets starts at ", offsets(0), ", expected 0");
  for (Index at = 1; at < offsets.size(); ++at) {
    if (offsets(at) < offsets(at - 1)) {
      fail(op, ": q_offsets[", at, "] is ", offsets(at), ", and must not fall below the ",
           offsets(at - 1), " before it");
    }
  }
  if (const Index last = offsets(offsets.size() - 1); last != tokens)
    fail(op, ": q_offsets ends at ", last, ", expected the ", tokens, " tokens");
}

/// Checks where the queries lie. `batch` and `tokens` are the extents of the argument called
/// `name`.
inline Sequences checked_queries(const char* op, const char* name, Index batch, Index tokens,
                                 const std::optional<Lengths>& q_lengths,
                                 const std::optional<Lengths>& q_offsets) {
  if (q_lengths && q_offsets) fail(op, ": q_offsets and q_lengths must not both be given");
  if (q_lengths) {
    check_lengths(op, "q_lengths", *q_lengths, batch, tokens);
    return {.count = batch, .tokens = tokens, .q_lengths = *q_lengths};
  }
  if (!q_offsets) return {.count = batch, .tokens = tokens};
  if (batch != 1) fail(op, ": ", name, " has a batch of ", batch, ", expected 1 with q_offsets");
  check_offsets(op, *q_offsets, tokens);
  return {.count = q_offsets->size() - 1, .tokens = tokens, .q_offsets = *q_offsets};
}

/// Records the page table, if any, and the most keys that a sequence can hold. `slots` is K's third
/// extent.
inline void set_pages(const char* op, const char* name, const std::optional<PageTable>& table,
                      Index slots, Sequences& sequences) {
  sequences.capacity = slots;
  if (!table) return;
  check_extents(op, name, *table, {sequences.count, table->extent(1)});
  sequences.page_table = *table;
  sequences.page_size = slots;
  sequences.capacity = checked_count<2>({table->extent(1), slots});
}

inline void set_kv_lengths(const char* op, const char* name, const Lengths& lengths,
                           Sequences& sequences) {
  check_lengths(op, name, lengths, sequences.count, sequences.capacity,
                sequences.is_paged() ? ", which is what the page table holds" : "");
  sequences.kv_lengths = lengths;
}

/// Checks that the table names a real page for each of the keys that `used` returns. Its other
/// entries may hold anything.
inline void check_pages(const char* op, const char* name, const Sequences& sequences, Index pages,
                        Range (Sequence::*used)() const) {
  for (Index batch = 0; batch < sequences.count && sequences.is_paged(); ++batch) {
    const Sequence sequence = sequences[batch];
    for_each_page(sequence.pages, (sequence.*used)(), [&](Slot first, Range keys) {
      if (first.page >= 0 && first.page < pages) return;
      fail(op, ": ", name, "[", batch, ", ", keys.begin / sequences.page_size, "] is ", first.page,
           ", which is out of range: there are ", pages, " pages");
    });
  }
}

/// 8-bit keys and values need their scales, and no others have any.
template <class B, class Scales>
void check_has_scales(const char* op, const char* name, const std::optional<Scales>& scales) {
  if (std::is_integral_v<B> && !scales) fail(op, ": 8-bit k and v need ", name);
  if (!std::is_integral_v<B> && scales)
    fail(op, ": ", name, " is given, but k and v are not 8-bit");
}

}  // namespace kdispatch::detail
