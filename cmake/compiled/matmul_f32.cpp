// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/matmul/run.hpp"
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const MatmulKernels<float>& matmul_kernels(Isa);
template void matmul_streamed(const Batch<float>&, const Machine&, Workers);
template Index matmul_tiled(const Batch<float>&, const MatmulPlan&, const Machine&, Workers);
}  // namespace kdispatch::detail
