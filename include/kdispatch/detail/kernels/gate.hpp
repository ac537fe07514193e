// The elementwise step of a gated MLP, which combines the gate and up projections as
// activation(gate) * up, or as clamped SwiGLU. This file has the kernel's contract and the scalar
// form that defines its results.
#pragma once

#include <algorithm>

#include "kdispatch/detail/kernels/epilogue.hpp"
#include "kdispatch/plan/machine.hpp"
#include "kdispatch/types/mlp_options.hpp"

namespace kdispatch::detail {

/// Overwrites a contiguous row of the gate projection with the combined result.
template <class T>
using GateKernel = void (*)(T* gate, const T* up, Index count, const GatedMlpOptions& options);

template <class T>
void gate_plainly(T* gate, const T* up, Index count, const GatedMlpOptions& options) {
  for (Index i = 0; i < count; ++i) {
    if (options.clamped) {
      const auto [limit, alpha] = *options.clamped;
      const T bounded = std::clamp(gate[i], std::numeric_limits<T>::lowest(), limit);
      gate[i] = bounded * sigmoid(alpha * bounded) * (std::clamp(up[i], -limit, limit) + 1);
    } else {
      gate[i] = activated(gate[i], activator_of<T>(options)) * up[i];
    }
  }
}

// Defined in simd/tables.hpp.
template <class T>
GateKernel<T> gate_kernel(Isa isa);

}  // namespace kdispatch::detail
