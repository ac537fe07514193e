#pragma once

#include <ostream>

#include "kdispatch/base/index.hpp"

namespace kdispatch {

/// How the tiled matmul cuts its work, in tiles of 32 x 32 elements.
/// All zeros asks `best_tile_config`.
struct TileConfig {
  /// The tasks across the output. A grid smaller than the output repeats over it.
  int grid_x = 0;
  /// The tasks down the output.
  int grid_y = 0;
  /// The rows of tiles that one task owns.
  int per_core_m = 0;
  /// The columns of tiles that one task owns.
  int per_core_n = 0;
  /// The tiles of K in one block.
  int in0_block_w = 0;
  /// The height, in tiles, of the part of a task that is finished for one K block before the next
  /// part starts.
  int out_subblock_h = 0;
  /// The width of that part, in tiles.
  int out_subblock_w = 0;

  /// The tasks in the grid, which bound the number of threads.
  constexpr Index num_cores() const { return Index{grid_x} * grid_y; }
  /// The tiles in `out_subblock_h` by `out_subblock_w`.
  constexpr Index dst_tiles() const { return Index{out_subblock_h} * out_subblock_w; }

  /// True if all fields are equal.
  friend constexpr bool operator==(const TileConfig&, const TileConfig&) = default;
};

/// Prints the fields on one line.
inline std::ostream& operator<<(std::ostream& out, const TileConfig& tile) {
  return out << "grid=" << tile.grid_y << 'x' << tile.grid_x << " per_core=" << tile.per_core_m
             << 'x' << tile.per_core_n << " in0_block_w=" << tile.in0_block_w
             << " out_subblock=" << tile.out_subblock_h << 'x' << tile.out_subblock_w;
}

}  // namespace kdispatch
