// Every kernel. targets.hpp includes this once for each target, so it has no guard, and it ends by
// lifting those of the other -inl.hpp files.

#include <hwy/highway.h>

#include "kdispatch/detail/runtime/best_isa.hpp"

#if HWY_TARGET & KDISPATCH_HWY_TARGETS
#include "kdispatch/detail/simd/attention/integer_decode-inl.hpp"
#include "kdispatch/detail/simd/attention/integer_prefill-inl.hpp"
#include "kdispatch/detail/simd/attention/softmax-inl.hpp"
#include "kdispatch/detail/simd/conv/integer_pixels-inl.hpp"
#include "kdispatch/detail/simd/conv/pool-inl.hpp"
#include "kdispatch/detail/simd/conv/winograd-inl.hpp"
#include "kdispatch/detail/simd/images/group_norm-inl.hpp"
#include "kdispatch/detail/simd/images/resize-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_pack-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_table-inl.hpp"
#include "kdispatch/detail/simd/matmul/multiply-inl.hpp"
#include "kdispatch/detail/simd/matmul/ordered_dot-inl.hpp"
#include "kdispatch/detail/simd/matmul/q16_multiply-inl.hpp"
#include "kdispatch/detail/simd/matmul/q16_round_rows-inl.hpp"
#include "kdispatch/detail/simd/matmul/quantize-inl.hpp"
#include "kdispatch/detail/simd/rows/across-inl.hpp"
#include "kdispatch/detail/simd/rows/convert-inl.hpp"
#include "kdispatch/detail/simd/rows/gate-inl.hpp"
#include "kdispatch/detail/simd/rows/rope-inl.hpp"
#include "kdispatch/detail/simd/rows/sieve-inl.hpp"
#endif

#undef KDISPATCH_ACROSS_INL
#undef KDISPATCH_ACTIVATIONS_INL
#undef KDISPATCH_CODECS_INL
#undef KDISPATCH_CONVERT_INL
#undef KDISPATCH_COPY_INL
#undef KDISPATCH_DECODE_INL
#undef KDISPATCH_DEPTHWISE_INL
#undef KDISPATCH_DOT_INL
#undef KDISPATCH_DOT_PRODUCTS_INL
#undef KDISPATCH_EDGE_INL
#undef KDISPATCH_EPILOGUE_INL
#undef KDISPATCH_FEW_OUTPUTS_INL
#undef KDISPATCH_FEW_ROWS_INL
#undef KDISPATCH_GATE_INL
#undef KDISPATCH_BLOCK_COLUMNS_INL
#undef KDISPATCH_BLOCK_MULTIPLY_INL
#undef KDISPATCH_BLOCK_TILE_INL
#undef KDISPATCH_GROUP_NORM_INL
#undef KDISPATCH_HALF_INL
#undef KDISPATCH_IMPLICIT_INL
#undef KDISPATCH_INSTRUCTIONS_INL
#undef KDISPATCH_INTEGER_DECODE_INL
#undef KDISPATCH_INTEGER_PIXELS_INL
#undef KDISPATCH_INTEGER_PREFILL_INL
#undef KDISPATCH_LOOKAHEAD_INL
#undef KDISPATCH_LOWP_MULTIPLY_INL
#undef KDISPATCH_LOWP_PACK_INL
#undef KDISPATCH_LOWP_ROWS_INL
#undef KDISPATCH_LOWP_TABLE_INL
#undef KDISPATCH_LOWP_TILE_INL
#undef KDISPATCH_MACRO_KERNEL_INL
#undef KDISPATCH_MATH_INL
#undef KDISPATCH_MULTIPLY_INL
#undef KDISPATCH_ORDERED_DOT_INL
#undef KDISPATCH_OVERLAP_ADD_INL
#undef KDISPATCH_PLANE_INL
#undef KDISPATCH_PLATFORM_INL
#undef KDISPATCH_POOL_INL
#undef KDISPATCH_Q16_MULTIPLY_INL
#undef KDISPATCH_Q16_PREFETCH_INL
#undef KDISPATCH_Q16_ROUND_COLUMNS_INL
#undef KDISPATCH_Q16_ROUND_ROWS_INL
#undef KDISPATCH_Q16_SCALE_INL
#undef KDISPATCH_Q16_TILE_INL
#undef KDISPATCH_QUANTIZE_INL
#undef KDISPATCH_RESIZE_INL
#undef KDISPATCH_ROPE_INL
#undef KDISPATCH_ROUND_INL
#undef KDISPATCH_ROWS_INL
#undef KDISPATCH_SCALES_INL
#undef KDISPATCH_SIEVE_INL
#undef KDISPATCH_SOFTMAX_INL
#undef KDISPATCH_SPANS_INL
#undef KDISPATCH_SQUARES_INL
#undef KDISPATCH_SWEEP_INL
#undef KDISPATCH_TILE_INL
#undef KDISPATCH_WINOGRAD_INL
