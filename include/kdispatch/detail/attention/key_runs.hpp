// Finds what a mask or a bias leaves to each query. Most that people pass are padding, causality or
// a band: one run of keys, which the kernels then take as they take the options.
#pragma once

#include <cstring>

#include "kdispatch/detail/attention/attention.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// `leading(first, count, value)` counts the contiguous elements at the start that equal `value`.
template <class T, class Leading>
KeyRun left_by(KeyRun run, const T* row, Index step, T hides, T shows, const Leading& leading) {
  const auto after = [&](Index key, T value) {
    if (step == 1) return key + leading(row + key, run.keys.end - key, value);
    while (key < run.keys.end && row[key * step] == value) ++key;
    return key;
  };
  const Index begin = after(run.keys.begin, hides);
  const Index gap = after(begin, shows);
  if (after(gap, hides) == run.keys.end) return {{begin, gap}, run.plain};
  Index end = run.keys.end;
  while (row[(end - 1) * step] == hides) --end;
  return {{begin, end}, false};
}

inline Index leading_flags(const bool* flags, Index count, bool value) {
  const void* const other = std::memchr(flags, value ? 0 : 1, static_cast<std::size_t>(count));
  return other != nullptr ? static_cast<const bool*>(other) - flags : count;
}

/// The heads that differ in their mask or their bias.
template <class B>
Index masked_heads(const Attention<B>& attention) {
  const bool differ = (attention.mask.data() != nullptr && attention.mask.strides()[1] != 0) ||
                      (attention.bias.data() != nullptr && attention.bias.strides()[1] != 0);
  return differ ? attention.problem.heads : 1;
}

/// Fills in `attention.runs`, but for the padding.
template <class B>
void find_key_runs(const Attention<B>& attention, KeyRun* runs,
                   const AttentionKernels<float>& kernels, Workers workers) {
  const Index queries = attention.problem.queries;
  const Index lines = attention.problem.batch * attention.run_heads * queries;
  const Index tasks = std::clamp<Index>(bounded_volume(lines, attention.problem.keys) >> 17, 1,
                                        tasks_per_thread * workers.count);
  workers.for_each(tasks, [&](Index task, int /*worker*/) {
    const Range mine = even_part(lines, tasks, task);
    for (Index line = mine.begin; line < mine.end; ++line) {
      const Index query = line % queries;
      const Index head = line / queries % attention.run_heads;
      const Index batch = line / queries / attention.run_heads;
      const Sequence sequence = attention.sequence(batch);
      if (query >= sequence.queries) continue;
      KeyRun run{sequence.visible(query), true};
      if (attention.mask.data() != nullptr && !run.keys.empty()) {
        run = left_by(run, &attention.mask(batch, head, query, 0), attention.mask.strides()[3],
                      false, true, leading_flags);
      }
      if (attention.bias.data() != nullptr && !run.keys.empty()) {
        run = left_by(run, &attention.bias(batch, head, query, 0), attention.bias.strides()[3],
                      hidden, 0.0F, kernels.leading);
      }
      runs[line] = run;
    }
  });
}

}  // namespace kdispatch::detail
