// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const CodedKernels& coded_kernels<Coding::I8xI8>(Isa);
template const CodedKernels& coded_kernels<Coding::I7xI8>(Isa);
template const CodedKernels& coded_kernels<Coding::Q8xQ8>(Isa);
template const CodedKernels& coded_kernels<Coding::Q8xQ4>(Isa);
template Encoder<std::int8_t> encoder(Isa);
}  // namespace kdispatch::detail
