// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template LowpKernels lowp_kernels<std::int8_t>(Isa, ElementType, LhsForm);
template LowpKernels lowp_kernels<std::byte>(Isa, ElementType, LhsForm);
template Encoder encoder<std::int8_t>(Isa);
template Quantizer<float> quantizer<float>(Isa);
template Quantizer<bfloat16> quantizer<bfloat16>(Isa);
template Quantizer<float16> quantizer<float16>(Isa);
}  // namespace kdispatch::detail
