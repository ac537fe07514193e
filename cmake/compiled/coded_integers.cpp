// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template LowpKernels lowp_kernels<std::int8_t>(Isa, ElementType, LhsForm);
template LowpKernels lowp_kernels<std::byte>(Isa, ElementType, LhsForm);
template Encoder encoder<std::int8_t>(Isa);
}  // namespace kdispatch::detail
