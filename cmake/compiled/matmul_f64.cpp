// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/matmul/run.hpp"
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const MatmulKernels<double>& matmul_kernels(Isa);
template void matmul_streamed(const Batch<double>&, const Machine&, Workers);
template Index matmul_tiled(const Batch<double>&, const MatmulPlan&, const Machine&, Workers);
}  // namespace kdispatch::detail
