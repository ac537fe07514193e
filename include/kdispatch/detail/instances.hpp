// What separate compilation builds once: the entry to each op, with its planner, drivers and
// kernels.
//
// This file has no guard, because it is read twice. kdispatch.hpp reads all of it as declarations,
// so that a caller stops at these functions. implementation.hpp reads the parts that it is asked
// for as definitions. Each sets `KDISPATCH_EXTERN` and `KDISPATCH_PARTS` first. In
// kdispatch::compiled each part is an object file, so a program links only those that it calls.
//
// The row ops take views of any rank, so only their kernels are here. Their drivers are small.

// The bit of each part.
#define KDISPATCH_PART_MATMUL_F32 0x1
#define KDISPATCH_PART_MATMUL_F64 0x2
#define KDISPATCH_PART_MATMUL_DRIVER 0x4
#define KDISPATCH_PART_MATMUL_HALVES 0x8
#define KDISPATCH_PART_MATMUL_INTEGERS 0x10
#define KDISPATCH_PART_GGUF 0x20
#define KDISPATCH_PART_MLP 0x40
#define KDISPATCH_PART_ROWS 0x80
#define KDISPATCH_PART_HALVES 0x100
#define KDISPATCH_PART_SDPA 0x200
#define KDISPATCH_PART_NARROW_CACHES 0x400
#define KDISPATCH_PART_CONV 0x800
#define KDISPATCH_PART_CONV_INTEGERS 0x1000
#define KDISPATCH_PART_IMAGES 0x2000
#define KDISPATCH_PART_MATMUL_Q16 0x4000
#define KDISPATCH_PART_RECURRENT 0x8000

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define KDISPATCH_INSTANCE(...) KDISPATCH_EXTERN template decltype(__VA_ARGS__) __VA_ARGS__

namespace kdispatch::detail {

#if KDISPATCH_PARTS & KDISPATCH_PART_MATMUL_F32
KDISPATCH_INSTANCE(run_product<float, float, AnyConfig, float>);
KDISPATCH_INSTANCE(run_driver<RealSteps<float>, float>);
KDISPATCH_INSTANCE(pack_matrix<float>);
KDISPATCH_INSTANCE(matmul_kernels<float>);
KDISPATCH_INSTANCE(output_kernels<float>);
KDISPATCH_INSTANCE(ordered_dot_kernel<float>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_MATMUL_Q16
KDISPATCH_INSTANCE(run_product<float, Q16Code, AnyConfig, float>);
KDISPATCH_INSTANCE(run_driver<Q16Steps, float>);
KDISPATCH_INSTANCE(pack_q16<float>);
KDISPATCH_INSTANCE(q16_rounders<float>);
KDISPATCH_INSTANCE(q16_kernels<float>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_MATMUL_F64
KDISPATCH_INSTANCE(run_product<double, double, AnyConfig, double>);
KDISPATCH_INSTANCE(pack_matrix<double>);
KDISPATCH_INSTANCE(matmul_kernels<double>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_MATMUL_DRIVER
KDISPATCH_INSTANCE(plan_call<MatmulPlan, MatmulProblem, MatmulFacts>);
KDISPATCH_INSTANCE(run_driver<LowpSteps, float>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_MATMUL_HALVES
KDISPATCH_INSTANCE(run_product<float, bfloat16, AnyConfig, float>);
KDISPATCH_INSTANCE(run_product<bfloat16, bfloat16, AnyConfig, float>);
KDISPATCH_INSTANCE(run_product<float, float16, AnyConfig, float>);
KDISPATCH_INSTANCE(run_product<float16, float16, AnyConfig, float>);
KDISPATCH_INSTANCE(pack_matrix<bfloat16>);
KDISPATCH_INSTANCE(pack_matrix<float16>);
KDISPATCH_INSTANCE(lowp_kernels<bfloat16>);
KDISPATCH_INSTANCE(lowp_kernels<float16>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_MATMUL_INTEGERS
KDISPATCH_INSTANCE(run_product<std::uint8_t, std::int8_t, AnyConfig, float>);
KDISPATCH_INSTANCE(run_product<std::int8_t, std::int8_t, AnyConfig, float>);
KDISPATCH_INSTANCE(run_product<float, std::byte, AnyConfig, float>);
KDISPATCH_INSTANCE(pack_matrix<std::int8_t>);
KDISPATCH_INSTANCE(quantize_matrix<float>);
KDISPATCH_INSTANCE(quantize_matrix<bfloat16>);
KDISPATCH_INSTANCE(quantize_matrix<float16>);
KDISPATCH_INSTANCE(lowp_kernels<std::byte>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_GGUF
KDISPATCH_INSTANCE(run_product<float, GgufByte, AnyConfig, float>);
KDISPATCH_INSTANCE(lowp_kernels<GgufByte>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_MLP
KDISPATCH_INSTANCE(multiply_joined<AnyConfig>);
KDISPATCH_INSTANCE(apply_mlp<AnyConfig>);
KDISPATCH_INSTANCE(run_experts<AnyConfig, GatedMlp>);
KDISPATCH_INSTANCE(run_experts<AnyConfig, UngatedMlp>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_ROWS
KDISPATCH_INSTANCE(row_kernels<float>);
KDISPATCH_INSTANCE(row_kernels<double>);
KDISPATCH_INSTANCE(across_kernels<float>);
KDISPATCH_INSTANCE(across_kernels<double>);
KDISPATCH_INSTANCE(reduce_kernels<float>);
KDISPATCH_INSTANCE(reduce_kernels<double>);
KDISPATCH_INSTANCE(sieve_kernels<float>);
KDISPATCH_INSTANCE(sieve_kernels<double>);
KDISPATCH_INSTANCE(copy_kernel<float>);
KDISPATCH_INSTANCE(row_quantizer<float>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_HALVES
KDISPATCH_INSTANCE(half_kernels<bfloat16>);
KDISPATCH_INSTANCE(half_kernels<float16>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_SDPA
KDISPATCH_INSTANCE(attend<float, AnyConfig>);
KDISPATCH_INSTANCE(append<AnyConfig, float>);
KDISPATCH_INSTANCE(run_merge<AnyConfig>);
KDISPATCH_INSTANCE(run_rope<AnyConfig>);
KDISPATCH_INSTANCE(plan_call<SdpaPlan, SdpaProblem, SdpaFacts>);
KDISPATCH_INSTANCE(sdpa_native<float>);
KDISPATCH_INSTANCE(sdpa_composite<Call<AnyConfig>, Call<AnyConfig>>);
KDISPATCH_INSTANCE(attention_kernels<float>);
KDISPATCH_INSTANCE(integer_kernels<float>);
KDISPATCH_INSTANCE(rope_kernels<float>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_NARROW_CACHES
KDISPATCH_INSTANCE(attend<bfloat16, AnyConfig>);
KDISPATCH_INSTANCE(attend<float16, AnyConfig>);
KDISPATCH_INSTANCE(attend<std::int8_t, AnyConfig>);
KDISPATCH_INSTANCE(append<AnyConfig, bfloat16>);
KDISPATCH_INSTANCE(append<AnyConfig, float16>);
KDISPATCH_INSTANCE(append<AnyConfig, std::int8_t>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_RECURRENT
KDISPATCH_INSTANCE(run_linear_attention<AnyConfig>);
KDISPATCH_INSTANCE(run_causal_conv<AnyConfig>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_CONV
KDISPATCH_INSTANCE(run_conv<AnyConfig, View<const float, 4>>);
KDISPATCH_INSTANCE(run_conv<AnyConfig, PackedFilter>);
KDISPATCH_INSTANCE(run_conv_transpose<AnyConfig, View<const float, 4>>);
KDISPATCH_INSTANCE(run_conv_transpose<AnyConfig, PackedTransposedFilter>);
KDISPATCH_INSTANCE(pack_conv<AnyConfig, float>);
KDISPATCH_INSTANCE(pack_conv_transpose<AnyConfig, float>);
KDISPATCH_INSTANCE(convolve_tiled<float>);
KDISPATCH_INSTANCE(convolve_q16<float>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_CONV_INTEGERS
KDISPATCH_INSTANCE(run_quantized_conv<AnyConfig>);
KDISPATCH_INSTANCE(quantize_filter<float>);
#endif

#if KDISPATCH_PARTS & KDISPATCH_PART_IMAGES
KDISPATCH_INSTANCE(run_pool<OpKind::MaxPool, AnyConfig>);
KDISPATCH_INSTANCE(run_pool<OpKind::AveragePool, AnyConfig>);
KDISPATCH_INSTANCE(run_group_norm<AnyConfig>);
KDISPATCH_INSTANCE(run_resize<AnyConfig>);
#endif

}  // namespace kdispatch::detail

#undef KDISPATCH_INSTANCE
#undef KDISPATCH_EXTERN
#undef KDISPATCH_PARTS
