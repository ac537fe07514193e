// The contract of the quantizer's kernel.
#pragma once

#include <cstddef>

#include "kdispatch/base/matrix.hpp"
#include "kdispatch/plan/machine.hpp"

namespace kdispatch::detail {

/// One block of a panel of weights.
template <class B>
struct QuantizeBlock {
  Matrix<const B> weights;
  Index depth;
  Index cols;
  Index padded_depth;  ///< whole groups
  int bits;
  float* scratch;  ///< [padded_depth, lowp_width]
  float* scales;   ///< one for each column of a panel
  std::byte* groups;
};

/// Picks the scales and writes the groups, alike on every instruction set of one kind of CPU. It
/// returns false if a weight is not finite.
template <class B>
using Quantizer = bool (*)(const QuantizeBlock<B>& block);

// Defined in simd/tables.hpp.
template <class B>
Quantizer<B> quantizer(Isa isa);

}  // namespace kdispatch::detail
