// The steps of the attention block. Fused, they share one fork and join, and the rotary embedding
// writes straight into the cache. The kernels are the same either
// way, and so are the bits.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "kdispatch/detail/attention/run.hpp"
#include "kdispatch/detail/blocks/attention_block_checks.hpp"
#include "kdispatch/detail/blocks/steps.hpp"
#include "kdispatch/detail/matmul/entry.hpp"
#include "kdispatch/detail/rows/copy.hpp"

namespace kdispatch::detail {

class BlockSteps {
 public:
  BlockSteps(Carver& carver, const AttentionBlockProblem& problem,
             const AttentionBlockOptions& options)
      : problem_(problem),
        options_(options),
        qkv_(carve_rows(carver, problem.heads + 2 * problem.kv_heads)),
        attended_(carve_rows(carver, problem.heads)),
        lengths_(carver.take<std::int64_t>(options.cache ? problem.batch : 0)) {}

  template <class D, class QkvWeights, class OutWeights>
  void run(const Call<D>& call, bool fused, const View<const float, 3>& x,
           const QkvWeights& qkv_weights, const OutWeights& out_weights,
           const View<float, 3>& y) const {
    project(call, x, qkv_weights, qkv_, 0, options_.qkv_bias);
    const View<float, 4> q = heads_of(qkv_, 0, problem_.heads);
    const View<float, 4> k = heads_of(qkv_, problem_.heads, problem_.kv_heads);
    const View<float, 4> v = heads_of(qkv_, problem_.heads + problem_.kv_heads, problem_.kv_heads);
    for (Index batch = 0; batch < problem_.batch; ++batch)
      rotate_and_append(call, fused, batch, q, k, v);

    SdpaOptions sdpa_options = options_.sdpa;
    if (options_.cache) sdpa_options.kv_lengths = view(lengths_, {problem_.batch});
    if (!sdpa_options.kv_lengths)
      sdpa_options.kv_lengths = sdpa_options.q_lengths;  // padding is no key
    const View<float, 4> keys = options_.cache ? options_.cache->k : k;
    const View<float, 4> values = options_.cache ? options_.cache->v : v;
    const View<float, 4> out = heads_of(attended_, 0, problem_.heads);
    attend(call, attention_of<float>(q, keys, values, out, sdpa_options));
    project(call, attended_, out_weights, y, options_.beta, options_.out_bias);
  }

 private:
  template <class D, class W>
  void project(const Call<D>& call, const View<const float, 3>& x, const W& weights,
               const View<float, 3>& y, float beta,
               const std::optional<View<const float, 1>>& bias) const {
    MatmulOptionsFor<ElementOf<W>, float> options{.beta = beta, .bias = bias};
    if constexpr (MayBeQuantized<W>) options.quantize_activations = options_.quantize_activations;
    run_matmul(call, x, weights, y, options);
  }

  /// [batch, seq, heads * head_dim]
  View<float, 3> carve_rows(Carver& carver, Index heads) const {
    const Index width = heads * problem_.head_dim;
    const Index stride = padded_stride<float>(width);
    return {Unchecked{},
            carver.take<float>(checked_count<3>({problem_.batch, problem_.seq, stride})),
            {problem_.batch, problem_.seq, width},
            {problem_.seq * stride, stride, 1}};
  }

  /// [batch, count, seq, head_dim]
  View<float, 4> heads_of(const View<float, 3>& rows, Index first, Index count) const {
    return {Unchecked{},
            rows.data() + first * problem_.head_dim,
            {problem_.batch, count, problem_.seq, problem_.head_dim},
            {rows.strides()[0], problem_.head_dim, rows.strides()[1], 1}};
  }

  template <class D>
  void rotate_and_append(const Call<D>& call, bool fused, Index batch, const View<float, 4>& q,
                         const View<float, 4>& k, const View<float, 4>& v) const {
    const auto& cache = options_.cache;
    if (!cache && !options_.frequencies) return;
    const Index past = cache ? cache->lengths(batch) : 0;
    const Index count = cache ? real_tokens(options_, batch, problem_.seq) : problem_.seq;
    if (cache) lengths_[batch] = past + count;
    const auto tokens = [&](const View<float, 4>& heads, Index first) {
      return heads.slice(0, batch, 1).slice(2, first, count);
    };
    const auto job = [&](const View<float, 4>& heads, const View<float, 4>* destination,
                         bool rotates) {
      return RopeJob{tokens(heads, 0),
                     destination != nullptr ? tokens(*destination, past) : tokens(heads, 0),
                     rotates};
    };
    const auto position = [&](Index /*batch*/, Index token) {
      if (!options_.positions) return past + token;
      const View<const std::int64_t, 2>& given = *options_.positions;
      return given(given.extents()[0] > 1 ? batch : 0, given.extents()[1] > 1 ? token : 0);
    };

    const bool appends = fused && cache;
    if (options_.frequencies) {
      const std::array jobs{job(q, nullptr, true), job(k, appends ? &cache->k : nullptr, true),
                            job(v, appends ? &cache->v : nullptr, false)};
      rotate_jobs(call, std::span(jobs).first(appends ? 3 : 2),
                  {*options_.frequencies, options_.rope.style == RopeStyle::Interleaved}, position);
      if (appends) return;
    }
    if (cache) {
      run_copy(tokens(k, 0), tokens(cache->k, past));
      run_copy(tokens(v, 0), tokens(cache->v, past));
    }
  }

  const AttentionBlockProblem& problem_;
  const AttentionBlockOptions& options_;
  View<float, 3> qkv_;
  View<float, 3> attended_;
  std::int64_t* lengths_;
};

template <class D, class QkvWeights, class OutWeights>
void run_attention_block(const Call<D>& call, const View<const float, 3>& x,
                         const QkvWeights& qkv_weights, const OutWeights& out_weights,
                         const View<float, 3>& y, const AttentionBlockOptions& options) {
  const CallLog log;
  const AttentionBlockProblem problem = checked_block(x, qkv_weights, out_weights, y, options);
  const AttentionBlockPlan plan = call.plan(problem);
  if (problem.batch > 0 && problem.seq > 0) {
    const Scratch scratch(1, [&](Carver& carver) { return BlockSteps(carver, problem, options); });
    run_steps(call, plan, [&](const Call<D>& for_steps) {
      scratch[0].run(for_steps, plan.fused, x, qkv_weights, out_weights, y);
    });
  }
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
