// The measured numbers in the planners of linear attention and of its convolution.
#pragma once

#include "kdispatch/base/index.hpp"

namespace kdispatch::detail {

/// The defaults were measured on a Zen 3.
struct RecurrentTuning {
  /// The tokens of a chunk. Longer chunks pass over the state less often, but each token meets more
  /// of the others.
  Index chunk_tokens = 16;
  /// A sequence with fewer tokens than this takes the streaming kernel.
  Index least_chunked_tokens = 12;
  /// The most heads that share one copy of their queries and keys. Their states must fit in L2.
  Index most_heads_at_once = 4;
  /// The channels that the convolution takes at a time. Long rows suit the hardware's prefetchers,
  /// but their taps must stay in L2.
  Index conv_channels = 8192;
};

}  // namespace kdispatch::detail
