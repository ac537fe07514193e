// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template LowpKernels lowp_kernels<bfloat16>(Isa, ElementType, LhsForm);
template LowpKernels lowp_kernels<float16>(Isa, ElementType, LhsForm);
template Encoder encoder<bfloat16>(Isa);
template Encoder encoder<float16>(Isa);
}  // namespace kdispatch::detail
