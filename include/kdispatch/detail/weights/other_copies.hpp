// Refuses weights that were packed for another instruction set. Each shared object with a hidden
// copy of kdispatch picks its own instruction set, which sets the panel width of packed floats. A
// kernel would misread panels of another width.
#pragma once

#include "kdispatch/base/fail.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/runtime/process.hpp"

namespace kdispatch::detail {

[[noreturn]] inline void refuse_foreign_weights(const char* op) {
  fail(op, ": the weights were packed by another copy of kdispatch, which does not run on ",
       this_process().machine.isa, ". Save them there, and load them here");
}

/// For a `PackedMatrix`, a `PackedFilter` or `JoinedWeights`.
template <class Packed>
void check_packed_here(const char* op, const Packed& weights) {
  const Isa isa = this_process().machine.isa;
  if constexpr (requires { weights.parts; }) {
    for (const PackedMatrix& part : weights.parts) check_packed_here(op, part);
  } else if constexpr (requires { weights.isa; }) {
    if (weights.isa != isa) refuse_foreign_weights(op);
  } else if (!is_low_precision(weights.type) && weights.data != nullptr) {
    if (weights.width != panel_width(isa, bits_of(weights.type) / 8)) refuse_foreign_weights(op);
  }
}

}  // namespace kdispatch::detail
