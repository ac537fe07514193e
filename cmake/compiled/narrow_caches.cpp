// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template CacheKernels cache_kernels<bfloat16>(Isa);
template CacheKernels cache_kernels<float16>(Isa);
template CacheKernels cache_kernels<std::int8_t>(Isa);
}  // namespace kdispatch::detail
