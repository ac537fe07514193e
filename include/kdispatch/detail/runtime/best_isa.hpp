// The instruction sets that are built, and the one of them that runs.
#pragma once

// Highway 1.0.3 rejects -march=native on recent CPUs without this.
#ifndef HWY_WANT_AVX3_DL
#define HWY_WANT_AVX3_DL
#endif
#include <hwy/detect_targets.h>
#include <hwy/targets.h>

#include <atomic>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "kdispatch/base/environment.hpp"
#include "kdispatch/detail/runtime/cpuid.hpp"
#include "kdispatch/plan/machine.hpp"

#if HWY_ARCH_ARM_A64 && defined(__linux__)
#include <sys/auxv.h>
#endif

#ifndef KDISPATCH_SINGLE_TARGET
#define KDISPATCH_SINGLE_TARGET 0
#endif

// Few CPUs in use lack AVX2, so a file that compiles its own kernels leaves SSE4 out unless asked.
#if !defined(KDISPATCH_WITH_SSE4) && defined(KDISPATCH_SEPARATE_COMPILATION)
#define KDISPATCH_WITH_SSE4 1
#elif !defined(KDISPATCH_WITH_SSE4)
#define KDISPATCH_WITH_SSE4 0
#endif

// Only the targets that pay. SVE vectors cannot form the arrays that a register tile is made of.
#if HWY_ARCH_X86
#define KDISPATCH_HWY_NEON 0
#define KDISPATCH_HWY_ALLOWED                                     \
  ((HWY_AVX3 | HWY_AVX2 | (KDISPATCH_WITH_SSE4 ? HWY_SSE4 : 0)) & \
   ~((HWY_DISABLED_TARGETS) | (HWY_BROKEN_TARGETS)))
// Highway's own baseline is no guide to a single target: it also wants flags for AES.
#if KDISPATCH_SINGLE_TARGET && (KDISPATCH_HWY_ALLOWED & HWY_AVX3) && defined(__AVX512BW__) && \
    defined(__AVX512DQ__) && defined(__AVX512VL__)
#define KDISPATCH_HWY_TARGETS HWY_AVX3
#elif KDISPATCH_SINGLE_TARGET && (KDISPATCH_HWY_ALLOWED & HWY_AVX2) && defined(__AVX2__)
#define KDISPATCH_HWY_TARGETS HWY_AVX2
#else
#define KDISPATCH_HWY_TARGETS (KDISPATCH_HWY_ALLOWED | HWY_SCALAR)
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

/// The CPU's targets, without those of `hwy::DisableTargets`.
inline std::int64_t enabled_targets() {
  // Asking points Highway's own dispatch at the best target, disabled or not, so its choice is put
  // back. That choice is one atomic word, which the class has no call to read.
  using Choice = std::atomic<std::int64_t>;
  static_assert(std::is_standard_layout_v<hwy::ChosenTarget> &&
                sizeof(hwy::ChosenTarget) == sizeof(Choice));
  auto& choice = reinterpret_cast<Choice&>(hwy::GetChosenTarget());
  const std::int64_t before = choice.load();
  std::int64_t targets = hwy::SupportedTargets();
  choice.store(before);
#ifdef KDISPATCH_HAS_CPUID
  // Highway reports these targets only beside AES, which no kernel uses and some hypervisors hide.
  if (const X86Features cpu = x86_features(); !cpu.aes_and_clmul)
    targets |= (cpu.sse4 ? HWY_SSE4 : 0) | (cpu.avx2 ? HWY_AVX2 : 0) | (cpu.avx512 ? HWY_AVX3 : 0);
#elif HWY_ARCH_ARM_A64 && defined(__linux__) && !defined(HWY_NEON_WITHOUT_AES)
  // Every 64-bit Arm CPU has NEON, but this Highway reports it only beside AES.
  if ((getauxval(AT_HWCAP) & HWCAP_AES) == 0) targets |= HWY_NEON;
#endif
  return targets;
}

/// The best one that is enabled and built, with vectors no wider than KDISPATCH_TARGET's.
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
  const std::int64_t targets = enabled_targets() & KDISPATCH_HWY_TARGETS;
  const auto runs = [&](auto target, Isa isa) {
    return (targets & target) != 0 && vector_bytes(isa) <= widest;
  };
  if (runs(HWY_AVX3, Isa::Avx512)) return Isa::Avx512;
  if (runs(HWY_AVX2, Isa::Avx2)) return Isa::Avx2;
  if (runs(HWY_SSE4, Isa::Sse4)) return Isa::Sse4;
  return runs(KDISPATCH_HWY_NEON, Isa::Neon) ? Isa::Neon : Isa::Scalar;
}

}  // namespace kdispatch::detail
