// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const GroupNormKernels<float>& group_norm_kernels(Isa);
template ResizeKernel<float> resize_kernel<float>(Isa);
}  // namespace kdispatch::detail
