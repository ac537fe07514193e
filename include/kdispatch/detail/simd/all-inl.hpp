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

#include "kdispatch/detail/coded_kernels.hpp"
#include "kdispatch/detail/common/activation.hpp"
#include "kdispatch/detail/common/rope.hpp"
#include "kdispatch/detail/common/rows.hpp"
#include "kdispatch/detail/conv_kernels.hpp"
#include "kdispatch/detail/half_kernels.hpp"
#include "kdispatch/detail/kernels.hpp"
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
#include "kdispatch/detail/simd/rows-inl.hpp"
#include "kdispatch/detail/simd/copy-inl.hpp"
#include "kdispatch/detail/simd/sweep-inl.hpp"
#include "kdispatch/detail/simd/tile-inl.hpp"
#include "kdispatch/detail/simd/cover-inl.hpp"
#include "kdispatch/detail/simd/turn-inl.hpp"
#include "kdispatch/detail/simd/dot-inl.hpp"
#include "kdispatch/detail/simd/convert-inl.hpp"
#include "kdispatch/detail/simd/matmul-inl.hpp"
#include "kdispatch/detail/simd/codecs-inl.hpp"
#include "kdispatch/detail/simd/scales-inl.hpp"
#include "kdispatch/detail/simd/coded_rows-inl.hpp"
#include "kdispatch/detail/simd/coded-inl.hpp"
#include "kdispatch/detail/simd/coded_cover-inl.hpp"
#include "kdispatch/detail/simd/encode-inl.hpp"
#include "kdispatch/detail/simd/attention-inl.hpp"
#include "kdispatch/detail/simd/rope-inl.hpp"
#include "kdispatch/detail/simd/conv-inl.hpp"
#include "kdispatch/detail/simd/depthwise-inl.hpp"
#include "kdispatch/detail/simd/winograd-inl.hpp"
#include "kdispatch/detail/simd/pool-inl.hpp"
// clang-format on
HWY_AFTER_NAMESPACE();
#endif
