// Attention as three ordinary ops: a matmul, a softmax and another matmul. It has no kernel of its
// own, so it serves as `Path::Common` and, with its products forced to the BLAS, as `Path::Blas`.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "kdispatch/detail/attention/careful.hpp"
#include "kdispatch/detail/attention/head_group.hpp"
#include "kdispatch/detail/matmul/entry.hpp"
#include "kdispatch/detail/rows/convert.hpp"
#include "kdispatch/detail/rows/ops.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// The composite's scratch, and the steps between its three ops, in plain C++.
class CompositeSteps {
 public:
  CompositeSteps(Carver& carver, const Attention& attention, ConvertKernel<float> widen)
      : attention_(attention),
        widen_(widen),
        copies_(attention.k.rows.element_bytes != sizeof(float) || attention.sequences.is_paged()),
        // A few rows of scores at a time, so that the scratch does not grow with queries times
        // keys.
        block_(std::clamp<Index>(most_scores / std::max<Index>(attention.problem.keys, 1), 1,
                                 std::min<Index>(attention.sequences.tokens, most_queries))),
        line_(carver.take<float>(attention.problem.keys)),
        scores_(carver.take<float>(checked_count<2>({block_, attention.problem.keys}))),
        keys_(carve_head(carver, attention.k)),
        values_(carve_head(carver, attention.v)),
        results_(carve_results(carver, attention)) {}

  Index block() const { return block_; }
  View<float, 2> scores(Range queries, Range keys) const {
    return view(scores_, {queries.size(), keys.size()});
  }

  /// Copies the group's keys and values to floats, unless they can be read where they lie.
  void copy_cache(const HeadGroup& group) const {
    if (!copies_) return;
    copy_head(group, attention_.k, keys_);
    copy_head(group, attention_.v, values_);
  }

  /// The keys or values that the group reads, as floats.
  View<const float, 2> keys(const HeadGroup& group) const {
    return floats_of(group, attention_.k, keys_);
  }
  View<const float, 2> values(const HeadGroup& group) const {
    return floats_of(group, attention_.v, values_);
  }

  /// The scratch that holds the weighted values of those queries until `write_outputs`.
  View<float, 2> results(const Sequence& sequence, Index head, Range queries) const {
    return rows_of(results_, sequence, head, queries).slice(1, 0, attention_.v.dim);
  }

  template <class T>
  static View<T, 2> rows_of(const View<T, 4>& all, const Sequence& sequence, Index head,
                            Range queries) {
    const Matrix<T> first = Attention::row_of(all, sequence, {head, queries.begin});
    return {Unchecked{}, first.data, {queries.size(), all.extent(3)}, {first.row, first.col}};
  }

  /// Turns one query's overflowed scores into NaN, and applies the softcap, the bias and the masks.
  /// It stores the query's max and sum in the two floats that follow its row of `results`.
  void adjust(const Sequence& sequence, QueryRow row, Range keys, float* scores) const {
    std::replace_if(
        scores, scores + keys.size(), [](float score) { return std::isinf(score); }, in_doubt);
    const float cap = attention_.softcap;
    for (Index i = 0; i < keys.size() && cap > 0; ++i) scores[i] = cap * std::tanh(scores[i] / cap);
    if (attention_.has_addends() && !keys.empty()) {
      attention_.write_addends(sequence, row, keys, line_);
      for (Index i = 0; i < keys.size(); ++i)
        scores[i] = line_[i] == hidden ? hidden : scores[i] + line_[i];
    }
    hide_outside(sequence.visible(row.query), keys, scores);
    float* const after = Attention::row_of(results_, sequence, row).data + attention_.v.dim;
    if (!attention_.needs_sums()) {  // then it only matters whether the sum is 0
      after[1] = std::count(scores, scores + keys.size(), hidden) < keys.size() ? 1 : 0;
      return;
    }
    float max = std::numeric_limits<float>::lowest();
    double sum = 0;
    for (Index i = 0; i < keys.size(); ++i) max = std::max(max, scores[i]);
    for (Index i = 0; i < keys.size(); ++i) sum += std::exp(scores[i] - max);
    after[0] = max;
    after[1] = static_cast<float>(sum);
  }

  void write_outputs(const Sequence& sequence) const {
    const Index dim = attention_.v.dim;
    attention_.clear_padding(sequence, {0, attention_.problem.heads});
    for (Index index = 0; index < attention_.problem.heads * sequence.queries; ++index) {
      const QueryRow row{index / sequence.queries, index % sequence.queries};
      const float* const result = Attention::row_of(results_, sequence, row).data;
      float sum = result[dim + 1];
      if (attention_.needs_sums()) sum = attention_.conclude(sequence, row, result[dim], sum);
      const float share = result[dim + 1] / (sum == 0 ? 1 : sum);
      const Matrix<float> out = Attention::row_of(attention_.out, sequence, row);
      for (Index i = 0; i < dim; ++i) out(0, i) = result[i] * share;
      const bool finite =
          std::all_of(result, result + dim, [](float x) { return std::isfinite(x); });
      redo_if_in_doubt(finite ? sum : in_doubt, attention_, widen_, sequence, row);
    }
  }

 private:
  /// The limits of a block of scores.
  static constexpr Index most_scores = Index{1} << 19;
  static constexpr Index most_queries = 128;

  float* carve_head(Carver& carver, const Cached& cached) const {
    return carver.take<float>(copies_ ? checked_count<2>({attention_.problem.keys, cached.dim})
                                      : 0);
  }

  static View<float, 4> carve_results(Carver& carver, const Attention& attention) {
    Indices<4> extents = attention.out.extents();
    extents[3] += 2;
    return carve_dense<float, 4>(carver, extents);
  }

  void copy_head(const HeadGroup& group, const Cached& cached, float* copy) const {
    const Range keys = group.sequence.read();
    group.for_each_page_of(cached, keys, [&](AnyMatrix page, Index at, Index count) {
      widen_(page, {copy + at * cached.dim, cached.dim, 1}, count, cached.dim);
    });
    if (!cached.is_scaled()) return;
    group.gather_scales(cached, keys, line_);
    for (Index key = 0; key < keys.size(); ++key) {
      for (Index i = 0; i < cached.dim; ++i) copy[key * cached.dim + i] *= line_[key];
    }
  }

  View<const float, 2> floats_of(const HeadGroup& group, const Cached& cached,
                                 const float* copy) const {
    const Range keys = group.sequence.read();
    Matrix<const float> floats{copy, cached.dim, 1};
    if (!copies_) {  // then all the keys lie in one page
      group.for_each_page_of(cached, keys, [&](AnyMatrix page, Index /*at*/, Index /*count*/) {
        floats = page.as<float>();
      });
    }
    return {Unchecked{}, floats.data, {keys.size(), cached.dim}, {floats.row, floats.col}};
  }

  const Attention& attention_;
  ConvertKernel<float> widen_;
  bool copies_;
  Index block_;
  float* line_;  ///< a value for each key
  float* scores_;
  float* keys_;
  float* values_;
  View<float, 4> results_;
};

template <class Products, class Softmax>
void attend_in_parts(const Products& for_products, const Softmax& for_softmax,
                     const Attention& attention, const CompositeSteps& steps,
                     const HeadGroup& group) {
  const Sequence& sequence = group.sequence;
  const Workers caller = for_softmax.caller();
  caller.run([&](int /*worker*/) { steps.copy_cache(group); });
  const View<const float, 2> k = steps.keys(group);
  const View<const float, 2> v = steps.values(group);
  for (Index head = group.heads.begin; head < group.heads.end; ++head) {
    for_each_range(sequence.queries, steps.block(), [&](Range queries) {
      // From the first key, so that a row's softmax adds up alike whichever rows share its block.
      Range keys = sequence.read();
      if (!for_products.config().reproducible) keys.end = sequence.visible(queries.end - 1).end;
      const View<float, 2> scores = steps.scores(queries, keys);
      run_matmul(for_products, CompositeSteps::rows_of(attention.q, sequence, head, queries),
                 k.slice(0, 0, keys.size()).transposed(), scores,
                 MatmulOptions<float>{.alpha = attention.scale});
      caller.for_each(queries.size(), [&](Index i, int /*worker*/) {
        steps.adjust(sequence, {head, queries.begin + i}, keys, scores.data() + i * keys.size());
      });
      run_softmax(for_softmax, scores, scores);
      run_matmul(for_products, scores, v.slice(0, 0, keys.size()),
                 steps.results(sequence, head, queries), MatmulOptions<float>{});
    });
  }
}

/// `widen` converts K's and V's elements.
template <class Products, class Softmax>
[[gnu::noinline]] void sdpa_composite(const Products& for_products, const Softmax& for_softmax,
                                      const Attention& attention, ConvertKernel<float> widen) {
  const SdpaProblem& problem = attention.problem;
  const Scratch scratch(
      1, [&](Carver& carver) { return CompositeSteps(carver, attention, widen); },
      attention.sequences.batch_rows());
  const CompositeSteps steps = scratch[0];
  for (Index batch = 0; batch < problem.batch; ++batch) {
    const Sequence sequence = attention.sequences[batch];
    for (Index head = 0; head < problem.kv_heads && sequence.queries > 0; ++head) {
      attend_in_parts(for_products, for_softmax, attention, steps,
                      HeadGroup(attention, sequence, head, group_size(problem)));
    }
  }
  // The parts may allocate too, so the output is written only once they have all run.
  for_softmax.caller().for_each(problem.batch, [&](Index batch, int /*worker*/) {
    steps.write_outputs(attention.sequences[batch]);
  });
}

}  // namespace kdispatch::detail
