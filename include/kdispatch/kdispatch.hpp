// All of kdispatch.
#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/attention.hpp"
#include "kdispatch/conv.hpp"
#include "kdispatch/conv_transpose.hpp"
#include "kdispatch/convert.hpp"
#include "kdispatch/copy.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/float16.hpp"
#include "kdispatch/gather_rows.hpp"
#include "kdispatch/gguf.hpp"
#include "kdispatch/group_norm.hpp"
#include "kdispatch/interop.hpp"
#include "kdispatch/matmul.hpp"
#include "kdispatch/mlp.hpp"
#include "kdispatch/par_for.hpp"
#include "kdispatch/quantized_weights.hpp"
#include "kdispatch/resize.hpp"
#include "kdispatch/rows.hpp"
#include "kdispatch/stored_weights.hpp"
#include "kdispatch/top_k.hpp"
#include "kdispatch/user_op.hpp"
#include "kdispatch/view.hpp"
#include "kdispatch/weights.hpp"

#include "kdispatch/detail/macros/restore.hpp"
