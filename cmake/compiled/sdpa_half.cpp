// Part of kdispatch::compiled. Each file is one object, so a program links only those it calls.
#include "kdispatch/detail/attention/native.hpp"

namespace kdispatch::detail {
template void sdpa_native<float>(Attention<bfloat16>, const SdpaPlan&, Isa, Workers);
template void sdpa_native<float>(Attention<float16>, const SdpaPlan&, Isa, Workers);
}  // namespace kdispatch::detail
