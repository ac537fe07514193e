// The instruction sets that are built, and the one of them that runs.
#pragma once

// Highway 1.0.3 rejects -march=native on recent CPUs without this.
#ifndef HWY_WANT_AVX3_DL
#define HWY_WANT_AVX3_DL
#endif
#include <hwy/detect_targets.h>
#include <hwy/targets.h>

#include <string_view>

#include "kdispatch/config/machine.hpp"
#include "kdispatch/detail/base/environment.hpp"

#ifndef KDISPATCH_SINGLE_TARGET
#define KDISPATCH_SINGLE_TARGET 0
#endif

// Only the targets that pay. SVE vectors cannot form the arrays that a register tile is made of.
#if HWY_ARCH_X86
#define KDISPATCH_HWY_NEON 0
#if KDISPATCH_SINGLE_TARGET && HWY_STATIC_TARGET <= HWY_AVX2
#define KDISPATCH_HWY_TARGETS (HWY_STATIC_TARGET <= HWY_AVX3 ? HWY_AVX3 : HWY_AVX2)
#else
#define KDISPATCH_HWY_TARGETS                                                              \
  (((HWY_AVX3 | HWY_AVX2 | HWY_SSE4) & ~((HWY_DISABLED_TARGETS) | (HWY_BROKEN_TARGETS))) | \
   HWY_SCALAR)
#endif
#else
#if !HWY_ARCH_ARM_A64
#define KDISPATCH_HWY_NEON 0
#elif defined(HWY_NEON_WITHOUT_AES)
#define KDISPATCH_HWY_NEON HWY_NEON_WITHOUT_AES
#define KDISPATCH_NEON_NAMESPACE N_NEON_WITHOUT_AES
#else
#define KDISPATCH_HWY_NEON HWY_NEON
#define KDISPATCH_NEON_NAMESPACE N_NEON
#endif
#define KDISPATCH_HWY_TARGETS (KDISPATCH_HWY_NEON | HWY_SCALAR)
#endif

namespace kdispatch::detail {

/// The best one that the CPU and the build have, with vectors no wider than KDISPATCH_TARGET's.
inline Isa best_isa() {
  const std::string_view word = environment("KDISPATCH_TARGET");
  const Index widest = vector_bytes(
      word.empty() ? Isa::Avx512
                   : static_cast<Isa>(parse_word("KDISPATCH_TARGET", word, isa_names)));
  if ((KDISPATCH_HWY_TARGETS & HWY_SCALAR) == 0) {
    const Isa only = KDISPATCH_HWY_TARGETS == HWY_AVX3 ? Isa::Avx512 : Isa::Avx2;
    if (vector_bytes(only) > widest)
      fail("KDISPATCH_TARGET is ", word, ", but KDISPATCH_SINGLE_TARGET built only ", only);
    return only;
  }
  // Every 64-bit Arm CPU has NEON.
  const auto targets = (hwy::SupportedTargets() | KDISPATCH_HWY_NEON) & KDISPATCH_HWY_TARGETS;
  const auto runs = [&](auto target, Isa isa) {
    return (targets & target) != 0 && vector_bytes(isa) <= widest;
  };
  if (runs(HWY_AVX3, Isa::Avx512)) return Isa::Avx512;
  if (runs(HWY_AVX2, Isa::Avx2)) return Isa::Avx2;
  if (runs(HWY_SSE4, Isa::Sse4)) return Isa::Sse4;
  return runs(KDISPATCH_HWY_NEON, Isa::Neon) ? Isa::Neon : Isa::Scalar;
}

}  // namespace kdispatch::detail
