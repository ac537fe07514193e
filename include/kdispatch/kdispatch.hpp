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

#include "kdispatch/base/restore_macros.hpp"
