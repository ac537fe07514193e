// Plans a checked SDPA call and hands it to its path.
#pragma once

#include "kdispatch/detail/attention/checks.hpp"
#include "kdispatch/detail/attention/composite.hpp"
#include "kdispatch/detail/attention/native.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"

namespace kdispatch::detail {

/// Without a BLAS it is never used, but must still be a good config.
inline constexpr Config on_blas{.path = has_blas ? Path::Blas : Path::Common};

template <class D, class B, class T = float>
void execute(const Call<D>& call, const Attention<B>& attention, const SdpaPlan& plan) {
  if (attention.out.empty()) return;
  constexpr PathSet paths = Call<D>::paths(OpKind::Sdpa, all_paths);

  if constexpr (paths.simd || paths.tiled) {
    if (plan.path == Path::Simd || plan.path == Path::Tiled)
      return sdpa_native<T>(attention, plan, call.machine.isa, call.workers(plan));
  }
  if constexpr (paths.blas) {
    if (plan.path == Path::Blas) {
      return sdpa_composite(Call(FixedConfig<on_blas>{}), call, attention);
    }
  }
  if constexpr (paths.common) sdpa_composite(call, call, attention);
}

template <class D, class B>
void attend(const Call<D>& call, const Attention<B>& attention) {
  const CallLog log;
  const auto& strides = attention.k.strides();
  SdpaFacts facts{Half<B>, attention.problem.kv_heads > 1 && strides[1] < strides[2], 0,
                  attention.q_lengths.data() != nullptr};
  for (Index batch = 0; batch < attention.problem.batch && !attention.out.empty(); ++batch)
    facts.longest = std::max(facts.longest, attention.sequence(batch).keys);
  const SdpaPlan plan = call.plan(attention.problem, facts);
  execute(call, attention, plan);
  log.finish(attention.problem, plan);
}

template <class D, class Q, class K, class V, class Out>
void run_sdpa(const Call<D>& call, const View<Q, 4>& q, const View<K, 4>& k, const View<V, 4>& v,
              const View<Out, 4>& out, const SdpaOptions& options) {
  using B = std::remove_const_t<K>;
  constexpr bool supported = InputOf<Q, float> &&
                             (std::same_as<B, float> || Half<B>)&&InputOf<V, B> &&
                             std::same_as<Out, float>;
  static_assert(supported,
                "kdispatch: sdpa takes a float q, a mutable float out, and k and v that are both "
                "float, both bfloat16 or both float16");
  if constexpr (supported) {
    check_sdpa<B>(q, k, v, out, options);
    attend(call, attention_of<B>(q, k, v, out, options));
  }
}

#ifdef KDISPATCH_SEPARATE_COMPILATION
extern template void sdpa_native<float>(Attention<float>, const SdpaPlan&, Isa, Workers);
extern template void sdpa_native<float>(Attention<bfloat16>, const SdpaPlan&, Isa, Workers);
extern template void sdpa_native<float>(Attention<float16>, const SdpaPlan&, Isa, Workers);
#endif

}  // namespace kdispatch::detail
