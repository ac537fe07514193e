// Compiles the kernels for each instruction set. Highway's foreach_target.h works once in a
// translation unit, so this header runs it for all of them. They are templates: only those that
// are called cost more than parsing.
#pragma once

#ifdef HIGHWAY_HWY_FOREACH_TARGET_H_
#error \
    "kdispatch: hwy/foreach_target.h works once in a translation unit, and this one has used it. Link kdispatch::compiled (KDISPATCH_SEPARATE_COMPILATION), or call kdispatch from another file."
#endif

// Highway 1.0.3 rejects -march=native on recent CPUs without this.
#ifndef HWY_WANT_AVX3_DL
#define HWY_WANT_AVX3_DL
#endif
#include <hwy/detect_targets.h>
#include <hwy/targets.h>

// Only the targets that pay. SVE vectors cannot form the arrays that a register tile is made of.
#if HWY_ARCH_X86
#define KDISPATCH_HWY_NEON 0
#define KDISPATCH_HWY_TARGETS                                                              \
  (((HWY_AVX3 | HWY_AVX2 | HWY_SSE4) & ~((HWY_DISABLED_TARGETS) | (HWY_BROKEN_TARGETS))) | \
   HWY_SCALAR)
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

// Highway's configuration macros cannot ask for this set: they drop the targets below the build's
// baseline, and would change the user's own. tables.hpp names each one, so none can go missing.
#pragma push_macro("HWY_TARGETS")
#undef HWY_TARGETS
#define HWY_TARGETS (KDISPATCH_HWY_TARGETS | HWY_STATIC_TARGET)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kdispatch/detail/simd/all-inl.hpp"
#include <hwy/foreach_target.h>

#include "kdispatch/detail/simd/all-inl.hpp"
#pragma pop_macro("HWY_TARGETS")

// A later foreach_target.h would silently do nothing. HWY_EXPORT is the first place that can say
// so.
#undef HWY_EXPORT
#define HWY_EXPORT(function)                                                                  \
  static_assert(false,                                                                        \
                "kdispatch has used hwy/foreach_target.h, which works once in a translation " \
                "unit. Link kdispatch::compiled (KDISPATCH_SEPARATE_COMPILATION), or call "   \
                "kdispatch from another file.")
