// The geometry of Winograd's F(4x4, 3x3), which the planner, the packing and the kernels share.
#pragma once

#include "kdispatch/base/index.hpp"

namespace kdispatch::detail {

/// The sides of an input tile and of an output tile.
inline constexpr int winograd_in = 6;
inline constexpr int winograd_out = 4;
/// The elements of a transformed tile, and the pixels of an output tile.
inline constexpr Index winograd_points = Index{winograd_in} * winograd_in;
inline constexpr Index winograd_pixels = Index{winograd_out} * winograd_out;

}  // namespace kdispatch::detail
