// The size limit of weights that are loaded, imported or saved. A file may claim any extents, and
// checking them against this limit makes the later arithmetic on sizes safe.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "kdispatch/base/index.hpp"

namespace kdispatch::detail {

inline constexpr const char* extent_limit_text =
    "the extents are negative or too large: the limit is 2^48 elements";

/// Extents of 0 count as 1. Within the limit, no product of them and a padding factor overflows.
constexpr bool within_extent_limit(std::initializer_list<Index> extents) {
  Index room = Index{1} << 48;
  for (const Index extent : extents) {
    if (extent < 0 || extent > room) return false;
    room /= std::max<Index>(extent, 1);
  }
  return true;
}

}  // namespace kdispatch::detail
