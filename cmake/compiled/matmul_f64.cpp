// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const MatmulKernels<double>& matmul_kernels(Isa);
}  // namespace kdispatch::detail
