// The geometry that the planner, the packing and the kernels of convolution share: the tiles of
// Winograd's F(4x4, 3x3), and the copy of one channel that the planar depthwise kernel reads.
#pragma once

#include "kdispatch/plan/sliding_axis.hpp"

namespace kdispatch::detail {

/// The sides of Winograd's input tile and output tile.
inline constexpr int winograd_in = 6;
inline constexpr int winograd_out = 4;
/// The elements of a transformed tile, and the pixels of an output tile.
inline constexpr Index winograd_points = Index{winograd_in} * winograd_in;
inline constexpr Index winograd_pixels = Index{winograd_out} * winograd_out;

/// The rows of the planar kernel's register tile. Images' heights are often multiples of 7.
inline constexpr int plane_tile_rows = 7;

/// The extents of the zero-padded copy, which holds everything that whole register tiles read. At
/// stride 2, a row holds its even columns and then its odd ones, so that every load is contiguous.
struct PaddedPlane {
  constexpr PaddedPlane(const SlidingAxis& down, const SlidingAxis& across)
      : rows((round_up(down.output, plane_tile_rows) - 1) * down.stride + down.taps),
        span(round_up(across.output, 16) + round_up(across.taps, 16)),
        pitch(span * across.stride) {}

  constexpr Index elements() const { return rows * pitch; }

  Index rows;
  Index span;  ///< the elements of a row, or at stride 2 of its even half
  Index pitch;
};

}  // namespace kdispatch::detail
