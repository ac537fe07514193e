// Every kernel, in the order in which they build on each other. targets.hpp includes this once for
// each target, so neither it nor the other -inl.hpp files have an include guard.

#include <hwy/highway.h>
#if HWY_ARCH_X86
#include <immintrin.h>
#elif HWY_ARCH_ARM_A64 && defined(__linux__)
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/kernels/epilogue.hpp"
#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/rows/common.hpp"
#include "kdispatch/detail/rows/rope_common.hpp"
#include "kdispatch/plan/element_type.hpp"
#include "kdispatch/plan/register_tile.hpp"

#if HWY_TARGET & KDISPATCH_HWY_TARGETS
HWY_BEFORE_NAMESPACE();
// clang-format off
#include "kdispatch/detail/simd/platform-inl.hpp"
#include "kdispatch/detail/simd/instructions-inl.hpp"
#include "kdispatch/detail/simd/edge-inl.hpp"
#include "kdispatch/detail/simd/half-inl.hpp"
#include "kdispatch/detail/simd/spans-inl.hpp"
#include "kdispatch/detail/simd/math-inl.hpp"
#include "kdispatch/detail/simd/rows/rows-inl.hpp"
#include "kdispatch/detail/simd/copy-inl.hpp"
#include "kdispatch/detail/simd/matmul/sweep-inl.hpp"
#include "kdispatch/detail/simd/matmul/tile-inl.hpp"
#include "kdispatch/detail/simd/matmul/macro_kernel-inl.hpp"
#include "kdispatch/detail/simd/matmul/ordered_dot-inl.hpp"
#include "kdispatch/detail/simd/matmul/dot-inl.hpp"
#include "kdispatch/detail/simd/rows/convert-inl.hpp"
#include "kdispatch/detail/simd/matmul/multiply-inl.hpp"
#include "kdispatch/detail/simd/matmul/codecs-inl.hpp"
#include "kdispatch/detail/simd/matmul/scales-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_rows-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_tile-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_multiply-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_pack-inl.hpp"
#include "kdispatch/detail/simd/attention/softmax-inl.hpp"
#include "kdispatch/detail/simd/rows/rope-inl.hpp"
#include "kdispatch/detail/simd/conv/implicit-inl.hpp"
#include "kdispatch/detail/simd/conv/depthwise-inl.hpp"
#include "kdispatch/detail/simd/conv/winograd-inl.hpp"
#include "kdispatch/detail/simd/conv/pool-inl.hpp"
// clang-format on
HWY_AFTER_NAMESPACE();
#endif
