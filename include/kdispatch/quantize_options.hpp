#pragma once

#include "kdispatch/detail/macros/hide.hpp"

namespace kdispatch {

struct QuantizeOptions {
  int bits = 8;    ///< 8 or 4
  int block = 32;  ///< how many weights along k share a scale: 16, or a multiple of 32
  /// Under `quantize_activations`, A then has one scale for each block too, and may lose up to one
  /// of its 8 bits. That is faster with many rows. It needs 8 bits, and a block of at most 256.
  bool coarse_activations = false;
};

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
