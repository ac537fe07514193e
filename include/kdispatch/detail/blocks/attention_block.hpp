// The attention block: the QKV projection, optional norms and rotary embedding, the append to the
// cache, attention, an optional gate, and the output projection. Each step is the ordinary op.
// Fused, they share one fork and join, which saves time on few tokens, and gives the same bits.
#pragma once

#include <cstdint>
#include <optional>

#include "kdispatch/detail/attention/append.hpp"
#include "kdispatch/detail/attention/run.hpp"
#include "kdispatch/detail/blocks/attention_block_checks.hpp"
#include "kdispatch/detail/blocks/steps.hpp"
#include "kdispatch/detail/matmul/entry.hpp"

namespace kdispatch::detail {

/// What the block holds between its steps, for `batch` sequences.
struct BlockScratch {
  BlockScratch(Carver& carver, const AttentionBlockProblem& problem, Index batch, bool rotates) {
    const auto carve_rows = [&](Index heads) -> View<float, 3> {
      const Index width = heads * problem.head_dim;
      const Index stride = padded_stride<float>(width);
      return {Unchecked{},
              carver.take<float>(checked_count<3>({batch, problem.seq, stride})),
              {batch, problem.seq, width},
              {problem.seq * stride, stride, 1}};
    };
    qkv = carve_rows(problem.projected_heads());
    attended = carve_rows(problem.heads);
    positions = carver.take<std::int64_t>(rotates ? batch * problem.seq : 0);
  }

  View<float, 3> qkv;  ///< [batch, seq, heads * head_dim], as is the next
  View<float, 3> attended;
  std::int64_t* positions;
};

class BlockSteps {
 public:
  /// For those `items` of the batch. With a cache, they are all of it.
  BlockSteps(const CheckedBlock& block, const AttentionBlockOptions& options,
             const BlockScratch& scratch, Range items)
      : problem_(block.problem),
        sequences_(block.sequences),
        options_(options),
        qkv_(scratch.qkv),
        attended_(scratch.attended),
        positions_(scratch.positions) {
    if (items.size() < problem_.batch) narrow_to(items);
  }

  /// `cache` may be null.
  template <class D, class QkvWeights, class OutWeights, class T>
  void run(const Call<D>& call, const View<const float, 3>& x, const QkvWeights& qkv_weights,
           const OutWeights& out_weights, const KvCacheOf<T>* cache,
           const View<float, 3>& y) const {
    project(call, x, qkv_weights, qkv_, 0, options_.qkv_bias);
    const Index heads = problem_.heads;
    const Index kv_heads = problem_.kv_heads;
    const Index q_step = options_.output_gate == OutputGate::AfterEachQ ? 2 : 1;
    const View<float, 4> q = heads_of(qkv_, 0, heads, q_step);
    const View<float, 4> k = heads_of(qkv_, q_step * heads, kv_heads);
    const View<float, 4> v = heads_of(qkv_, q_step * heads + kv_heads, kv_heads);
    normalise(call, q, options_.q_norm);
    normalise(call, k, options_.k_norm);
    const auto turn = [&](const View<float, 4>& some) {
      if (options_.frequencies)
        rotate(call, some, some, {*options_.frequencies, options_.rope}, positions());
    };
    // Where Q and K lie side by side, one call finds their sines and cosines only once.
    turn(q_step == 1 ? heads_of(qkv_, 0, heads + kv_heads) : q);
    if (q_step != 1) turn(k);

    const auto cached = [&](const auto& view, const std::optional<View<float, 3>>& scales) {
      return cached_of(block_op, "the cache's scales", view, scales, view.extent(0));
    };
    const Cached keys = cache != nullptr ? cached(cache->k, cache->k_scales) : cached(k, {});
    const Cached values = cache != nullptr ? cached(cache->v, cache->v_scales) : cached(v, {});
    const Attention attention = attention_of(sequences_, q, problem_.kv_heads, keys, values,
                                             heads_of(attended_, 0, problem_.heads), options_.sdpa);
    const auto attend_and_project = [&](const Call<D>& for_steps) {
      attend<T>(for_steps, attention);
      if (problem_.has_gate) {
        const Index first_gate = q_step == 1 ? heads + 2 * kv_heads : 1;
        apply_gate(for_steps, attention, heads_of(qkv_, first_gate, heads, q_step));
      }
      project(for_steps, attended_, out_weights, y, options_.beta, options_.out_bias);
    };
    // No allocation may fail once one of the other outputs has been written.
    if (cache != nullptr || options_.sdpa.log_sum_exp) attend_and_project(call.as_dry_run());
    if (cache != nullptr) append(call, sequences_, k, v, *cache);
    attend_and_project(call);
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

  template <class D>
  void normalise(const Call<D>& call, const View<float, 4>& heads,
                 const std::optional<View<const float, 1>>& gamma) const {
    if (gamma) run_norm<OpKind::RmsNorm>(call, options_.norm_epsilon, heads, heads, *gamma);
  }

  template <class D>
  void apply_gate(const Call<D>& call, const Attention& attention,
                  const View<float, 4>& gate) const {
    const View<float, 4> attended = heads_of(attended_, 0, problem_.heads);
    run_activate(call, gate, gate, Activation::Sigmoid, 0);
    run_arithmetic<OpKind::Multiply>(call, attended, gate, attended);
    if (!options_.sdpa.q_lengths) return;
    // The gate of a padded token may be NaN.
    call.caller().for_each(sequences_.count, [&](Index batch, int /*worker*/) {
      attention.clear_padding(sequences_[batch], {0, problem_.heads});
    });
  }

  void narrow_to(Range items) {
    const auto narrow = [&](auto&... views) {
      const auto each = [&](auto& view) {  // an extent of 1 broadcasts
        if (view && view->extent(0) > 1) view = view->slice(0, items.begin, items.size());
      };
      (each(views), ...);
    };
    SdpaOptions& sdpa = options_.sdpa;
    narrow(options_.positions, sdpa.mask, sdpa.bias, sdpa.kv_lengths, sdpa.q_lengths,
           sdpa.log_sum_exp);
    problem_.batch = items.size();
    sequences_ = checked_block_sequences<float>(problem_, nullptr, sdpa);
  }

  /// [batch, count, seq, head_dim], of every `step`-th head from `first` on.
  View<float, 4> heads_of(const View<float, 3>& rows, Index first, Index count,
                          Index step = 1) const {
    return {Unchecked{},
            rows.data() + first * problem_.head_dim,
            {problem_.batch, count, problem_.seq, problem_.head_dim},
            {rows.strides()[0], step * problem_.head_dim, rows.strides()[1], 1}};
  }

  /// Unless they are given, each token's place in its sequence, the cached tokens included.
  View<const std::int64_t, 2> positions() const {
    const Indices<2> extents{problem_.batch, problem_.seq};
    if (options_.positions) return broadcast(block_op, "positions", *options_.positions, extents);
    std::int64_t* next = positions_;
    for (Index batch = 0; batch < sequences_.count; ++batch) {
      const Sequence sequence = sequences_[batch];
      const Index past = sequences_.adds_queries ? sequence.added().begin : 0;
      for (Index token = 0; token < sequence.padded_queries; ++token) *next++ = past + token;
    }
    return view(positions_, extents);
  }

  AttentionBlockProblem problem_;
  Sequences sequences_;
  AttentionBlockOptions options_;
  View<float, 3> qkv_;
  View<float, 3> attended_;
  std::int64_t* positions_;
};

template <class D, class QkvWeights, class OutWeights, class T>
void run_attention_block(const Call<D>& call, const View<const float, 3>& x,
                         const QkvWeights& qkv_weights, const OutWeights& out_weights,
                         const KvCacheOf<T>* cache, const View<float, 3>& y,
                         const AttentionBlockOptions& options) {
  const CallLog log(call);
  const CheckedBlock block =
      checked_block(call.config(), x, qkv_weights, out_weights, cache, y, options);
  const AttentionBlockProblem& problem = block.problem;
  const auto has_codes = []<class W>(const W& weights) {
    if constexpr (AnyView<W>) {
      return false;
    } else {
      return is_packed_for_fast(Access::contents(weights));
    }
  };
  const AttentionBlockPlan plan = call.plan(
      problem, BlockFacts{cache != nullptr, std::convertible_to<QkvWeights, View<const float, 2>>,
                          has_codes(qkv_weights) || has_codes(out_weights)});
  if (problem.batch > 0 && problem.seq > 0) {
    const auto carve = [&](Carver& carver, Index batch) {
      return BlockScratch(carver, problem, batch, options.frequencies.has_value());
    };
    const auto steps = [&](const Call<D>& for_steps, const BlockScratch& scratch, Range items) {
      BlockSteps(block, options, scratch, items)
          .run(for_steps, x.slice(0, items.begin, items.size()), qkv_weights, out_weights, cache,
               y.slice(0, items.begin, items.size()));
    };
    run_steps(call, plan, problem.batch, problem.seq, carve, steps);
  }
  log.finish(block.problem, plan);
}

}  // namespace kdispatch::detail
