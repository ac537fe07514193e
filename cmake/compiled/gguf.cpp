// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template LowpKernels lowp_kernels<GgufByte>(Isa, ElementType, LhsForm);
}  // namespace kdispatch::detail
