// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const RowKernels<float>& row_kernels(Isa);
template const RowKernels<double>& row_kernels(Isa);
template const AcrossKernels<float>& across_kernels(Isa);
template const AcrossKernels<double>& across_kernels(Isa);
template GateKernel<float> gate_kernel<float>(Isa);
template const SieveKernels<float>& sieve_kernels(Isa);
template const SieveKernels<double>& sieve_kernels(Isa);
template ConvertKernel<float> copy_kernel<float>(Isa);
template RowQuantizer<float> row_quantizer<float>(Isa);
template const RopeKernels<float>& rope_kernels(Isa);
}  // namespace kdispatch::detail
