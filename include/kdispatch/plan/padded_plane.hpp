// The copy of one channel that the planar depthwise kernel reads.
#pragma once

#include "kdispatch/plan/sliding_axis.hpp"

namespace kdispatch::detail {

/// The rows of the tile, whose lanes run along a row. Images are often multiples of 7 high.
inline constexpr int plane_tile_rows = 7;

/// All that whole tiles read. At a stride of 2, a row holds its even columns and then its odd ones.
struct PaddedPlane {
  constexpr PaddedPlane(const SlidingAxis& down, const SlidingAxis& across)
      : rows((round_up(down.output, plane_tile_rows) - 1) * down.stride + down.taps),
        span(round_up(across.output, 16) + round_up(across.taps, 16)),
        pitch(span * across.stride) {}

  constexpr Index elements() const { return rows * pitch; }

  Index rows;
  Index span;  ///< of the columns of one parity
  Index pitch;
};

}  // namespace kdispatch::detail
