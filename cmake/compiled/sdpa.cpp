// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/attention/native.hpp"
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const AttentionKernels<float>& attention_kernels(Isa);
template CacheKernels cache_kernels<float>(Isa);
template IntegerKernels integer_kernels<float>(Isa);
template void sdpa_native<float>(Attention, const SdpaSchedule&, double, const AttentionToolbox&,
                                 Workers);
}  // namespace kdispatch::detail
