// Gathers the tables of micro-kernels that native attention calls. Only these tables know the type
// of the cache and the instruction set, so the drivers compile once.
#pragma once

#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"

namespace kdispatch::detail {

struct AttentionToolbox {
  const AttentionKernels<float>& softmax;
  const MatmulKernels<float>& matmul;
  CacheKernels cache;
  IntegerKernels integers;
};

}  // namespace kdispatch::detail
