// The CPU's floating-point mode, on x86 and on Arm.
#pragma once

#include <cstdint>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace support {

#if defined(__SSE__)
/// Flush-to-zero, and denormals-are-zero.
inline constexpr std::uint64_t flush_denormals = 0x8040;
inline std::uint64_t float_mode() { return _mm_getcsr() & ~0x3FU; }  // less the exception flags
inline void set_float_mode(std::uint64_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
inline constexpr std::uint64_t flush_denormals = 1 << 24;
inline std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(std::uint64_t mode) {
  asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#endif

}  // namespace support
