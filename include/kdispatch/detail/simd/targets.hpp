// Compiles the kernels for each instruction set. Highway's foreach_target.h works once in a
// translation unit, so this header runs it for all of them. They are templates: only those that
// are called cost more than parsing.
#pragma once

#ifdef HIGHWAY_HWY_FOREACH_TARGET_H_
#error \
    "kdispatch: hwy/foreach_target.h works once in a translation unit, and this one has used it. Link kdispatch::compiled (KDISPATCH_SEPARATE_COMPILATION), or call kdispatch from another file."
#endif

#include "kdispatch/base/exact_math.hpp"
#include "kdispatch/detail/runtime/best_isa.hpp"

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
