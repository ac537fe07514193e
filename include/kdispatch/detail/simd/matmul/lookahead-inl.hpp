// Spreads the prefetching of the next block over the tiles of this one. A burst of prefetches would
// stall the loads of the tile, so each tile fetches at most one cache line in a step of K, and the
// tiles together cover the next panels of B, or the next rows of A.
#ifndef KDISPATCH_LOOKAHEAD_INL
#define KDISPATCH_LOOKAHEAD_INL

#include "kdispatch/detail/simd/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Where each tile starts to prefetch, and how it moves on. Distances are in bytes.
template <class T>
struct Lookahead {
  bool in_each_step = false;  ///< or else in each turn of the unrolled loop
  const T* first = nullptr;
  Index per_row = 0;
  Index per_tile = 0;
  Index last_tile = 0;
  Index step = 0;
  /// If positive, a tile's prefetches wrap around within this many bytes. With a `step` of just
  /// over `wrap_bytes / n`, they visit n streams in turn, a little further along in each round.
  Index wrap_bytes = 0;
  /// If positive, this is the row stride of a raw B. The offset `row * per_row` is rounded down to
  /// a multiple of it, so that the prefetches stay in the intended columns.
  Index row_stride = 0;

  /// With nothing to fetch, it stays at `idle`.
  HWY_INLINE Prefetcher start(Index row, Index tile, const T* idle) const {
    if (first == nullptr) return {reinterpret_cast<std::uintptr_t>(idle)};
    const std::uintptr_t run =
        reinterpret_cast<std::uintptr_t>(first) + std::min(tile, last_tile) * per_tile +
        (row_stride > 0 ? round_down(row * per_row, row_stride) : row * per_row);
    return {run, step, wrap_bytes > 0 ? run + wrap_bytes : ~std::uintptr_t{0}, wrap_bytes};
  }
};

// These two are for rows of `tiles` tiles, each `rows` high.

template <class T>
HWY_NOINLINE Lookahead<T> next_panels(const Block<T>& block, Index rows, Index tiles,
                                      bool unrolled) {
  constexpr Index bytes = sizeof(T);
  const Index share = block.next.share * bytes;
  const Index streams = block.next.streams;
  const Index stride = block.b.row * bytes;
  if (block.b.row > width<T> && streams == 1) {
    // The next block is a range of columns of a raw B. Its rows are divided among the rows of
    // tiles. Each tile cycles over those rows, and prefetches one panel's width of each.
    constexpr Index span = width<T> * bytes;
    return {true,
            block.next.panels,
            share,
            span,
            tiles,
            stride + ceil_div(span, block.depth),
            round_up(rows * share, stride),
            stride};
  }
  // Each packed panel is contiguous, and is prefetched by one column of tiles. Whole rows of a raw
  // B form a single contiguous range, which is divided among all the tiles.
  const bool shared = block.b.row != width<T>;
  const Index of_tile = rows * share / (shared ? tiles : 1);
  const Index wrap_bytes = streams > 1 ? share * block.rows : 0;
  const Index period = prefetch_period(unrolled, of_tile / block.depth);
  return {period == 1,     block.next.panels,
          share / streams, shared ? of_tile / streams : block.b.panel * bytes,
          tiles,           ceil_div(wrap_bytes + period * of_tile / block.depth, streams),
          wrap_bytes};
}

/// Makes each row of tiles prefetch the rows of A that the next one reads. If those rows have no
/// gaps between them, the tiles divide their bytes evenly. Otherwise each tile prefetches one row,
/// or cycles over all of them if it is the only tile.
template <class T>
HWY_NOINLINE Lookahead<T> next_rows(const Block<T>& block, Index rows, Index tiles, bool unrolled) {
  constexpr Index bytes = sizeof(T);
  const T* const below = block.a.data + rows * block.a.row;
  const Index stride = block.a.row * bytes;
  const bool one_run = block.a.row == block.depth;
  // A lone tile prefetches four cache lines behind the column that it reads. Otherwise, at a
  // power-of-two stride, the prefetched lines and those in use would all map to one set of L1.
  if (tiles == 1 && block.a.row > block.depth)
    return {true, below - 4 * cache_line / bytes, stride, 0, 0, stride + bytes, rows * stride};
  const Index per_step = one_run ? ceil_div(rows * bytes, tiles) : bytes;
  const Index period = prefetch_period(unrolled, per_step);
  return {period == 1,
          below,
          stride,
          one_run ? per_step * block.depth : stride,
          one_run ? tiles : rows - 1,
          period * per_step};
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
