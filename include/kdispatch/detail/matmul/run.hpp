// Plans a checked matmul, and hands it to its path. Only the paths that the dispatcher's type
// allows are instantiated.
#pragma once

#include "kdispatch/detail/matmul/blas.hpp"
#include "kdispatch/detail/matmul/blocked.hpp"
#include "kdispatch/detail/matmul/common.hpp"
#include "kdispatch/detail/matmul/common_q16.hpp"
#include "kdispatch/detail/matmul/lowp_steps.hpp"
#include "kdispatch/detail/matmul/q16_steps.hpp"
#include "kdispatch/detail/matmul/real_steps.hpp"
#include "kdispatch/detail/matmul/streamed.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"

namespace kdispatch::detail {

template <class Steps, class T>
[[gnu::noinline]] void run_driver(const Product<T>& product, const MatmulPlan& plan,
                                  const typename Steps::Kernels& kernels, Workers workers) {
  if constexpr (!std::same_as<Steps, Q16Steps>) {
    if (plan.schedule.is_streamed()) return matmul_streamed<Steps>(product, plan, kernels, workers);
  }
  matmul_blocked<Steps>(product, plan, kernels, workers);
}

template <class D>
constexpr bool may_be_reproducible() {
  if constexpr (HasFixedConfig<D>) return D::config().reproducible;
  return true;
}

/// `Path::Simd` and `Path::Tiled`, for weights whose element is `B`.
template <class B, class D, class T>
void multiply_natively(const Call<D>& call, Product<T>& product, const MatmulPlan& plan) {
  if constexpr (std::same_as<B, Q16Code>) {
    run_driver<Q16Steps>(product, plan, q16_kernels<T>(plan.schedule.kernel), call.workers(plan));
  } else if constexpr (Real<B>) {
    if constexpr (std::same_as<B, float> && Call<D>::may_be_fast) {
      if (plan.precision == Precision::Fast) return multiply_natively<Q16Code>(call, product, plan);
    }
    const Isa isa = call.machine.isa;
    MatmulKernels<T> kernels = matmul_kernels<T>(isa);
    if constexpr (may_be_reproducible<D>()) {
      if (plan.schedule.kernel->kind == KernelKind::OrderedDot)
        kernels.dot = ordered_dot_kernel<T>(isa);
    }
    if (plan.transposed) product.transpose();
    run_driver<RealSteps<T>>(product, plan, kernels, call.workers(plan));
  } else {
    run_driver<LowpSteps>(product, plan, lowp_kernels_of<B>(product, plan.schedule.kernel),
                          call.workers(plan));
  }
}

template <class A, class B, class D, class T>
void run_product(const Call<D>& call, Product<T>& product) {
  const CallLog log(call);
  constexpr PathSet paths =
      Call<D>::paths(OpKind::Matmul, Real<B> ? all_paths : low_precision_paths);
  product.normalise();
  const bool empty = product.count == 0 || product.m == 0 || product.n == 0;
  const MatmulProblem problem = product.problem();
  MatmulFacts facts = product.facts(call.config().reproducible);
  if constexpr (std::is_integral_v<A> && (paths.simd || paths.tiled)) {
    facts.seven_bits =
        !empty && gains_from_seven_bits(problem, call.machine) && has_seven_bits(product);
  }
  const MatmulPlan plan = call.plan(problem, facts);
  const Path path = empty ? Path::Auto : plan.path;
  if constexpr (paths.simd || paths.tiled) {
    if (path == Path::Simd || path == Path::Tiled) multiply_natively<B>(call, product, plan);
  }
  if constexpr (paths.blas) {
    if (path == Path::Blas)
      matmul_blas(product, matmul_kernels<T>(call.machine.isa), *call.blas, call.caller());
  }
  if constexpr (paths.common) {
    call.caller().for_each(path == Path::Common ? product.count : 0, [&](Index item,
                                                                         int /*worker*/) {
      if constexpr (std::same_as<B, Q16Code> || (std::same_as<B, float> && Call<D>::may_be_fast)) {
        if (plan.precision == Precision::Fast)
          return common::matmul_q16(product.item(item), q16_rounders<T>(call.machine.isa));
      }
      if constexpr (!std::same_as<B, Q16Code>) common::matmul<A, B>(product.item(item));
    });
  }
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
