#pragma once

#include "kdispatch/detail/base/linkage.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/simd/targets.hpp"

namespace kdispatch::detail {

/// The best instruction set that both the CPU and the build have.
KDISPATCH_BUILT_ONCE Isa best_isa() {             // NOLINT(misc-definitions-in-headers)
  if (KDISPATCH_HWY_NEON != 0) return Isa::Neon;  // every 64-bit Arm CPU has it
  const auto targets = hwy::SupportedTargets() & KDISPATCH_HWY_TARGETS;
  if ((targets & HWY_AVX3) != 0) return Isa::Avx512;
  if ((targets & HWY_AVX2) != 0) return Isa::Avx2;
  return (targets & HWY_SSE4) != 0 ? Isa::Sse4 : Isa::Scalar;
}

}  // namespace kdispatch::detail
