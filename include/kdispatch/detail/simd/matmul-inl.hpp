// Covers a block of a product with register tiles.

namespace kdispatch::detail::HWY_NAMESPACE {

/// Tiles of one shape over `rows` and `cols`; with `Edge`, one column of them.
template <class D, int Rows, int Vectors, bool Edge, bool Prefetch = false, class T>
HWY_INLINE void cover(const Block<T>& block, Range rows, Range cols) {
  constexpr Index span = Vectors * lanes_in<D>;
  const auto first_col = static_cast<std::size_t>(cols.begin);
  const Index b_begin = first_col / width<T> * block.b.panel + first_col % width<T>;
  Index next_step = 0;
  if constexpr (Prefetch) next_step = Rows * block.next.share * Index{sizeof(T)} / block.depth;
  for (Index row = rows.begin; row < rows.end; row += Rows) {
    std::array<const T*, Rows> a;
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r) a[r] = block.a.data + (row + r) * block.a.row;
    Index b_at = b_begin;
    for (Index col = cols.begin; col < cols.end;
         col += span, b_at += Vectors / panel_vectors * block.b.panel) {
      Tile<D, Rows, Vectors, Edge> tile(block.start, row, col, cols.size() - span + lanes_in<D>);
      const T* const next = Prefetch ? block.next.panels + b_at + row * block.next.share : nullptr;
      tile.template accumulate<Prefetch>(
          a, block.a.col, {block.b.data + b_at, block.b.row, block.b.panel}, block.depth,
          reinterpret_cast<const char*>(next), next_step);
      tile.finish(block.epilogue, row, col);
      tile.store(block.c.data + row * block.c.row + col, block.c.row);
      if constexpr (Edge) break;
    }
  }
}

template <int Rows, int Vectors, bool Edge, bool Prefetch = false, class T>
HWY_NOINLINE void cover_once(const Block<T>& block, Range rows, Range cols) {
  cover<Tag<T>, Rows, Vectors, Edge, Prefetch>(block, rows, cols);
}

/// Few rows need several panels at once to have 8 independent sums, and so to hide latency.
constexpr int wide_vectors(int rows) {
  if (target_isa == Isa::Scalar || rows * panel_vectors >= 8) return panel_vectors;
  return rows == 1 ? 8 : 2 * panel_vectors;
}

template <int Rows, int Vectors, class T>
HWY_INLINE void cover_edge(const Block<T>& block, Range rows, Range cols) {
  if constexpr (Vectors * lanes<T> < width<T> + (lanes < T >> 1 ? 1 : 0)) {
    if (cols.size() > Vectors * lanes<T>) {
      return cover_edge<Rows, Vectors + 1>(block, rows, cols);
    }
    cover_once<Rows, Vectors, true>(block, rows, cols);
  }
}

/// `rows` is a multiple of `Rows`.
template <int Rows, class T>
HWY_INLINE void cover_rows(const Block<T>& block, Range rows) {
  constexpr int wide = wide_vectors(Rows);
  const Index wide_end = wide > panel_vectors ? round_down(block.cols, wide * lanes<T>) : 0;
  const Index whole_end = round_down(block.cols, width<T>);
  if (wide_end > 0) cover_once<Rows, wide, false>(block, rows, {0, wide_end});
  if (whole_end > wide_end) {
    constexpr bool may_prefetch = Rows >= 4 && lanes < T >> 1;
    if (may_prefetch && block.next.panels != nullptr) {
      cover_once<Rows, panel_vectors, false, may_prefetch>(block, rows, {wide_end, whole_end});
    } else {
      cover_once<Rows, panel_vectors, false>(block, rows, {wide_end, whole_end});
    }
  }
  if (block.cols > whole_end) cover_edge<Rows, 1>(block, rows, {whole_end, block.cols});
}

template <class T>
HWY_INLINE void activate_block(const Block<T>& block) {
  if (block.epilogue.activation <= Activation::Relu) return;
  for (Index row = 0; row < block.rows; ++row) {
    activate_row(&block.c(row, 0), &block.c(row, 0), block.cols, block.epilogue.activation);
  }
}

template <class T>
void multiply(const Block<T>& block) {
  // A last tile of 1 to 3 rows would wait on latency, so it borrows from the one before: 8 is 4
  // + 4.
  Index tail = block.rows % tile_rows;
  if (tail > 0 && tail < 4 && block.rows > tile_rows) tail += tile_rows;
  Index row = block.rows - tail;
  if (row > 0) cover_rows<tile_rows>(block, {0, row});
  while (row < block.rows) {
    const Index left = block.rows - row;
    const Range rows{row, row + (left > tile_rows ? (left + 1) / 2 : left)};
    switch (rows.size()) {
      case 1: cover_rows<1>(block, rows); break;
      case 2: cover_rows<2>(block, rows); break;
      case 3: cover_rows<3>(block, rows); break;
      case 4: cover_rows<4>(block, rows); break;
      default: cover_rows<5>(block, rows);
    }
    row = rows.end;
  }
  activate_block(block);
}

/// Four rows at a time; past the edge, the last row again.
template <class T>
HWY_INLINE void cover_tiny(Index m, Index n, Index k, Matrix<const T> a, const T* b, Index b_row,
                           Matrix<T> c) {
  constexpr int count = 4;
  for (Index row = 0; row < m; row += count) {
    std::array<Index, count> rows;
    std::array<const T*, count> from;
    KDISPATCH_UNROLL
    for (int r = 0; r < count; ++r) {
      rows[r] = std::min(row + r, m - 1);
      from[r] = a.data + rows[r] * a.row;
    }
    Tile<Tag<T>, count, 1, true> tile({}, 0, 0, n);
    tile.template accumulate<false>(from, a.col, {b, b_row, 0}, k);
    KDISPATCH_UNROLL
    for (int r = 0; r < count; ++r) tile.store_row(r, c.data + rows[r] * c.row);
  }
}

template <class T>
void multiply_tiny(const T* a, const T* b, T* c, const TinyShape& shape) {
  const auto& [m, n, k, a_row, a_col, b_row, c_row] = shape;
  // With a constant width, the edge's branches fold away.
  constexpr Index half = std::max<Index>(lanes<T> / 2, 1);
  if (n == half) return cover_tiny<T>(m, half, k, {a, a_row, a_col}, b, b_row, {c, c_row});
  cover_tiny<T>(m, n, k, {a, a_row, a_col}, b, b_row, {c, c_row});
}

/// Columns [Begin, End) of a static product, in tiles of `Vectors` and as many rows as then fit.
template <class D, Index M, Index Begin, Index End, int Vectors, class T>
HWY_INLINE void cover_static(const Block<T>& block) {
  constexpr bool edge = (End - Begin) % lanes_in<D> != 0;
  constexpr Index most_rows = std::min((registers - 1 - Vectors) / Vectors, 8);
  constexpr Index tiles = ceil_div(M, most_rows);
  constexpr int rows = static_cast<int>(M / tiles);
  constexpr Index taller_end = M % tiles * (rows + 1);
  if constexpr (taller_end > 0) {
    cover<D, rows + 1, Vectors, edge>(block, {0, taller_end}, {Begin, End});
  }
  cover<D, rows, Vectors, edge>(block, {taller_end, M}, {Begin, End});
}

/// A dense product with every loop bound, stride and edge resolved when compiling.
template <Index M, Index N, Index K, class T, class... OptionalEpilogue>
void multiply_static(const T* a, const T* b, T* c, const OptionalEpilogue&... epilogue) {
  using D = hn::CappedTag<T, std::bit_ceil(static_cast<std::size_t>(N))>;
  constexpr Index panel = panel_vectors * lanes_in<D>;
  // The last tile takes one vector more than a panel rather than leave it alone.
  constexpr Index rest =
      N % panel + (N > panel && N % panel > 0 && N % panel <= lanes_in<D> ? panel : 0);
  const Block<T> block{.rows = M,
                       .cols = N,
                       .depth = K,
                       .a = {a, K, 1},
                       .b = {b, N, panel},
                       .c = {c, N, 1},
                       .epilogue = {epilogue...}};
  if constexpr (N > rest) cover_static<D, M, 0, N - rest, panel_vectors>(block);
  if constexpr (rest > 0) cover_static<D, M, N - rest, N, ceil_div(rest, lanes_in<D>)>(block);
  if constexpr (sizeof...(epilogue) > 0) activate_block(block);
}

template <class T>
inline constexpr MatmulKernels<T> matmul_table{lanes<T>, width<T>, multiply<T>,    multiply_tiny<T>,
                                               dot<T>,   sweep<T>, copy_matrix<T>, pack_panels<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
