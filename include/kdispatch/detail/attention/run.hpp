// Plans a checked SDPA call and hands it to its path.
#pragma once

#include "kdispatch/detail/attention/composite.hpp"
#include "kdispatch/detail/attention/decode.hpp"
#include "kdispatch/detail/attention/prefill.hpp"
#include "kdispatch/dispatcher.hpp"

namespace kdispatch::detail {

/// Without a BLAS it is never used, but must still be a good config.
inline constexpr Config on_blas{.path = has_blas ? Path::Blas : Path::Common};

template <class D, class B, class T = float>
void execute(const D& dispatcher, const Attention<B>& attention, const SdpaPlan& plan) {
  if (attention.out.empty()) return;
  constexpr Reach reach = reach_of<D>(OpKind::Sdpa, all_native_paths);
  const Machine& machine = this_process().machine;
  if constexpr (reach.simd || reach.tiled) {
    if (plan.path == Path::Simd || plan.path == Path::Tiled) {
      if (plan.decode)
        return sdpa_decode<T>(attention, machine, workers_for(dispatcher, plan.threads));
      return sdpa_prefill<T>(attention, plan.path, machine, workers_for(dispatcher, plan.threads));
    }
  }
  if constexpr (reach.blas) {
    if (plan.path == Path::Blas) {
      return sdpa_composite(Dispatcher<on_blas>{}, dispatcher, attention);
    }
  }
  if constexpr (reach.common) sdpa_composite(dispatcher, dispatcher, attention);
}

template <class D, class B>
void run_sdpa(const D& dispatcher, const Attention<B>& attention) {
  const CallLog log;
  const SdpaPlan plan = plan_here(dispatcher, attention.problem);
  execute(dispatcher, attention, plan);
  log.finish(attention.problem, plan);
}

#ifdef KDISPATCH_SEPARATE_COMPILATION
extern template void sdpa_prefill<float>(const Attention<float>&, Path, const Machine&, Workers);
extern template void sdpa_decode<float>(const Attention<float>&, const Machine&, Workers);
extern template void sdpa_prefill<float>(const Attention<bfloat16>&, Path, const Machine&, Workers);
extern template void sdpa_decode<float>(const Attention<bfloat16>&, const Machine&, Workers);
extern template void sdpa_prefill<float>(const Attention<float16>&, Path, const Machine&, Workers);
extern template void sdpa_decode<float>(const Attention<float16>&, const Machine&, Workers);
#endif

}  // namespace kdispatch::detail
