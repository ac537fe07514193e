// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/attention/decode.hpp"
#include "kdispatch/detail/attention/prefill.hpp"
#include "kdispatch/detail/simd/tables.hpp"

namespace kdispatch::detail {
template const RowKernels<float>& row_kernels(Isa);
template const RowKernels<double>& row_kernels(Isa);
template const AttentionKernels<float>& attention_kernels(Isa);
template const RopeKernels<float>& rope_kernels(Isa);
template void sdpa_prefill<float>(const Attention<float>&, const SdpaPlan&, Isa, Workers);
template void sdpa_decode<float>(const Attention<float>&, const SdpaPlan&, Isa, Workers);
}  // namespace kdispatch::detail
