// The loops around the low-precision tile (lowp_tile-inl.hpp).
//
// A block's rows are cut evenly into tiles of at most `mr`, so no tile is much lower than the
// others. Each row of tiles passes over all the columns, and prefetches its share of what comes
// next.
#ifndef KDISPATCH_LOWP_MULTIPLY_INL
#define KDISPATCH_LOWP_MULTIPLY_INL

#include <cassert>

#include "kdispatch/detail/simd/matmul/lowp_rows-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Cuts the rows evenly into tiles, which gives at most two heights. Calls `body(height, rows)` for
/// each, with the height as a constant and all the rows that take it.
template <int Mr, class Body, int... Height>
HWY_INLINE void for_each_tile_height(Index rows, const Body& body,
                                     std::integer_sequence<int, Height...> /*all*/ = {}) {
  if constexpr (sizeof...(Height) == 0) {
    for_each_tile_height<Mr>(rows, body, std::make_integer_sequence<int, Mr>());
  } else if (rows > 0) {
    const Index tiles = ceil_div(rows, Mr);
    Index height = tiles > 1 ? ceil_div(rows, tiles) : rows;
    for (Range part{0, (rows - tiles * (height - 1)) * height}; !part.empty();
         part = {part.end, rows}, --height)
      ((height == Height + 1 ? body(std::integral_constant<int, Height + 1>(), part) : void()),
       ...);
  }
}

/// Calls `body(height, first)` for each of those rows of tiles.
template <int Mr, class Body>
HWY_INLINE void for_each_tile_row(Index rows, const Body& body) {
  for_each_tile_height<Mr>(rows, [&](auto height, Range part) KDISPATCH_LAMBDA {
    for (Index row = part.begin; row < part.end; row += height) body(height, row);
  });
}

/// The vectors of a tile that is `rows` high, where the full one is `nr` wide. One or two rows take
/// more, to hide latency and to read several streams of B.
constexpr int vectors_of_tile(int rows, int nr, int most = 8) {
  if (is_fallback || rows > 2) return nr / static_cast<int>(lanes<float>);
  return rows == 1 ? most : 4;
}

/// Where a row of tiles starts to prefetch B, and how far it moves on with each group.
struct PrefetchShare {
  HWY_INLINE PrefetchShare(const LowpBlock& block, const BlockWalk& walk, Index row, Index rows) {
    const Index sharers = block.shares_ahead ? block.rows : rows;
    first = walk.first_group + block.ahead + (block.shares_ahead ? walk.bytes * row / sharers : 0);
    step = ceil_div(walk.bytes * rows, walk.runs * walk.run_groups * sharers);
  }

  Index first;
  Index step;
};

template <class Codec, int Rows, int Nr>
HWY_NOINLINE void run_lowp_tiles(const LowpBlock& block_arg, const BlockWalk& walk_arg, Index row) {
  using Sums = LowpTile<Codec, Rows, vectors_of_tile(Rows, Nr, decodes_exactly<Codec> ? 4 : 8)>;
  const LowpBlock block = block_arg;
  const BlockWalk walk = walk_arg;
  const PrefetchShare ahead(block, walk, row, Rows);
  const typename Sums::Cursor start{0, walk.first_group, ahead.first, ahead.step};
  const Index apart = ceil_div(block.cols, Sums::streams * Sums::stream_cols) * Sums::stream_cols;
  for (Index col = 0; col < apart; col += Sums::stream_cols) {
    Sums tile(block, walk.panel_bytes, row, col, apart);
    if constexpr (decodes_exactly<Codec>) {
      tile.sum_exact(block, walk, start);
    } else {
      tile.sum_plain(block, start, walk.runs * walk.run_groups);
    }
  }
}

template <class Codec, int Mr, int Nr>
void multiply_lowp(const LowpBlock& block) {
  assert(!block.ks.empty() && block.ks.size() % block.layout->run() == 0);
  const BlockWalk walk(*block.layout, block.ks);
  for_each_tile_row<Mr>(block.rows, [&](auto height, Index row) KDISPATCH_LAMBDA {
    run_lowp_tiles<Codec, height(), Nr>(block, walk, row);
  });
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
