// The macro-kernel: covers a block of any size with register tiles.
//
// Most of a block takes the full tile. Other shapes take the last rows and columns, and products of
// few rows. Each shape costs compile time in every file that calls it, so there are few, and fewer
// still on the scalar and SSE4 targets (`is_fallback`).
//
// The caller gives a `Loop`, whose `run<Rows, Vectors, Edge>(block, rows, cols)` runs tiles of one
// shape. With `Edge`, `cols` is only one tile wide, and the tile's last vector may be partial. If
// `Loop::has_all_heights` is false, the rows and columns that remain take a smaller set of shapes.
#ifndef KDISPATCH_MACRO_KERNEL_INL
#define KDISPATCH_MACRO_KERNEL_INL

#include "kdispatch/detail/simd/instructions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// True if a tile of this height can also take fewer rows, by repeating the last one. That holds
/// for 4 and 8. Any other tile must be given a multiple of its height.
constexpr bool clamps_rows(int rows) { return rows % 4 == 0; }

/// True if a tile of this shape has a prefetching loop beside its plain one. It must be one panel
/// wide, and taller than the tiles that take several panels.
constexpr bool may_prefetch(int rows, int vectors) {
  return !is_fallback && rows > wide_tile_rows && vectors == panel_vectors;
}

/// True if a tile of this shape also has an unrolled loop. That loop needs the multiply-add in
/// inline assembly (`has_assembly_fma`), which only AVX2 and AVX-512 have.
template <class T>
constexpr bool unrolls(int rows, int vectors) {
  return has_assembly_fma && sizeof(T) == 4 && may_prefetch(rows, vectors) && rows > 4;
}

/// Covers columns that are one tile wide with tiles of `narrow_tile_rows` (8) rows. A remainder of
/// 5 to 7 rows takes one more such tile, and one of 1 to 4 rows takes a tile of 4.
template <class Loop, int Vectors, class AnyBlock>
HWY_INLINE void run_narrow_tiles(const AnyBlock& block, Range rows, Range cols) {
  if constexpr (!is_fallback) {
    const Index tall_rows = std::min(round_down(rows.size() + 3, narrow_tile_rows), rows.size());
    if (tall_rows > 0)
      Loop::template run<narrow_tile_rows, Vectors, true>(block, rows.from(rows.begin, tall_rows),
                                                          cols);
    rows.begin += tall_rows;
  }
  if (!rows.empty()) Loop::template run<4, Vectors, true>(block, rows, cols);
}

/// Covers columns that need not be whole panels, with tiles up to half a panel wide. If that would
/// leave one vector over, a wider tile takes all the columns, since a tile of one vector is slow.
template <class Loop, class T, class AnyBlock>
HWY_INLINE void run_edge(const AnyBlock& block, Range rows, Range cols) {
  constexpr int half = panel_vectors / 2;
  if constexpr (half > 1 && Loop::has_all_heights) {
    if (ceil_div(cols.size(), lanes<T>) == 3) return run_narrow_tiles<Loop, 3>(block, rows, cols);
  }
  if constexpr (half == 1 && Loop::has_all_heights && !is_fallback) {
    if (cols.size() > lanes<T>) {
      const Range tall = rows.from(rows.begin, round_down(rows.size(), tile_rows));
      if (!tall.empty()) Loop::template run<tile_rows, 2, true>(block, tall, cols);
      if (tall.end < rows.end) Loop::template run<4, 2, true>(block, {tall.end, rows.end}, cols);
      return;
    }
  }
  for (; !cols.empty(); cols.begin += half * lanes<T>) {
    const Range part = cols.from(cols.begin, half * lanes<T>);
    if (half > 1 && part.size() > lanes<T>) {
      run_narrow_tiles<Loop, half>(block, rows, part);
    } else {
      run_narrow_tiles<Loop, 1>(block, rows, part);
    }
  }
}

/// Few rows take several panels at once, to have enough independent sums to hide latency.
template <class Loop, class T, int Rows, class AnyBlock>
HWY_INLINE void run_wide_tiles(const AnyBlock& block, Range rows, Index cols) {
  constexpr int vectors = Rows == 1 ? 8 : 2 * panel_vectors;
  const Range rest{round_down(cols, vectors * lanes<T>), cols};
  if (rest.begin > 0) Loop::template run<Rows, vectors, false>(block, rows, {0, rest.begin});
  if (rest.empty()) return;
  if constexpr (is_fallback) {
    run_edge<Loop, T>(block, rows, rest);
  } else {
    Loop::template run<Rows == 3 ? 4 : 1, panel_vectors, false>(block, rows, rest);
  }
}

/// Covers the first `cols` columns, which are whole panels.
template <class Loop, class T, class AnyBlock>
HWY_INLINE void run_panels(const AnyBlock& block, Range rows, Index cols) {
  // A last tile of 1 to 3 rows has too few sums to hide the latency of a multiply-add. So its rows
  // join those of the last full tile, and are divided again among smaller tiles.
  Index tail = rows.size() % tile_rows;
  if (!is_fallback && tail > 0 && tail < 4 && rows.size() > tile_rows) tail += tile_rows;
  if (tail < rows.size())
    Loop::template run<tile_rows, panel_vectors, false>(block, {rows.begin, rows.end - tail},
                                                        {0, cols});
  rows.begin = rows.end - tail;
  if constexpr (!Loop::has_all_heights) {
    if (tail > 0) Loop::template run<4, panel_vectors, false>(block, rows, {0, cols});
  } else if constexpr (is_fallback) {
    if (tail > 0) run_wide_tiles<Loop, T, 1>(block, rows, cols);
  } else {
    while (!rows.empty()) {
      const Range some =
          rows.from(rows.begin, rows.size() > tile_rows ? (rows.size() + 1) / 2 : tile_rows);
      switch (some.size()) {
        case 1: run_wide_tiles<Loop, T, 1>(block, some, cols); break;
        case 2: run_wide_tiles<Loop, T, 2>(block, some, cols); break;
        case 3: run_wide_tiles<Loop, T, 3>(block, some, cols); break;
        case 4: Loop::template run<4, panel_vectors, false>(block, some, {0, cols}); break;
        default: Loop::template run<5, panel_vectors, false>(block, some, {0, cols});
      }
      rows.begin = some.end;
    }
  }
}

template <class Loop, class T, class AnyBlock>
HWY_INLINE void run_tiles(const AnyBlock& block) {
  const Index whole = round_down(block.cols, width<T>);
  if (whole > 0) run_panels<Loop, T>(block, {0, block.rows}, whole);
  run_edge<Loop, T>(block, {0, block.rows}, {whole, block.cols});
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
