// The copy of one channel that the planar depthwise kernel reads.
#pragma once

#include "kdispatch/plan/sliding_axis.hpp"

namespace kdispatch::detail {

/// The rows of the kernel's register tile. The heights of images are often multiples of 7.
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
