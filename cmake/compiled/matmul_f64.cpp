// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/matmul/run.hpp"
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const MatmulKernels<double>& matmul_kernels(Isa);
template StreamKernel<double> ordered_dot_kernel(Isa);
template void run_driver<RealSteps<double>>(const Product<double>&, const MatmulPlan&,
                                            const MatmulKernels<double>&, Workers);
}  // namespace kdispatch::detail
