// Finds out which CPU this is, and which optional instructions it has, so that the planner can pick
// its rows of the tables of CPUs and of micro-kernels.
#pragma once

#include "kdispatch/detail/runtime/cpuid.hpp"
#include "kdispatch/plan/machine.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include "kdispatch/detail/runtime/apple.hpp"
#endif

namespace kdispatch::detail {

/// `number(name)` asks `sysctl`. macOS 11 has no name for the dot product, which Apple's cores
/// gained together with FHM.
template <class Number>
CpuFeatures apple_features(const Number& number) {
  return {number("hw.optional.arm.FEAT_DotProd") != 0 || number("hw.optional.armv8_2_fhm") != 0,
          number("hw.optional.arm.FEAT_I8MM") != 0, number("hw.optional.arm.FEAT_BF16") != 0};
}

/// From the first four letters of `cpuid`'s vendor, and from its signature.
constexpr CpuId x86_cpu_id(unsigned letters, unsigned signature) {
  const auto field = [&](int shift, unsigned mask) {
    return static_cast<int>(signature >> shift & mask);
  };
  const int family = field(8, 15);
  return {letters == 0x68747541   ? CpuVendor::Amd
          : letters == 0x756E6547 ? CpuVendor::Intel
                                  : CpuVendor::Unknown,  // "Auth", "Genu"
          family + (family == 15 ? field(20, 255) : 0), field(4, 15) + 16 * field(16, 15)};
}

// `find_features` gives those that go with `isa`, which is AVX2, AVX-512 or NEON.
#ifdef KDISPATCH_HAS_CPUID
inline CpuFeatures find_features(Isa isa) {
  const auto basic = cpuid_leaf(7);
  const unsigned more = basic[0] > 0 ? cpuid_leaf(7, 1)[0] : 0;
#ifdef KDISPATCH_WITH_AVX512_BF16
  const bool pays = KDISPATCH_WITH_AVX512_BF16 != 0;
#else
  const bool pays = !has_bits(basic[3], {22});  // beside AMX it has half the speed of plain floats
#endif
  if (isa == Isa::Avx2) return {.byte_dot = has_bits(more, {4})};
  return {.byte_dot = has_bits(basic[2], {11}), .bfloat16_dot = has_bits(more, {5}) && pays};
}
#elif defined(__aarch64__) && defined(__linux__)
inline CpuFeatures find_features(Isa /*isa*/) {
  const auto has = [](auto word, int bit) { return (getauxval(word) >> bit & 1) != 0; };
  return {has(AT_HWCAP, 20), has(AT_HWCAP2, 13), has(AT_HWCAP2, 14)};
}
#elif defined(__APPLE__)
inline CpuFeatures find_features(Isa /*isa*/) {
  return apple_features([](const char* name) { return apple_number(sysctlbyname, name); });
}
#else
/// Where nothing can be asked, the build's own flags tell.
inline CpuFeatures find_features(Isa /*isa*/) {
  CpuFeatures found;
#ifdef __ARM_FEATURE_DOTPROD
  found.byte_dot = true;
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
  found.i8mm = true;
#endif
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
  found.bfloat16_dot = true;
#endif
  return found;
}
#endif

inline CpuId find_cpu_id() {
#ifdef KDISPATCH_HAS_CPUID
  return x86_cpu_id(cpuid_leaf(0)[1], cpuid_leaf(1)[0]);
#else
  return {platform_vendor};
#endif
}

}  // namespace kdispatch::detail
