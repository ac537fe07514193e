// The driver of `Path::Simd` and `Path::Tiled`. A unit is a block of the queries that meet one KV
// head, and a task is a unit or one chunk of its keys.
#pragma once

#include <optional>
#include <utility>

#include "kdispatch/detail/attention/decode.hpp"
#include "kdispatch/detail/attention/key_runs.hpp"
#include "kdispatch/detail/attention/prefill.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// The kernels that the plan may use.
template <class T, class B>
class AttentionWorker {
 public:
  AttentionWorker(Carver& carver, const Attention<B>& attention, const SdpaPlan& plan, Isa isa)
      : problem_(attention.problem) {
    const Index rows = plan.schedule.block_rows;
    if (!plan.decode) prefill_.emplace(carver, attention, isa, rows, plan.schedule.prefetches);
    if (plan.decode || plan.schedule.decodes_short) {
      decode_.emplace(carver, attention, isa, std::min(rows, most_stream_rows),
                      plan.decode && plan.schedule.prefetches);
    }
  }

  /// Calls `body(kernel)` with the one for that group.
  template <class Body>
  void with_kernel(const HeadGroup<B>& group, const Body& body) const {
    SdpaProblem alone = problem_;
    alone.queries = group.sequence.queries;
    const bool is_short = takes_decode_kernel(alone) && group.size <= most_stream_rows;
    decode_ && (!prefill_ || is_short) ? body(*decode_) : body(*prefill_);
  }

 private:
  const SdpaProblem& problem_;
  std::optional<Prefill<T, B>> prefill_;
  std::optional<Decode<T, B>> decode_;
};

template <class T, class B>
[[gnu::noinline]] void sdpa_native(Attention<B> attention, const SdpaPlan& plan, Isa isa,
                                   Workers workers) {
  const SdpaProblem& problem = attention.problem;
  const SdpaSchedule& schedule = plan.schedule;
  const Index chunks = schedule.chunks;
  const Index units = problem.batch * problem.kv_heads * schedule.blocks;
  const auto group_of = [&](Index unit) { return HeadGroup<B>(attention, unit / schedule.blocks); };
  const auto rows_of = [&](Index unit) {  // under a causal mask the last block is the longest
    const Index block = schedule.blocks - 1 - unit % schedule.blocks;
    return Range{0, problem.queries * attention.group()}.from(block * schedule.block_rows,
                                                              schedule.block_rows);
  };

  attention.run_heads = masked_heads(attention);
  const Index elements = PartialSoftmax<T>::elements(schedule.block_rows, problem.value_dim);
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return AttentionWorker<T, B>(carver, attention, plan, isa);
  });
  const Scratch shared(1, [&](Carver& carver) {
    const Index runs =
        attention.has_addends() ? problem.batch * attention.run_heads * problem.queries : 0;
    return std::pair{
        carver.take<T>(schedule.most_chunks > 1 ? units * schedule.most_chunks * elements : 0),
        carver.take<KeyRun>(runs)};
  });
  T* const partials = shared[0].first;
  if (attention.has_addends()) {
    find_key_runs(attention, shared[0].second, attention_kernels<T>(isa), workers);
    attention.runs = shared[0].second;
  }

  if (chunks == 1) {
    // Small units share their set-up.
    const Index tasks = std::min<Index>(units, 32 * workers.count);
    return workers.for_each(tasks, [&](Index task, int worker) {
      const AttentionWorker<T, B> kernels = scratch[worker];
      const Range mine = even_part(units, tasks, task);
      for (Index unit = mine.begin; unit < mine.end; ++unit) {
        const HeadGroup<B> group = group_of(unit);
        kernels.with_kernel(group, [&](const auto& kernel) { kernel.run(group, rows_of(unit)); });
      }
    });
  }
  workers.for_each(units * chunks, [&](Index task, int worker) {
    const Index unit = schedule.interleaved ? task % units : task / chunks;
    const Index chunk = schedule.interleaved ? task / units : task % chunks;
    const HeadGroup<B> group = group_of(unit);
    const Range rows = group.real(rows_of(unit));
    if (rows.empty()) return;
    const Range keys = key_chunk(group.sight(rows).any, chunk);
    if (keys.empty() && chunk > 0) return;
    scratch[worker].with_kernel(group, [&](const auto& kernel) {
      kernel.run_chunk(group, rows, keys, partials + (unit * chunks + chunk) * elements);
    });
  });
  workers.at_most(units * chunks / most_decode_chunks)
      .for_each(units, [&](Index unit, int /*worker*/) {
        const HeadGroup<B> group = group_of(unit);
        finish_chunks<T>(attention, group, rows_of(unit), [&](Index chunk, Range /*keys*/) {
          return PartialSoftmax<T>(partials + (unit * chunks + chunk) * elements,
                                   group.real(rows_of(unit)).size(), problem.value_dim);
        });
      });
}

}  // namespace kdispatch::detail
