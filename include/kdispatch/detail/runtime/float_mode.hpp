// A thread's floating-point mode: its rounding, its traps, and whether it flushes denormals.
#pragma once

#include <cfenv>

namespace kdispatch::detail {

/// That of the thread that makes it.
class FloatMode {
 public:
#if defined(_WIN32) && defined(__x86_64__)
  // MinGW-w64's `fesetenv` leaves the vector unit's mode as it was.
  FloatMode() { asm volatile("stmxcsr %0" : "=m"(mode_) : : "memory"); }
  void enter() const { asm volatile("ldmxcsr %0" : : "m"(mode_) : "memory"); }

 private:
  unsigned mode_;
#else
  FloatMode() { std::fegetenv(&mode_); }
  void enter() const { std::fesetenv(&mode_); }

 private:
  std::fenv_t mode_;
#endif
};

}  // namespace kdispatch::detail
