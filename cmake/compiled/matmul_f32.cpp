// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/matmul/run.hpp"
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const MatmulKernels<float>& matmul_kernels(Isa);
template SumKernels<float> output_kernels(Isa);
template StreamKernel<float> ordered_dot_kernel(Isa);
template void run_driver<RealSteps<float>>(const Product<float>&, const MatmulPlan&,
                                           const MatmulKernels<float>&, Workers);
}  // namespace kdispatch::detail
