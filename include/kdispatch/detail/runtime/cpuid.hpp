// Asks an x86 CPU about itself.
#pragma once

#if defined(__x86_64__) || defined(__i386__)
#include <array>
#include <initializer_list>

#define KDISPATCH_HAS_CPUID

namespace kdispatch::detail {

/// eax, ebx, ecx and edx.
inline std::array<unsigned, 4> cpuid_leaf(unsigned leaf, unsigned subleaf = 0) {
  std::array<unsigned, 4> found{leaf, 0, subleaf, 0};
  asm("cpuid" : "+a"(found[0]), "=b"(found[1]), "+c"(found[2]), "=d"(found[3]));
  return found;
}

/// Whether all of those bits of a register are set.
constexpr bool has_bits(unsigned word, std::initializer_list<int> bits) {
  unsigned wanted = 0;
  for (const int bit : bits) wanted |= 1U << bit;
  return (word & wanted) == wanted;
}

/// The first three are true if the CPU has all that the kernels of that instruction set are
/// compiled for, and the operating system saves its registers.
struct X86Features {
  bool sse4 = false;
  bool avx2 = false;
  bool avx512 = false;
  bool aes_and_clmul = false;
};

inline X86Features x86_features() {
  const unsigned basic = cpuid_leaf(1)[2];
  const unsigned extended = cpuid_leaf(0)[0] >= 7 ? cpuid_leaf(7)[1] : 0;
  unsigned saved_state = 0;
  if (has_bits(basic, {27})) asm volatile("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  X86Features cpu;
  cpu.sse4 = has_bits(basic, {9, 19, 20});                 // SSSE3, SSE4.1, SSE4.2
  cpu.avx2 = cpu.sse4 && has_bits(basic, {12, 28, 29}) &&  // FMA, AVX, F16C
             has_bits(extended, {3, 5, 8}) &&              // BMI, AVX2, BMI2
             has_bits(saved_state, {1, 2});
  cpu.avx512 = cpu.avx2 && has_bits(extended, {16, 17, 28, 30, 31}) &&  // F, DQ, CD, BW, VL
               has_bits(saved_state, {5, 6, 7});
  cpu.aes_and_clmul = has_bits(basic, {25, 1});
  return cpu;
}

}  // namespace kdispatch::detail
#endif
