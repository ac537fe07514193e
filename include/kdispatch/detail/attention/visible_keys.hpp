// Scans the mask and the bias before the kernels run, to find the range of keys that each query may
// see. Most masks express padding, causality or a sliding window, and so leave one unbroken range.
// The kernels then skip the other keys and never read the mask, just as they do for `causal`,
// `window` and `kv_lengths`.
#pragma once

#include <cstring>

#include "kdispatch/detail/attention/attention.hpp"
#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// Narrows `visible` by one query's `row` of a mask or a bias. An element equal to `hides` hides
/// its key, and one equal to `shows` leaves the score as it is. `leading(first, count, value)`
/// counts the contiguous elements at the start that equal `value`.
template <class T, class Leading>
VisibleKeys narrow_by_row(VisibleKeys visible, const T* row, Index step, T hides, T shows,
                          const Leading& leading) {
  const auto after = [&](Index key, T value) {
    if (step == 1) return key + leading(row + key, visible.keys.end - key, value);
    while (key < visible.keys.end && row[key * step] == value) ++key;
    return key;
  };
  const Index begin = after(visible.keys.begin, hides);
  const Index gap = after(begin, shows);
  if (after(gap, hides) == visible.keys.end) return {{begin, gap}, visible.no_addends};
  Index end = visible.keys.end;
  while (row[(end - 1) * step] == hides) --end;
  return {{begin, end}, false};
}

inline Index leading_flags(const bool* flags, Index count, bool value) {
  const void* const other = std::memchr(flags, value ? 0 : 1, static_cast<std::size_t>(count));
  return other != nullptr ? static_cast<const bool*>(other) - flags : count;
}

/// Takes the scratch for `attention.visible`. All heads share one entry for each query, unless
/// their masks or biases differ.
inline View<VisibleKeys, 3> carve_visible_keys(Carver& carver, const Attention& attention) {
  if (!attention.has_addends()) return {};
  const Index heads = attention.masks_differ_by_head() ? attention.problem.heads : 1;
  return carve_dense<VisibleKeys, 3>(carver,
                                     {attention.q.extent(0), heads, attention.sequences.tokens});
}

inline VisibleKeys scan_query(const Attention& attention, const Sequence& sequence, QueryRow row,
                              const AttentionKernels<float>& kernels) {
  VisibleKeys visible{sequence.visible(row.query), true};
  if (attention.mask.data() != nullptr && !visible.keys.empty()) {
    const Matrix<const bool> mask = Attention::row_of(attention.mask, sequence, row);
    visible = narrow_by_row(visible, mask.data, mask.col, false, true, leading_flags);
  }
  if (attention.bias.data() != nullptr && !visible.keys.empty()) {
    const Matrix<const float> bias = Attention::row_of(attention.bias, sequence, row);
    visible = narrow_by_row(visible, bias.data, bias.col, hidden, 0.0F, kernels.leading);
  }
  return visible;
}

/// Fills in `attention.visible` for every real query. Each task takes a share of every sequence. A
/// sequence with the same mask, bias and lengths as the one before it copies that one's entries.
inline void scan_masks(const Attention& attention, const SdpaSchedule& schedule,
                       const AttentionKernels<float>& kernels, Workers workers) {
  const View<VisibleKeys, 3>& table = attention.visible;
  const Index tasks =
      schedule.mask_scan_tasks(bounded_volume(table.size(), attention.problem.keys), workers.count);
  const bool shared = attention.mask.strides()[0] == 0 && attention.bias.strides()[0] == 0;
  workers.for_each(tasks, [&](Index task, int /*worker*/) {
    Sequence last{.queries = -1};
    Range mine;
    for (Index batch = 0; batch < attention.sequences.count; ++batch) {
      const Sequence sequence = attention.sequences[batch];
      const bool repeats = shared && sequence.queries == last.queries &&
                           sequence.keys == last.keys && sequence.first_query == last.first_query;
      // A task keeps its rows for a repeat, so it copies only what it wrote itself.
      if (!repeats)
        mine = even_part(table.extent(1) * sequence.queries, tasks, (task + batch) % tasks);
      for (Index line = mine.begin; line < mine.end; ++line) {
        const QueryRow row{line / sequence.queries, line % sequence.queries};
        const Index token = sequence.first_query + row.query;
        table(batch, row.head, token) = repeats ? table(batch - 1, row.head, token)
                                                : scan_query(attention, sequence, row, kernels);
      }
      last = sequence;
    }
  });
}

}  // namespace kdispatch::detail
