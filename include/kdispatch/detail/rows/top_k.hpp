// The checks and the driver of `top_k`. Sorting a whole row, such as a vocabulary's logits, would
// waste nearly all of the work. So one SIMD kernel finds a threshold that at least k scores reach,
// another collects the scores that reach it as candidates, and only the candidates are sorted.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/base/row_layout.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/simd/kernels.hpp"

namespace kdispatch::detail {

/// Moves the best `k` candidates to the front, with the k-th best at index `k - 1`. A small k uses
/// insertion sort, where most candidates fail the first comparison. A large k uses `nth_element`,
/// and sorts the front only if `in_order` is set.
template <class T>
void rank_candidates(Candidate<T>* candidates, Index count, Index k, bool in_order) {
  if (k > 16) {
    std::nth_element(candidates, candidates + k - 1, candidates + count);
    if (in_order) std::sort(candidates, candidates + k - 1);
    return;
  }
  for (Index next = 1; next < count; ++next) {
    const Candidate<T> candidate = candidates[next];
    Index at = std::min(next, k);
    for (; at > 0 && candidate.key > candidates[at - 1].key; --at)
      candidates[at] = candidates[at - 1];
    candidates[at] = candidate;
  }
}

/// One worker's search of contiguous rows. Without kernels, every score is a candidate.
template <class T>
class TopKSearch {
 public:
  TopKSearch(Carver& carver, const SieveKernels<T>* kernels, Index cols, Index k)
      : kernels_(kernels),
        cols_(cols),
        k_(k),
        capacity_(kernels != nullptr ? std::min(cols, capacity_for(k)) : cols),
        kept_(carver.take<Candidate<T>>(capacity_ + SieveState<T>::spare)),
        maxima_(carver.take<T>(k + SieveState<T>::spare)) {}

  /// Returns the best k candidates, best first.
  const Candidate<T>* best_of(const T* row) const {
    rank_candidates(kept_, kernels_ != nullptr ? sift(row) : keep_all(row), k_, true);
    return kept_;
  }

 private:
  /// A full buffer is cut back to its best k, which takes time in proportion to k. Space for 2 k
  /// new candidates amortises that cost, and the constant keeps it from recurring every few vectors
  /// when k is small.
  static Index capacity_for(Index k) { return k + 2 * k + 72; }

  Index keep_all(const T* row) const {
    for (Index index = 0; index < cols_; ++index) kept_[index] = {row[index], index};
    return cols_;
  }

  /// Collects the candidates, and returns their number. Whenever the buffer fills, the k-th best
  /// becomes the threshold. A later score that only equals it loses the tie, so a row of equal
  /// scores, such as -inf, fills the buffer just once.
  Index sift(const T* row) const {
    SieveState<T> state{kept_, capacity_, kernels_->threshold(row, cols_, k_, maxima_)};
    for (kernels_->sift(row, cols_, state); state.at < cols_; kernels_->sift(row, cols_, state)) {
      rank_candidates(kept_, std::exchange(state.found, k_), k_, false);
      state.threshold = row[kept_[k_ - 1].index];
      state.keeps_ties = false;
      if (std::isnan(state.threshold)) break;  // nothing ranks above it
    }
    return state.found;
  }

  const SieveKernels<T>* kernels_;
  Index cols_;
  Index k_;
  Index capacity_;
  Candidate<T>* kept_;
  T* maxima_;
};

template <class X, class T, std::size_t Rank>
void check_top_k(const View<X, Rank>& scores, const View<T, Rank>& values,
                 const View<std::int64_t, Rank>& indices) {
  static_assert(Real<T> && InputOf<X, T>,
                "kdispatch: top_k takes scores and mutable values that are both float, or double");
  static_assert(Rank >= 1, "kdispatch: top_k needs an axis to work along");
  Indices<Rank> extents = scores.extents();
  const Index k = values.extents()[Rank - 1];
  if (k > extents[Rank - 1]) {
    fail("top_k: values has ", k, " columns, expected at most the ", extents[Rank - 1],
         " of scores");
  }
  extents[Rank - 1] = k;
  check_extents("top_k", "values", values, extents);
  check_extents("top_k", "indices", indices, extents);
  check_writable("top_k", "values", values);
  check_writable("top_k", "indices", indices);
  check_apart("top_k", "values", values, "scores", scores);
  check_apart("top_k", "indices", indices, "scores", scores);
  check_apart("top_k", "values", values, "indices", indices);
}

template <class D, class X, class T, std::size_t Rank>
void run_top_k(const Call<D>& call, const View<X, Rank>& scores, const View<T, Rank>& values,
               const View<std::int64_t, Rank>& indices) {
  check_top_k(scores, values, indices);
  const CallLog log(call);
  const RowLayout<Rank, 3> layout{scores.extents(),
                                  {scores.strides(), values.strides(), indices.strides()}};
  const Index cols = layout.cols();
  const Index k = values.extents()[Rank - 1];
  const RowProblem problem{OpKind::TopK, layout.rows(), cols, element_type_of<T>};
  const RowPlan plan = call.plan(problem);
  if (values.empty()) return log.finish(problem, plan);
  const SieveKernels<T>* kernels = nullptr;
  if constexpr (Call<D>::paths(OpKind::TopK, row_paths).simd) {
    if (plan.path == Path::Simd) kernels = &sieve_kernels<T>(call.machine.isa);
  }
  const Index step = layout.col_stride(0);
  const Scratch scratch(plan.threads, [&](Carver& carver) {
    return std::pair{TopKSearch<T>(carver, kernels, cols, k), carver.take<T>(step != 1 ? cols : 0)};
  });
  call.workers(plan).for_each(plan.tasks, [&](Index task, int worker) {
    const auto workspace = scratch[worker];
    layout.for_each_row(even_part(problem.rows, plan.tasks, task), [&](const auto& offsets) {
      const T* row = scores.data() + offsets[0];
      for (Index col = 0; col < cols && step != 1; ++col) workspace.second[col] = row[col * step];
      if (step != 1) row = workspace.second;
      const Candidate<T>* const best = workspace.first.best_of(row);
      for (Index i = 0; i < k; ++i) {
        values.data()[offsets[1] + i * layout.col_stride(1)] = row[best[i].index];
        indices.data()[offsets[2] + i * layout.col_stride(2)] = best[i].index;
      }
    });
  });
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
