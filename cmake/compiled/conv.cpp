// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const ConvKernels<float>& conv_kernels(Isa);
template const PoolKernels<float>& pool_kernels(Isa);
}  // namespace kdispatch::detail
