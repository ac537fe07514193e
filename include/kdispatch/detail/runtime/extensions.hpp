// The optional instructions that the low-precision kernels use where the CPU has them.
#pragma once

#include "kdispatch/detail/runtime/cpuid.hpp"
#include "kdispatch/plan/machine.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include "kdispatch/detail/runtime/apple.hpp"
#endif

namespace kdispatch::detail {

struct Extensions {
  bool byte_dot = false;      ///< AVX-512 VNNI, AVX-VNNI, or Arm's dot product
  bool byte_squares = false;  ///< Arm's i8mm
  bool bfloat16_dot = false;
};

/// `number(name)` asks `sysctl`. macOS 11 has no name for the dot product, which Apple's cores
/// gained together with FHM.
template <class Number>
Extensions apple_extensions(const Number& number) {
  return {number("hw.optional.arm.FEAT_DotProd") != 0 || number("hw.optional.armv8_2_fhm") != 0,
          number("hw.optional.arm.FEAT_I8MM") != 0, number("hw.optional.arm.FEAT_BF16") != 0};
}

#ifdef KDISPATCH_HAS_CPUID
/// For a CPU with AVX2, which has this leaf of `cpuid`.
inline Extensions find_extensions(Isa isa) {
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
inline Extensions find_extensions(Isa /*isa*/) {
  const auto has = [](auto word, int bit) { return (getauxval(word) >> bit & 1) != 0; };
  return {has(AT_HWCAP, 20), has(AT_HWCAP2, 13), has(AT_HWCAP2, 14)};
}
#elif defined(__APPLE__)
inline Extensions find_extensions(Isa /*isa*/) {
  return apple_extensions([](const char* name) { return apple_number(sysctlbyname, name); });
}
#else
/// Where nothing can be asked, the build's own flags tell.
inline Extensions find_extensions(Isa /*isa*/) {
  Extensions found;
#ifdef __ARM_FEATURE_DOTPROD
  found.byte_dot = true;
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
  found.byte_squares = true;
#endif
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
  found.bfloat16_dot = true;
#endif
  return found;
}
#endif

template <Isa isa>
const Extensions& extensions() {
  static const Extensions found = find_extensions(isa);
  return found;
}

}  // namespace kdispatch::detail
