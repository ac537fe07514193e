// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const CodedKernels& coded_kernels<Coding::F32xBf16>(Isa);
template const CodedKernels& coded_kernels<Coding::F32xF16>(Isa);
template const CodedKernels& coded_kernels<Coding::Bf16xBf16>(Isa);
template const CodedKernels& coded_kernels<Coding::F32xQ8>(Isa);
template const CodedKernels& coded_kernels<Coding::F32xQ4>(Isa);
template Encoder<bfloat16> encoder(Isa);
template Encoder<float16> encoder(Isa);
}  // namespace kdispatch::detail
