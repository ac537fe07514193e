// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/attention/native.hpp"
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const RowKernels<float>& row_kernels(Isa);
template const RowKernels<double>& row_kernels(Isa);
template const AcrossKernels<float>& across_kernels(Isa);
template const AcrossKernels<double>& across_kernels(Isa);
template GateKernel<float> gate_kernel<float>(Isa);
template Sieve<float> sieve<float>(Isa);
template Sieve<double> sieve<double>(Isa);
template const AttentionKernels<float>& attention_kernels(Isa);
template const RopeKernels<float>& rope_kernels(Isa);
template void sdpa_native<float>(Attention<float>, const SdpaPlan&, Isa, Workers);
}  // namespace kdispatch::detail
