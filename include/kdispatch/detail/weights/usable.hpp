// Refuses weights that were packed for another precision or another instruction set. Each shared
// object with a hidden copy of kdispatch picks its own instruction set, which sets the panel width
// of packed floats. A kernel would misread panels of another width.
#pragma once

#include <algorithm>

#include "kdispatch/base/fail.hpp"
#include "kdispatch/config/config.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/runtime/process.hpp"

namespace kdispatch::detail {

[[noreturn]] inline void refuse_foreign_weights(const char* op) {
  fail(op, ": the weights were packed by another copy of kdispatch, which does not run on ",
       this_process().machine.isa, ". Save them there, and load them here");
}

template <class Packed>
bool is_packed_for_fast(const Packed& weights) {
  if constexpr (requires { weights.parts; }) {
    return std::any_of(weights.parts.begin(), weights.parts.end(),
                       is_packed_for_fast<PackedMatrix>);
  } else if constexpr (requires { weights.precision; }) {
    return weights.precision == Precision::Fast;
  } else {
    return weights.type == ElementType::Q16;
  }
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

/// For weights that a call is about to multiply.
template <class Packed>
void check_usable(const char* op, const Config& config, const Packed& weights) {
  check_packed_here(op, weights);
  if (config.precision != Precision::Fast && is_packed_for_fast(weights)) {
    fail(op,
         ": the weights were packed under Precision::Fast, but this call's precision is Full. Call "
         "it on a dispatcher with Precision::Fast, or pack the weights again from their floats on "
         "one with Precision::Full");
  }
}

}  // namespace kdispatch::detail
