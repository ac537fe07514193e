// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/conv/transposed.hpp"
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const ConvKernels<float>& conv_kernels(Isa);
template const PoolKernels<float>& pool_kernels(Isa);
template void convolve<ImplicitWorker<float>>(ConvCall, Workers);
template void convolve<ChannelwiseWorker<float>>(ConvCall, Workers);
template void convolve<WinogradWorker<float>>(ConvCall, Workers);
template void convolve_by_overlap_add<float>(Convolution, const ConvPlan&, Isa, Workers);
template void convolve_planes<float>(const ConvCall&, Index, Workers);
}  // namespace kdispatch::detail
