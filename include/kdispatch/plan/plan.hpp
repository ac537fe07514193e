// The configs and the planner alone: no Highway, oneTBB or BLAS.
#pragma once

#include "kdispatch/base/hide_macros.hpp"

#include "kdispatch/plan/attention_block_plan.hpp"
#include "kdispatch/plan/conv_plan.hpp"
#include "kdispatch/plan/group_norm_plan.hpp"
#include "kdispatch/plan/matmul_plan.hpp"
#include "kdispatch/plan/mlp_plan.hpp"
#include "kdispatch/plan/pool_plan.hpp"
#include "kdispatch/plan/resize_plan.hpp"
#include "kdispatch/plan/row_plan.hpp"
#include "kdispatch/plan/sdpa_plan.hpp"

#include "kdispatch/base/restore_macros.hpp"
