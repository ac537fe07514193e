// Attention as matmul, softmax and matmul, each dispatched in turn. This is Path::Common, and with
// its products forced to the BLAS, Path::Blas.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "kdispatch/detail/attention/attention.hpp"
#include "kdispatch/detail/matmul/entry.hpp"
#include "kdispatch/detail/rows/convert.hpp"
#include "kdispatch/detail/rows/copy.hpp"
#include "kdispatch/detail/rows/ops.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// Softcap, bias and masks for one query.
template <class B>
void adjust_scores(const Attention<B>& attention, Index batch, Index head, Index query, Range keys,
                   float* scores, float* addends) {
  for (Index i = 0; i < keys.size() && attention.softcap > 0; ++i) {
    scores[i] = attention.softcap * std::tanh(scores[i] / attention.softcap);
  }
  if (attention.has_addends()) {
    attention.write_addends(batch, head, query, keys, addends);
    for (Index i = 0; i < keys.size(); ++i)
      scores[i] = addends[i] == hidden ? hidden : scores[i] + addends[i];
  }
  hide_outside(attention.sequence(batch).visible(query), keys, scores);
}

/// The real keys of one head of K or V, as floats. A 16-bit head is widened into `memory`, where it
/// stays for the query heads that follow: they pass `is_new` as false.
template <class D, class B>
View<const float, 2> float_head(const Call<D>& call, const View<const B, 2>& head, float* memory,
                                bool is_new) {
  if constexpr (Half<B>) {
    const View<float, 2> widened = view(memory, head.extents());
    if (is_new) run_convert(call, head, widened);
    return widened;
  } else {
    return head;
  }
}

template <class Products, class Softmax, class B>
[[gnu::noinline]] void sdpa_composite(const Products& for_products, const Softmax& for_softmax,
                                      const Attention<B>& attention) {
  // A few rows of scores at a time, so that the scratch does not grow with queries times keys.
  const SdpaProblem& problem = attention.problem;
  constexpr Index most_scores = Index{1} << 19;
  const Index block = std::clamp<Index>(most_scores / std::max<Index>(problem.keys, 1), 1,
                                        std::min<Index>(problem.queries, 128));
  // The parts may allocate too, so the output is written only once they have all run.
  const Scratch scratch(1, [&](Carver& carver) {
    return std::array{carver.take<float>(checked_count<2>({block + 1, problem.keys})),
                      carver.take<float>(attention.out.size()),
                      carver.take<float>(Half<B> ? problem.keys * problem.head_dim : 0),
                      carver.take<float>(Half<B> ? problem.keys * problem.value_dim : 0)};
  });
  float* const addends = scratch[0][0];
  const View<float, 4> result = view(scratch[0][1], attention.out.extents());
  std::fill_n(result.data(), result.size(), 0.0F);

  for (Index index = 0; index < problem.batch * problem.heads; ++index) {
    const Index batch = index / problem.heads;
    const Index head = index % problem.heads;
    const Sequence sequence = attention.sequence(batch);
    const auto rows_of = [&](const auto& operand, Index from_head, Range rows) {
      return operand.select(0, batch).select(0, from_head).slice(0, rows.begin, rows.size());
    };
    const auto cached = [&](const View<const B, 4>& operand, float* memory) {
      return float_head(for_softmax, rows_of(operand, head / attention.group(), {0, sequence.keys}),
                        memory, head % attention.group() == 0);
    };
    const View<const float, 2> k = cached(attention.k, scratch[0][2]);
    const View<const float, 2> v = cached(attention.v, scratch[0][3]);

    for (Index first = 0; first < sequence.queries; first += block) {
      const Range queries{first, std::min(first + block, sequence.queries)};
      // From key 0, so that a row's softmax adds up alike whichever rows share its block.
      const Range keys{0, for_products.config().reproducible
                              ? sequence.keys
                              : sequence.visible(queries.end - 1).end};
      const auto scores = view(addends + problem.keys, {queries.size(), keys.size()});
      run_matmul(for_products, rows_of(attention.q, head, queries),
                 k.slice(0, 0, keys.size()).transposed(), scores,
                 MatmulOptions<float>{.alpha = attention.scale});
      for (Index i = 0; i < queries.size() && !keys.empty(); ++i) {
        adjust_scores(attention, batch, head, first + i, keys, &scores(i, 0), addends);
      }
      run_softmax(for_softmax, scores, scores);
      run_matmul(for_products, scores, v.slice(0, 0, keys.size()), rows_of(result, head, queries),
                 MatmulOptions<float>{});
    }
  }
  run_copy(result, attention.out);
}

}  // namespace kdispatch::detail
