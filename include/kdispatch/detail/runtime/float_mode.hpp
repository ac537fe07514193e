// Copies a thread's floating-point mode to another thread: its rounding, its traps, and whether it
// flushes denormals. The threads of a user's pool take on the caller's mode, so that a result does
// not depend on which thread computed it.
#pragma once

#include <cfenv>

namespace kdispatch::detail {

/// Captures the mode of the thread that constructs it. `enter` applies that mode to the calling
/// thread.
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
