// The contract of the kernel behind `quantize_weights`. One call quantizes one block of one panel:
// the rows along k that share a scale, for up to `lowp_width` columns. weights/quantize.hpp is its
// driver.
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
  Index padded_depth;  ///< `depth`, rounded up to whole groups of codes
  int bits;
  float* scratch;  ///< [padded_depth, lowp_width]
  float* scales;   ///< one for each column of a panel
  std::byte* groups;
};

/// Picks the scales and writes the groups of codes. All instruction sets of one architecture give
/// the same result. Returns false if a weight is not finite.
template <class B>
using Quantizer = bool (*)(const QuantizeBlock<B>& block);

// Defined in simd/tables.hpp.
template <class B>
Quantizer<B> quantizer(Isa isa);

}  // namespace kdispatch::detail
