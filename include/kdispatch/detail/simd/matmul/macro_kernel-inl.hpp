// Picks the register tiles that cover a block. Each kind of block has a `cover_once` of its own,
// which runs tiles of one shape.

namespace kdispatch::detail::HWY_NAMESPACE {

/// As an argument, it lets a call find the overloads that this target declares later.
struct ThisTarget {};

/// Few rows take several panels at once, to have enough independent sums to hide latency.
constexpr int wide_vectors(int rows) {
  if (rows > (is_fallback ? 1 : wide_tile_rows)) return panel_vectors;
  return rows == 1 ? 8 : 2 * panel_vectors;
}

/// Fewer columns than `Most` vectors hold.
template <class T, int Rows, int Vectors, int Most, class AnyBlock>
HWY_INLINE void cover_edge(const AnyBlock& block, Range rows, Range cols) {
  if constexpr (Vectors < Most || (Vectors == Most && lanes < T >> 1)) {
    if (cols.size() > Vectors * lanes<T>)
      return cover_edge<T, Rows, Vectors + 1, Most>(block, rows, cols);
    cover_once<Rows, Vectors, true>(ThisTarget{}, block, rows, cols);
  }
}

/// `rows` is a multiple of `Rows`.
template <class T, int Rows, class AnyBlock>
HWY_INLINE void cover_rows(const AnyBlock& block, Range rows) {
  constexpr bool plain = requires { AnyBlock::has_only_panel_tiles; };
  constexpr int wide = plain ? panel_vectors : wide_vectors(Rows);
  constexpr bool may_prefetch = !plain && Rows > wide_tile_rows && !is_fallback;
  const Range wide_cols{0, wide > panel_vectors ? round_down(block.cols, wide * lanes<T>) : 0};
  const Range cols{wide_cols.end, round_down(block.cols, width<T>)};
  if (!wide_cols.empty()) cover_once<Rows, wide, false>(ThisTarget{}, block, rows, wide_cols);
  if (!cols.empty()) {
    if (may_prefetch && (block.next.panels != nullptr || block.next.rows_of_a) && block.depth > 0) {
      cover_once<Rows, panel_vectors, false, may_prefetch>(ThisTarget{}, block, rows, cols);
    } else {
      cover_once<Rows, panel_vectors, false>(ThisTarget{}, block, rows, cols);
    }
  }
  if (block.cols > cols.end)
    cover_edge<T, Rows, 1, panel_vectors>(block, rows, {cols.end, block.cols});
}

/// The rows from `first` on.
template <class T, class AnyBlock>
HWY_INLINE void cover_block(const AnyBlock& block, Index first) {
  // A last tile of 1 to 3 rows would wait on latency, so it borrows from the one before: 8 is 4
  // + 4.
  Index tail = (block.rows - first) % tile_rows;
  if (!is_fallback && tail > 0 && tail < 4 && block.rows - first > tile_rows) tail += tile_rows;
  Index row = block.rows - tail;
  if (row > first) cover_rows<T, tile_rows>(block, {first, row});
  if constexpr (is_fallback) {
    cover_rows<T, 1>(block, {row, block.rows});
  } else {
    while (row < block.rows) {
      const Index left = block.rows - row;
      const Range rows{row, row + (left > tile_rows ? (left + 1) / 2 : left)};
      switch (rows.size()) {
        case 1: cover_rows<T, 1>(block, rows); break;
        case 2: cover_rows<T, 2>(block, rows); break;
        case 3: cover_rows<T, 3>(block, rows); break;
        case 4: cover_rows<T, 4>(block, rows); break;
        default: cover_rows<T, 5>(block, rows);
      }
      row = rows.end;
    }
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
