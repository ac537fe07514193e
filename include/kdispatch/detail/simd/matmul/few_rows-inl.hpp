// The loops around the float tile for few rows against a B that is too large for L2, on AVX-512.
//
// Few rows use B up faster than one prefetch in each step (lookahead-inl.hpp) can bring it. So all
// rows pass over some columns before the next, and together prefetch every cache line that lies
// `block.next.distance` further on.
#ifndef KDISPATCH_FEW_ROWS_INL
#define KDISPATCH_FEW_ROWS_INL

#include "kdispatch/detail/simd/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Issues `Count` prefetches, `gap` bytes apart, in each step. Where several tiles divide the
/// prefetching among them, `gap` is less than a cache line, so each tile covers fewer lines.
template <int Count, bool IntoL1>
struct SpreadPrefetcher {
  std::uintptr_t next;
  Index gap;
  Index step;

  HWY_INLINE void fetch() {
    KDISPATCH_UNROLL
    for (int i = 0; i < Count; ++i) {
      // NOLINTNEXTLINE(*-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(next + i * gap), 0, IntoL1 ? 3 : 2);
    }
    opaque(next += step);
  }
};

/// The last row of tiles may repeat a row.
template <int Rows, int Vectors, class T>
HWY_NOINLINE void run_few_rows(const Block<T>& block, Range cols) {
  constexpr Index span = Vectors * lanes<T>;
  constexpr Index bytes = sizeof(T);
  const bool packed = block.b.panel != width<T>;
  const Index tiles = ceil_div(block.rows, Rows);
  const Index gap = ceil_div(cache_line, tiles);
  // A packed panel is fetched in the order in which it lies, and a raw B as it will be read.
  const Index step = packed ? Vectors * gap : block.b.row * bytes;
  const Index per_tile = Vectors * gap * (packed ? block.depth : 1);
  for (Index col = cols.begin; col < cols.end; col += span) {
    const T* const b = block.b.data + panel_offset(block.b, col);
    Index ahead = block.next.distance;
    if (packed) {
      ahead += col % width<T> * (block.depth - 1);
    } else if (col + ahead >= block.cols) {
      ahead += block.depth * block.b.row - block.cols;
    }
    std::uintptr_t next = reinterpret_cast<std::uintptr_t>(b) + ahead * bytes;
    for (Index row = 0; row < block.rows; row += Rows, next += per_tile) {
      const StridedPlaces<true> places{row, block.rows - 1, block.c.row};
      std::array<const T*, Rows> a;
      KDISPATCH_FOR_ROWS {
        const T* from = block.a.data + places.row(r) * block.a.row;
        a[r] = opaque(from);
      }
      Tile<Tag<T>, Rows, Vectors, false> tile(0);
      if (block.continues) tile.load(block.c.data + col, places);
      tile.template accumulate<TileLoop::Prefetching>(
          a, 0, block.a.col, {b, block.b.row, 0}, block.depth,
          SpreadPrefetcher<Vectors, Vectors == panel_vectors>{next, gap, step});
      tile.finish(block.epilogue, block.c.data, places, col);
    }
  }
}

/// Runs tiles of 7 or 8 rows. On a raw B, tiles of three vectors cover a multiple of six vectors,
/// which leaves an even number for tiles of two. On packed panels, all tiles have two vectors.
template <int Rows, class T>
HWY_INLINE void run_tall_rows(const Block<T>& block, Index cols) {
  const Index threes = block.b.panel != width<T> ? 0 : round_down(cols, 6 * lanes<T>);
  if (threes > 0) run_few_rows<Rows, 3>(block, {0, threes});
  if (threes < cols) run_few_rows<Rows, 2>(block, {threes, cols});
}

/// The first `cols` columns, which are whole panels of four vectors.
template <class T>
HWY_INLINE void multiply_few_rows(const Block<T>& block, Index cols) {
  switch (ceil_div(block.rows, ceil_div(block.rows, narrow_tile_rows))) {
    case 1:
    case 2: return run_few_rows<2, 4>(block, {0, cols});
    case 3:
    case 4: return run_few_rows<4, 4>(block, {0, cols});
    case 5: return run_few_rows<5, 4>(block, {0, cols});
    case 6: return run_few_rows<6, 4>(block, {0, cols});
    case 7: return run_tall_rows<7>(block, cols);
    default: return run_tall_rows<8>(block, cols);
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
