// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/attention/decode.hpp"
#include "kdispatch/detail/attention/prefill.hpp"

namespace kdispatch::detail {
template void sdpa_prefill<float>(const Attention<bfloat16>&, const SdpaPlan&, Isa, Workers);
template void sdpa_decode<float>(const Attention<bfloat16>&, const SdpaPlan&, Isa, Workers);
template void sdpa_prefill<float>(const Attention<float16>&, const SdpaPlan&, Isa, Workers);
template void sdpa_decode<float>(const Attention<float16>&, const SdpaPlan&, Isa, Workers);
}  // namespace kdispatch::detail
