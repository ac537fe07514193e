// The driver of `Path::Simd` and `Path::Tiled`. It takes all the scratch, scans any mask, lists the
// work items of every sequence, and shares them among the threads. Each item runs on the decode
// kernel or the prefill kernel, so prompts and single tokens share one fork and join.
#pragma once

#include <optional>
#include <utility>

#include "kdispatch/detail/attention/decode.hpp"
#include "kdispatch/detail/attention/prefill.hpp"
#include "kdispatch/detail/attention/visible_keys.hpp"
#include "kdispatch/detail/attention/work_list.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// One thread's scratch for whichever of the two kernels the schedule uses.
class AttentionWorker {
 public:
  AttentionWorker(Carver& carver, const Attention& attention, const SdpaSchedule& schedule,
                  const AttentionToolbox& tools)
      : attention_(attention), tools_(tools) {
    if (schedule.prefill_rows > 0) prefill_.emplace(carver, attention, schedule, tools);
    if (schedule.decode_rows > 0) decode_.emplace(carver, attention, schedule, tools);
  }

  /// Runs `some` of a sequence's work items. They are numbered by KV head, then by query block,
  /// then by KV split.
  void run(const Sequence& sequence, const SequenceWork& work, Range some) const {
    const SequencePlan& plan = work.plan;
    const SdpaProblem& problem = attention_.problem;
    const Index heads = group_size(problem);
    for (Index item = some.begin; item < some.end; ++item) {
      const Index index = item / plan.kv_splits;
      const Index split = item % plan.kv_splits;
      const Range kv_heads = Range{0, problem.kv_heads}.from(
          index / plan.blocks_per_head * plan.heads_at_once, plan.heads_at_once);
      // Under a causal mask the last block is the longest, so it goes first.
      const Index block = plan.blocks_per_head - 1 - index % plan.blocks_per_head;
      if (block == 0 && split == 0)
        attention_.clear_padding(sequence, {kv_heads.begin * heads, kv_heads.end * heads});
      const HeadGroup group(attention_, sequence, kv_heads.begin, heads);
      const QueryBlock query_block{group, kv_heads.size(),
                                   group.rows().from(block * plan.block_rows, plan.block_rows)};
      if (query_block.rows.empty()) continue;
      if (plan.kv_splits > 1) {
        run_split(query_block, work, index, split);
      } else {
        with_kernel(plan, [&](const auto& kernel) { kernel.run(query_block); });
      }
    }
  }

 private:
  template <class Body>
  void with_kernel(const SequencePlan& plan, const Body& body) const {
    if (plan.decodes && decode_) body(*decode_);
    if (!plan.decodes && prefill_) body(*prefill_);
  }

  /// Runs one KV split of query block `index`. The worker that finishes the block's last split
  /// merges them all, so no second fork is needed.
  void run_split(const QueryBlock& query_block, const SequenceWork& work, Index index,
                 Index split) const {
    const SequencePlan& plan = work.plan;
    const auto memory = [&](Index each) {
      return work.partials +
             (index * plan.kv_splits + each) * plan.split_elements(attention_.problem);
    };
    const Range all = query_block.first.key_bounds(query_block.rows).any;
    if (const Range keys = keys_of_split(all, split); !keys.empty() || split == 0)
      with_kernel(plan,
                  [&](const auto& kernel) { kernel.run_split(query_block, keys, memory(split)); });
    if (work.pending[index].fetch_sub(1, std::memory_order_acq_rel) > 1) return;
    merge_splits(attention_, tools_, query_block, all, [&](Index each, Range /*keys*/) {
      return PartialSoftmax(memory(each), query_block.all_rows(), attention_.problem.value_dim);
    });
  }

  const Attention& attention_;
  const AttentionToolbox& tools_;
  std::optional<Prefill> prefill_;
  std::optional<Decode> decode_;
};

/// `work` is the sum of `work_of` over the batch. The function is a template so that it compiles
/// only if it is called.
template <class T>
[[gnu::noinline]] void sdpa_native(Attention attention, const SdpaSchedule& schedule, double work,
                                   const AttentionToolbox& tools, Workers workers) {
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return AttentionWorker(carver, attention, schedule, tools);
  });
  const Scratch shared(
      1,
      [&](Carver& carver) {
        return std::pair{WorkList(carver, attention.problem, schedule),
                         carve_visible_keys(carver, attention)};
      },
      attention.sequences.batch_rows());
  if (workers.dry_run) return;
  const WorkList list = shared[0].first;
  workers = workers.at_most(schedule.threads);
  if (attention.has_addends()) {
    attention.visible = shared[0].second;
    scan_masks(attention, schedule, tools.softmax, workers);
  }
  list.fill(attention.sequences, work);

  const Index tasks = schedule.tasks_for(list.count(), workers.count);
  workers.for_each(tasks, [&](Index task, int worker) {
    const AttentionWorker mine = scratch[worker];
    list.for_each(task, tasks, [&](Index batch, const SequenceWork& of_sequence, Range some) {
      mine.run(attention.sequences[batch], of_sequence, some);
    });
  });
}

}  // namespace kdispatch::detail
