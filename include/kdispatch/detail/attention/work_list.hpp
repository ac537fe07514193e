// Lists the work items of all sequences, and divides the list into tasks of equal work. An item is
// one query block against its keys, or against one KV split of them. The sequences of a batch can
// differ widely in length, so equal numbers of items would not balance the threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>

#include "kdispatch/detail/attention/attention.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// The work of one sequence. It is positive if the sequence has any output, padding included.
inline double work_of(const SdpaProblem& problem, const Sequence& sequence) {
  const Index last = std::max<Index>(sequence.queries - 1, 0);
  const Index seen = (sequence.visible(0).size() + sequence.visible(last).size()) / 2;
  return sequence_work(problem, sequence.queries, sequence.read().size(), seen) +
         volume(sequence.padded_queries);
}

/// One sequence's entry in the list.
struct SequenceWork {
  SequencePlan plan;
  /// The number of items, and the work, of all the sequences before this one.
  Index first;
  double work_before;
  /// If the sequence has KV splits: their results, and for each query block the number of splits
  /// that have yet to finish.
  float* partials;
  std::atomic<Index>* pending;
};

class WorkList {
 public:
  WorkList(Carver& carver, const SdpaProblem& problem, const SdpaSchedule& schedule)
      : problem_(problem),
        schedule_(schedule),
        list_(carver.take<SequenceWork>(problem.batch + 1)),
        partials_(carver.take<float>(schedule.partial_elements)),
        pending_(carver.take<std::atomic<Index>>(schedule.partial_elements /
                                                 partial_elements(1, problem.value_dim))) {}

  /// Plans each sequence. One whose splits do not fit in the remaining scratch is not split.
  void fill(const Sequences& sequences, double all_work) const {
    SequenceWork next{{}, 0, 0, partials_, pending_};
    for (Index batch = 0; batch < problem_.batch; ++batch) {
      SequenceWork& mine = list_[batch] = next;
      const Sequence sequence = sequences[batch];
      if (sequence.padded_queries == 0) continue;
      const double work = work_of(problem_, sequence);
      SequencePlan& plan = mine.plan = schedule_.plan_sequence(
          problem_, sequence.queries, sequence.read().size(), work / all_work);
      const Index query_blocks = plan.query_blocks(problem_);
      const Index elements =
          bounded_volume(query_blocks, plan.kv_splits, plan.split_elements(problem_));
      if (elements > partials_ + schedule_.partial_elements - next.partials) plan.kv_splits = 1;
      if (plan.kv_splits > 1) {
        next.partials += elements;
        for (Index i = 0; i < query_blocks; ++i) std::construct_at(next.pending++, plan.kv_splits);
      }
      next.first += query_blocks * plan.kv_splits;
      next.work_before += work;
    }
    list_[problem_.batch] = next;
  }

  Index count() const { return list_[problem_.batch].first; }

  /// Calls `body(batch, entry, some)` for each sequence that has `some` of its items in `task`.
  template <class Body>
  void for_each(Index task, Index tasks, const Body& body) const {
    const Range mine{boundary(task, tasks), boundary(task + 1, tasks)};
    for (const SequenceWork* one = last_at(mine.begin, &SequenceWork::first); one->first < mine.end;
         ++one) {
      const Range some{std::max(mine.begin, one->first) - one->first,
                       std::min(mine.end, one[1].first) - one->first};
      if (!some.empty()) body(one - list_, *one, some);
    }
  }

 private:
  /// The last entry whose `field` is at most `key`.
  template <class Key>
  const SequenceWork* last_at(Key key, Key SequenceWork::*field) const {
    return std::upper_bound(list_, list_ + problem_.batch + 1, key,
                            [=](Key x, const SequenceWork& one) { return x < one.*field; }) -
           1;
  }

  /// The first item of `task`: the one that starts nearest to `task / tasks` of the work. The items
  /// of one sequence count as equal.
  Index boundary(Index task, Index tasks) const {
    if (task == 0 || task == tasks) return task == 0 ? 0 : count();
    const double work = list_[problem_.batch].work_before * volume(task) / volume(tasks);
    const SequenceWork* const one = last_at(work, &SequenceWork::work_before);
    const double share = (work - one->work_before) / (one[1].work_before - one->work_before);
    return one->first + static_cast<Index>(2 * share * volume(one[1].first - one->first) + 1) / 2;
  }

  const SdpaProblem& problem_;
  const SdpaSchedule& schedule_;
  SequenceWork* list_;  ///< ends with an entry for the totals
  float* partials_;
  std::atomic<Index>* pending_;
};

}  // namespace kdispatch::detail
