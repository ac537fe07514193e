// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/conv/quantized.hpp"
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template IntegerConvKernels<float> integer_conv_kernels(Isa);
template void convolve<IntegerWorker<float>>(ConvCall, Workers);
}  // namespace kdispatch::detail
