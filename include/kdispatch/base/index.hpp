#pragma once

#include <cstdint>

namespace kdispatch {

/// The type of every extent, stride and offset.
using Index = std::int64_t;

}  // namespace kdispatch
