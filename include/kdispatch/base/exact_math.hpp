// Stops a build whose flags let the compiler change floating-point results.
#pragma once

#define KDISPATCH_NEEDS_EXACT_MATH                                                            \
  "kdispatch: masks and rounding need infinities and exact arithmetic. Build the files that " \
  "include it without -ffast-math, -Ofast, -funsafe-math-optimizations, -fassociative-math, " \
  "-ffinite-math-only, -fno-honor-nans and -fno-honor-infinities (add -fno-fast-math)."

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__
static_assert(false, KDISPATCH_NEEDS_EXACT_MATH);
#elif defined(__clang__) && __has_cpp_attribute(gnu::error)
namespace kdispatch::detail {

[[gnu::error(KDISPATCH_NEEDS_EXACT_MATH)]] void built_with_inexact_math();

/// Clang defines no macro for some of those flags. But under each of them its optimiser folds one
/// of these expressions to a constant, which keeps the call and so raises the error.
[[gnu::used]] static inline void refuse_inexact_math(float x) {
  if (__builtin_constant_p((x + 1) - x) || __builtin_constant_p(__builtin_isnan(x)) ||
      __builtin_constant_p(__builtin_isinf(x)))
    built_with_inexact_math();
}

}  // namespace kdispatch::detail
#endif

#undef KDISPATCH_NEEDS_EXACT_MATH
