// All of kdispatch.
#pragma once

#include "kdispatch/base/hide_macros.hpp"

#include "kdispatch/ops/attention.hpp"
#include "kdispatch/ops/conv.hpp"
#include "kdispatch/ops/convert.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/ops/images.hpp"
#include "kdispatch/ops/matmul.hpp"
#include "kdispatch/ops/mlp.hpp"
#include "kdispatch/ops/par_for.hpp"
#include "kdispatch/ops/rows.hpp"
#include "kdispatch/ops/stored_weights.hpp"
#include "kdispatch/ops/user_op.hpp"
#include "kdispatch/ops/weights.hpp"
#include "kdispatch/types/float16.hpp"
#include "kdispatch/types/interop.hpp"
#include "kdispatch/types/view.hpp"

#if defined(KDISPATCH_SEPARATE_COMPILATION) && !defined(KDISPATCH_DECLARES_NO_INSTANCES)
#define KDISPATCH_EXTERN extern
#define KDISPATCH_PARTS (~0)
#include "kdispatch/detail/instances.hpp"
#endif

// A message, and not a warning, so that a debug build with -Werror still compiles.
#if !defined(__OPTIMIZE__) && !defined(KDISPATCH_SEPARATE_COMPILATION) && \
    !defined(KDISPATCH_ALLOW_UNOPTIMIZED)
#pragma message( \
    "kdispatch: without optimisation the kernels are over 100 times slower. Use -O2, or link kdispatch::compiled. To silence this, define KDISPATCH_ALLOW_UNOPTIMIZED.")
#endif

#include "kdispatch/base/restore_macros.hpp"
