// top_k: a kernel sifts each row down to a few candidates, and only those are sorted.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/detail/base/row_layout.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/simd/kernels.hpp"

namespace kdispatch::detail {

template <class T>
Index sift_nothing(const T* x, Index count, Index /*k*/, Candidate<T>* kept) {
  for (Index place = 0; place < count; ++place) kept[place] = {x[place], place};
  return count;
}

/// Moves the first `k` to the front, in order. Few are inserted one by one, which most need not be.
template <class T>
void rank_candidates(Candidate<T>* candidates, Index count, Index k) {
  if (k > 16) {
    std::nth_element(candidates, candidates + k, candidates + count);
    return std::sort(candidates, candidates + k);
  }
  for (Index next = 1; next < count; ++next) {
    const Candidate<T> candidate = candidates[next];
    Index at = std::min(next, k);
    for (; at > 0 && candidate.rank > candidates[at - 1].rank; --at)
      candidates[at] = candidates[at - 1];
    candidates[at] = candidate;
  }
}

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
  const CallLog log;
  const RowLayout<Rank, 3> layout{scores.extents(),
                                  {scores.strides(), values.strides(), indices.strides()}};
  const Index cols = layout.cols();
  const Index k = values.extents()[Rank - 1];
  const RowProblem problem{OpKind::TopK, layout.rows(), cols, element_type_of<T>};
  const RowPlan plan = call.plan(problem);
  if (values.empty()) return log.finish(problem, plan);
  Sieve<T> sift = sift_nothing<T>;
  if constexpr (Call<D>::paths(OpKind::TopK, row_paths).simd) {
    if (plan.path == Path::Simd) sift = sieve<T>(call.machine.isa);
  }
  const Index step = layout.col_stride(0);
  const Scratch scratch(plan.threads, [&](Carver& carver) {
    return std::pair{carver.take<Candidate<T>>(cols + 1), carver.take<T>(step != 1 ? cols : 0)};
  });
  call.workers(plan).for_each(plan.tasks, [&](Index task, int worker) {
    const auto room = scratch[worker];
    layout.for_each_row(even_part(problem.rows, plan.tasks, task), [&](const auto& offsets) {
      const T* row = scores.data() + offsets[0];
      for (Index col = 0; col < cols && step != 1; ++col) room.second[col] = row[col * step];
      if (step != 1) row = room.second;
      rank_candidates(room.first, sift(row, cols, k, room.first), k);
      for (Index i = 0; i < k; ++i) {
        values.data()[offsets[1] + i * layout.col_stride(1)] = row[room.first[i].place];
        indices.data()[offsets[2] + i * layout.col_stride(2)] = room.first[i].place;
      }
    });
  });
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
