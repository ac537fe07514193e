// All the kernels that native attention calls. With them its drivers serve every type of cache.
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
