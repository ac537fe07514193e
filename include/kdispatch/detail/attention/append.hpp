// The driver of `append_to_cache`, which `attention_block` also uses. It converts or quantizes new
// rows of K and V to the cache's type, and writes them after each sequence's tokens, page by page.
#pragma once

#include "kdispatch/detail/attention/attention.hpp"
#include "kdispatch/detail/attention/cache_checks.hpp"
#include "kdispatch/detail/rows/convert.hpp"
#include "kdispatch/detail/rows/quantize.hpp"
#include "kdispatch/types/attention_options.hpp"

namespace kdispatch::detail {

/// Writes the new rows of either K or V to the cache.
template <class T>
class CacheWriter {
 public:
  template <class D>
  CacheWriter(const Call<D>& call, const Plan& plan, const View<const float, 4>& from,
              const View<T, 4>& to, const std::optional<View<float, 3>>& scales)
      : from_(with_plain_strides(from)), to_(with_plain_strides(to)) {
    if constexpr (std::is_integral_v<T>) {
      codes_ = CodeWriter::for_plan<OpKind::AppendToCache>(call, plan);
      scales_ = scales.value_or(scales_);
    } else {
      convert_ = convert_kernel<OpKind::AppendToCache, float, T>(call, plan);
    }
  }

  /// Writes `count` tokens of one head, from `first.query` on, to consecutive slots of one page.
  void write(const Sequence& sequence, QueryRow first, Index count, Slot place) const {
    const Matrix<const float> from = Attention::row_of(from_, sequence, first);
    const Matrix<T> to = Attention::row_of(to_, {.batch = place.page}, {first.head, place.slot});
    const Index dim = to_.extents()[3];
    if constexpr (std::is_integral_v<T>) {
      for (Index row = 0; row < count && !scales_.empty(); ++row) {
        scales_(place.page, first.head, place.slot + row) =
            codes_.write(from.from(row, 0), to.from(row, 0), dim);
      }
    } else if (dim > 0) {
      convert_(from, to, count, dim);
    }
  }

 private:
  View<const float, 4> from_;
  View<T, 4> to_;
  View<float, 3> scales_{};
  CodeWriter codes_;
  ConvertKernel<T> convert_ = nullptr;
};

/// Appends arguments that have been checked. Each task takes an even share of the real tokens of
/// all heads.
template <class D, class T>
void append(const Call<D>& call, const Sequences& sequences, const View<const float, 4>& k,
            const View<const float, 4>& v, const KvCacheOf<T>& cache) {
  const CallLog log(call);
  const Index heads = k.extent(1);
  Index rows = 0;
  for (Index batch = 0; batch < sequences.count; ++batch) rows += sequences[batch].queries * heads;
  const RowProblem problem{OpKind::AppendToCache, rows, k.extent(3) + v.extent(3),
                           element_type_of<T>};
  const Plan plan = call.plan(problem);
  const CacheWriter<T> keys(call, plan, k, cache.k, cache.k_scales);
  const CacheWriter<T> values(call, plan, v, cache.v, cache.v_scales);
  call.workers(plan).for_each(plan.tasks, [&](Index task, int /*worker*/) {
    const Range mine = even_part(rows, plan.tasks, task);
    for (Index batch = 0, row = 0; row < mine.end; ++batch) {
      const Sequence sequence = sequences[batch];
      const Index past = sequence.added().begin;
      for (Index head = 0; head < heads; ++head, row += sequence.queries) {
        const Range tokens{std::max<Index>(mine.begin - row, 0),
                           std::min(mine.end - row, sequence.queries)};
        for_each_page(sequence.pages, {past + tokens.begin, past + tokens.end},
                      [&](Slot place, Range part) {
                        keys.write(sequence, {head, part.begin - past}, part.size(), place);
                        values.write(sequence, {head, part.begin - past}, part.size(), place);
                      });
      }
    }
  });
  log.finish(problem, plan);
}

template <class D, class T>
void run_append(const Call<D>& call, const View<const float, 4>& k, const View<const float, 4>& v,
                const KvCacheOf<T>& cache, const AppendOptions& options) {
  constexpr const char* op = "append_to_cache";
  const auto [batch, kv_heads, tokens, dim] = k.extents();
  check_extents(op, "v", v, {batch, kv_heads, tokens, v.extent(3)});
  Sequences sequences =
      checked_queries(op, "k", batch, tokens, options.q_lengths, options.q_offsets);
  set_cache(op, cache, kv_heads, dim, v.extent(3), sequences);
  for_each_output(cache, [&](const char* name, const auto& output) {
    check_apart(op, name, output, "k", k);
    check_apart(op, name, output, "v", v);
    check_apart(op, name, output, "q_lengths", options.q_lengths);
    check_apart(op, name, output, "q_offsets", options.q_offsets);
  });
  append(call, sequences, k, v, cache);
}

}  // namespace kdispatch::detail
