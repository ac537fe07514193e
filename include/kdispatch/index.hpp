#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cstdint>

namespace kdispatch {

/// The type of every extent, stride and offset.
using Index = std::int64_t;

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
