// The entry to `sdpa`. It gathers what the planner needs to know of a checked call, plans the call,
// and hands it to the native driver or to the composite.
#pragma once

#include "kdispatch/detail/attention/checks.hpp"
#include "kdispatch/detail/attention/composite.hpp"
#include "kdispatch/detail/attention/native.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"

namespace kdispatch::detail {

/// The config of the composite's products on `Path::Blas`. A build without a BLAS never uses it,
/// but it must still be valid there.
inline constexpr Config on_blas{.path = has_blas ? Path::Blas : Path::Common};

inline SdpaFacts facts_of(const Attention& attention, ElementType cache) {
  const Sequences& sequences = attention.sequences;
  const bool varies = sequences.is_ragged() || sequences.q_lengths.data() != nullptr;
  const bool beside =
      sequences.is_paged() || magnitude(attention.k.head) < magnitude(attention.k.rows.row);
  SdpaFacts facts{.cache = cache,
                  .paged = sequences.is_paged(),
                  .interleaved = beside && !attention.masks_differ_by_head(),
                  .may_round = attention.may_round,
                  .most_queries = varies ? sequences.tokens : -1,
                  .longest = 0,
                  .work = 0};
  for (Index batch = 0; batch < sequences.count && !attention.writes_nothing(); ++batch) {
    const Sequence sequence = sequences[batch];
    facts.longest = std::max(facts.longest, sequence.read().size());
    facts.work += work_of(attention.problem, sequence);
  }
  return facts;
}

/// `B` is the type of K and V.
template <class B, class D, class T = float>
void execute(const Call<D>& call, const Attention& attention, const SdpaPlan& plan, double work) {
  constexpr PathSet paths = Call<D>::paths(OpKind::Sdpa, all_paths);
  if constexpr (paths.simd || paths.tiled) {
    if (plan.path == Path::Simd || plan.path == Path::Tiled) {
      const Isa isa = call.machine.isa;
      const AttentionToolbox tools{attention_kernels<T>(isa), matmul_kernels<T>(isa),
                                   cache_kernels<B>(plan.schedule.integers),
                                   integer_kernels<T>(plan.schedule.q16)};
      return sdpa_native<T>(attention, plan.schedule, work, tools, call.workers(plan));
    }
  }
  if constexpr (paths.blas) {
    if (plan.path == Path::Blas) {
      CallFor<FixedConfig<on_blas>> for_products(static_cast<const Context&>(call));
      for_products.settings = &on_blas;
      for_products.tuning = {};
      return sdpa_composite(for_products, call, attention, common::convert<B, T>);
    }
  }
  if constexpr (paths.common) {
    // A matmul under `Fast` would give hidden values the same scale as visible ones.
    Config in_floats = call.config();
    in_floats.precision = Precision::Full;
    Call<D> for_products = call;
    for_products.settings = &in_floats;
    sdpa_composite(for_products, call, attention, common::convert<B, T>);
  }
}

template <class B, class D>
void attend(const Call<D>& call, const Attention& attention) {
  const CallLog log(call);
  const SdpaFacts facts = facts_of(attention, element_type_of<B>);
  const SdpaPlan plan = call.plan(attention.problem, facts);
  if (!attention.writes_nothing()) execute<B>(call, attention, plan, facts.work);
  log.finish(attention.problem, plan);
}

template <class D, class Q, class K, class V, class Out>
void run_sdpa(const Call<D>& call, const View<Q, 4>& q, const View<K, 4>& k, const View<V, 4>& v,
              const View<Out, 4>& out, const SdpaOptions& options) {
  using B = std::remove_const_t<K>;
  constexpr bool supported =
      InputOf<Q, float> && CacheElement<B> && InputOf<V, B> && std::same_as<Out, float>;
  static_assert(supported,
                "kdispatch: sdpa takes a float q, a mutable float out, and k and v that are both "
                "float, both bfloat16, both float16 or both int8_t");
  if constexpr (supported) attend<B>(call, checked_attention<B>(q, k, v, out, options));
}

}  // namespace kdispatch::detail
