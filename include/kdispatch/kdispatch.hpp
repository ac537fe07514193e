/// @mainpage
/// `<kdispatch/kdispatch.hpp>` has every op, and all names are in namespace @ref kdispatch. An op
/// takes an optional dispatcher, views of the caller's memory, and a struct of options.
///
/// | Topic     | Start at |
/// |-----------|----------|
/// | Operands  | kdispatch::View, kdispatch::view() |
/// | Products  | kdispatch::matmul(), kdispatch::gated_mlp(), kdispatch::mixture_of_experts() |
/// | Weights   | kdispatch::pack_weights(), kdispatch::quantize_weights(), kdispatch::Weights |
/// | Attention | kdispatch::sdpa(), kdispatch::rope(), kdispatch::attention_block() |
/// | Recurrent | kdispatch::linear_attention(), kdispatch::causal_conv1d() |
/// | Rows      | kdispatch::softmax(), kdispatch::rms_norm(), kdispatch::top_k() |
/// | Images    | kdispatch::conv2d(), kdispatch::max_pool2d(), kdispatch::resize2d() |
/// | Dispatch  | kdispatch::Config, kdispatch::Dispatcher, kdispatch::RuntimeDispatcher |
/// | Tuning    | kdispatch::tune() in `<kdispatch/tune.hpp>`, kdispatch::load_tuning() |

/// @namespace kdispatch
/// Every op and type of the library.
#pragma once

#include "kdispatch/base/hide_macros.hpp"

#include "kdispatch/ops/arithmetic.hpp"
#include "kdispatch/ops/attention.hpp"
#include "kdispatch/ops/conv.hpp"
#include "kdispatch/ops/convert.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/ops/gather.hpp"
#include "kdispatch/ops/images.hpp"
#include "kdispatch/ops/matmul.hpp"
#include "kdispatch/ops/mlp.hpp"
#include "kdispatch/ops/norms.hpp"
#include "kdispatch/ops/par_for.hpp"
#include "kdispatch/ops/recurrent.hpp"
#include "kdispatch/ops/reduce.hpp"
#include "kdispatch/ops/rows.hpp"
#include "kdispatch/ops/stored_weights.hpp"
#include "kdispatch/ops/user_op.hpp"
#include "kdispatch/ops/weights.hpp"
#include "kdispatch/types/float16.hpp"
#include "kdispatch/types/interop.hpp"
#include "kdispatch/types/view.hpp"
#include "kdispatch/version.hpp"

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
