// Asks an x86 CPU about itself.
#pragma once

#if defined(__x86_64__) || defined(__i386__)
#include <array>

#define KDISPATCH_HAS_CPUID

namespace kdispatch::detail {

/// eax, ebx, ecx and edx.
inline std::array<unsigned, 4> cpuid_leaf(unsigned leaf, unsigned subleaf = 0) {
  std::array<unsigned, 4> found{leaf, 0, subleaf, 0};
  asm("cpuid" : "+a"(found[0]), "=b"(found[1]), "+c"(found[2]), "=d"(found[3]));
  return found;
}

}  // namespace kdispatch::detail
#endif
