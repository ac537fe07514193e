// Memory for activations.
#pragma once

#include <tbb/cache_aligned_allocator.h>

#include <vector>

namespace examples {

/// Views need no alignment, but vectors that straddle two cache lines are slower to load and store.
using Buffer = std::vector<float, tbb::cache_aligned_allocator<float>>;

}  // namespace examples
