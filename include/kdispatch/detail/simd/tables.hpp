// Looks up the kernels of an instruction set, which Highway has compiled into a namespace for each.
// Each look-up is a template, so a kernel is compiled only if something asks for it. HWY_EXPORT is
// not used: its tables have internal linkage, which breaks the one-definition rule in a header.
#pragma once

#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/kernels/gate.hpp"
#include "kdispatch/detail/kernels/images.hpp"
#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/kernels/quantize.hpp"
#include "kdispatch/detail/kernels/recurrent.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/simd/targets.hpp"

#if KDISPATCH_HWY_TARGETS & HWY_AVX3
#define KDISPATCH_ON_AVX512(...) \
  case Isa::Avx512:              \
    return N_AVX3::__VA_ARGS__;
#else
#define KDISPATCH_ON_AVX512(...)
#endif
#if KDISPATCH_HWY_TARGETS & HWY_AVX2
#define KDISPATCH_ON_AVX2(...) \
  case Isa::Avx2:              \
    return N_AVX2::__VA_ARGS__;
#else
#define KDISPATCH_ON_AVX2(...)
#endif
#if KDISPATCH_HWY_TARGETS & HWY_SSE4
#define KDISPATCH_ON_SSE4(...) \
  case Isa::Sse4:              \
    return N_SSE4::__VA_ARGS__;
#else
#define KDISPATCH_ON_SSE4(...)
#endif
#if KDISPATCH_HWY_NEON
#define KDISPATCH_ON_NEON(...) \
  case Isa::Neon:              \
    return KDISPATCH_NEON_NAMESPACE::__VA_ARGS__;
#else
#define KDISPATCH_ON_NEON(...)
#endif

#if KDISPATCH_HWY_TARGETS & HWY_SCALAR
#define KDISPATCH_OTHERWISE(...) return N_SCALAR::__VA_ARGS__
#else
#define KDISPATCH_OTHERWISE(...) __builtin_unreachable()
#endif

// Returns the expression, looked up in the namespace of `isa`'s target.
#define KDISPATCH_RETURN_FOR(isa, ...)         \
  switch (isa) {                               \
    KDISPATCH_ON_AVX512(__VA_ARGS__)           \
    KDISPATCH_ON_AVX2(__VA_ARGS__)             \
    KDISPATCH_ON_SSE4(__VA_ARGS__)             \
    KDISPATCH_ON_NEON(__VA_ARGS__)             \
    default: KDISPATCH_OTHERWISE(__VA_ARGS__); \
  }

namespace kdispatch::detail {

// NOLINTBEGIN(bugprone-macro-parentheses): `entry` is a template
#define KDISPATCH_LOOK_UP(Result, name, entry) \
  template <class T>                           \
  Result name(Isa isa) {                       \
    KDISPATCH_RETURN_FOR(isa, entry<T>)        \
  }
// NOLINTEND(bugprone-macro-parentheses)

KDISPATCH_LOOK_UP(const MatmulKernels<T>&, matmul_kernels, matmul_table)
KDISPATCH_LOOK_UP(SumKernels<T>, output_kernels, output_table)
KDISPATCH_LOOK_UP(StreamKernel<T>, ordered_dot_kernel, ordered_dot)
KDISPATCH_LOOK_UP(const Q16Rounders&, q16_rounders, q16_round_table)
KDISPATCH_LOOK_UP(const HalfKernels<T>&, half_kernels, half_table)
KDISPATCH_LOOK_UP(Encoder, encoder, encode)
KDISPATCH_LOOK_UP(const RowKernels<T>&, row_kernels, row_table)
KDISPATCH_LOOK_UP(const AcrossKernels<T>&, across_kernels, across_table)
KDISPATCH_LOOK_UP(const ReduceKernels<T>&, reduce_kernels, reduce_table)
KDISPATCH_LOOK_UP(GateKernel<T>, gate_kernel, gate_row)
KDISPATCH_LOOK_UP(const SieveKernels<T>&, sieve_kernels, sieve_table)
KDISPATCH_LOOK_UP(Quantizer<T>, quantizer, quantize_block)
KDISPATCH_LOOK_UP(const AttentionKernels<T>&, attention_kernels, attention_table)
KDISPATCH_LOOK_UP(ConvertKernel<T>, copy_kernel, copy_any)
KDISPATCH_LOOK_UP(RowQuantizer<T>, row_quantizer, quantize_one_row)
KDISPATCH_LOOK_UP(const RopeKernels<T>&, rope_kernels, rope_table)
KDISPATCH_LOOK_UP(const ConvKernels<T>&, conv_kernels, conv_table)
KDISPATCH_LOOK_UP(const PoolKernels<T>&, pool_kernels, pool_table)
KDISPATCH_LOOK_UP(const GroupNormKernels<T>&, group_norm_kernels, group_norm_table)
KDISPATCH_LOOK_UP(ResizeKernel<T>, resize_kernel, resize_block)
KDISPATCH_LOOK_UP(const LinearAttentionKernels<T>&, linear_attention_kernels,
                  linear_attention_table)
KDISPATCH_LOOK_UP(CausalConvKernel<T>, causal_conv_kernel, convolve_tokens)

template <class T>
Q16Kernels q16_kernels(KernelChoice kernel) {
  const auto multiplier = [&] { KDISPATCH_RETURN_FOR(kernel.isa, q16_multiplier<T>(kernel)) };
  return {output_kernels<T>(kernel.isa), q16_rounders<T>(kernel.isa), multiplier(),
          &matmul_kernels<T>(kernel.isa)};
}

template <class T>
IntegerConvKernels<T> integer_conv_kernels(KernelChoice kernel) {
  KDISPATCH_RETURN_FOR(kernel.isa, integer_conv_table<T>(kernel))
}

template <class B>
CacheKernels cache_kernels(KernelChoice integers) {
  KDISPATCH_RETURN_FOR(integers.isa, cache_table_for<B>(integers))
}

template <class T>
IntegerKernels integer_kernels(KernelChoice q16) {
  KDISPATCH_RETURN_FOR(q16.isa, integer_table_for<T>(q16))
}

template <ElementType Type>
LowpKernels lowp_kernels_for(KernelChoice kernel) {
  KDISPATCH_RETURN_FOR(kernel.isa, lowp_table_for<Type>(kernel))
}

template <class B>
LowpKernels lowp_kernels(KernelChoice kernel) {
  const Isa isa = kernel.isa;
  LowpKernels kernels{};
  with_constant_type<B>(kernel.type, [&](auto type) {
    kernels = lowp_kernels_for<first_with_layout_of(type())>(kernel);
  });
  static_cast<SumKernels<float>&>(kernels) = output_kernels<float>(isa);
  if constexpr (!Coded<B>) kernels.encode = encoder<B>(isa);
  if constexpr (Half<B>) {
    const HalfKernels<B>& half = half_kernels<B>(isa);
    kernels.dot = half.dot;
    kernels.sweep = half.sweep;
    kernels.widen = half.widen;
    if constexpr (std::same_as<B, bfloat16>) kernels.narrow = half.narrow;
  }
  return kernels;
}

/// A dense product with extents known when compiling. The calls are direct, so the compiler can
/// inline the one whose target the build's own flags cover.
template <Index M, Index N, Index K, class T, class... OptionalEpilogue>
[[gnu::always_inline]] inline void multiply_static(Isa isa, const T* a, const T* b, T* c,
                                                   const OptionalEpilogue&... epilogue) {
  KDISPATCH_RETURN_FOR(isa, multiply_static<M, N, K>(a, b, c, epilogue...))
}

}  // namespace kdispatch::detail
