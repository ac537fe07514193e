// The loops around the float tile (tile-inl.hpp), and the table of matmul's kernels for floats and
// doubles.
//
// There are three entries. `multiply` takes any block, with an epilogue and prefetching.
// `multiply_tiny` takes a product at most one vector wide, with no set-up. `multiply_static` takes
// extents known when compiling.
#ifndef KDISPATCH_MULTIPLY_INL
#define KDISPATCH_MULTIPLY_INL

#include "kdispatch/detail/simd/copy-inl.hpp"
#include "kdispatch/detail/simd/matmul/dot-inl.hpp"
#include "kdispatch/detail/simd/matmul/few_rows-inl.hpp"
#include "kdispatch/detail/simd/matmul/lookahead-inl.hpp"
#include "kdispatch/detail/simd/matmul/macro_kernel-inl.hpp"
#include "kdispatch/detail/simd/matmul/sweep-inl.hpp"
#include "kdispatch/detail/simd/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

struct BlockLoop {
  static constexpr bool has_all_heights = true;

  template <int Rows, int Vectors, bool Edge, class T>
  static HWY_INLINE void run(const Block<T>& block, Range rows, Range cols) {
    if constexpr (may_prefetch(Rows, Vectors) || Rows == narrow_tile_rows) {
      if (block.depth >= least_prefetched_depth || block.next.panels != nullptr)
        return run_long<Rows, Vectors, Edge>(block, rows, cols);
    }
    run_with<TileLoop::Plain, Rows, Vectors, Edge>(block, rows, cols);
  }

 private:
  template <int Rows, int Vectors, bool Edge, class T>
  static HWY_NOINLINE void run_long(const Block<T>& block, Range rows, Range cols) {
    constexpr bool may_unroll = !Edge && unrolls<T>(Rows, Vectors);
    const bool unrolled = may_unroll && block.b.row == width<T> && block.apart == 1 &&
                          block.depth % unrolled_steps == 0;
    Lookahead<T> ahead;
    if (block.depth > 0 && ((!Edge && block.next.panels != nullptr) || block.next.rows_of_a))
      ahead = (block.next.rows_of_a
                   ? next_rows<T>
                   : next_panels<T>)(block, Rows, Edge ? 1 : cols.size() / width<T>, unrolled);
    if (ahead.in_each_step || (!Edge && block.apart > 1))
      return run_with<TileLoop::Prefetching, Rows, Vectors, Edge>(block, rows, cols, ahead);
    if constexpr (may_unroll) {
      if (unrolled)
        return run_with<TileLoop::Unrolled, Rows, Vectors, Edge>(block, rows, cols, ahead);
    }
    run_with<TileLoop::Plain, Rows, Vectors, Edge>(block, rows, cols);
  }

  /// A function for each loop. Where two meet, GCC spills sums.
  template <TileLoop Loop, int Rows, int Vectors, bool Edge, class T, class... OptionalLookahead>
  static HWY_NOINLINE void run_with(const Block<T>& block, Range rows, Range cols,
                                    const OptionalLookahead&... ahead) {
    constexpr Index span = Vectors * lanes<T>;
    constexpr bool has_streams = !Edge && (Loop == TileLoop::Prefetching || Rows <= wide_tile_rows);
    const Index edge = cols.size() - span + lanes<T>;
    const Index b_begin = panel_offset(block.b, cols.begin);
    const bool prefetches_c = !Edge && Loop != TileLoop::Plain && block.depth >= 128;
    const Index apart = has_streams ? block.apart : 1;
    const Index streams = apart > 1 ? block.depth / apart : block.depth;
    const Index longer = block.depth - streams * apart;
    for (Index row = rows.begin; row < rows.end; row += Rows) {
      const StridedPlaces<clamps_rows(Rows)> places{row, rows.end - 1, block.c.row};
      std::array<const T*, Rows> a;
      KDISPATCH_FOR_ROWS {
        const T* from = block.a.data + places.row(r) * block.a.row;
        a[r] = opaque(from);
      }
      Index b_at = b_begin;
      for (Index col = cols.begin; col < cols.end;
           col += span, b_at += Vectors / panel_vectors * block.b.panel) {
        Tile<Tag<T>, Rows, Vectors, Edge> tile(edge);
        if (prefetches_c) {
          KDISPATCH_FOR_ROWS prefetch_run(block.c.data + col + places.offset(r), span);
        }
        if (block.continues) tile.load(block.c.data + col, places);
        const T* const b = block.b.data + b_at;
        Index first = 0;
        do {
          tile.template accumulate<Loop>(
              a, first * block.a.col, apart * block.a.col,
              {b + first * block.b.row, apart * block.b.row, block.b.panel},
              streams + (first < longer ? 1 : 0), ahead.start(row, col / span, b)...);
        } while (has_streams && ++first < apart);
        tile.finish(block.epilogue, block.c.data, places, col);
        if constexpr (Edge) break;
      }
    }
  }
};

template <class T>
HWY_INLINE void activate_block(const Block<T>& block) {
  activate_stored_rows(block.c, block.rows, block.cols, block.epilogue.activation);
}

template <class T>
void multiply(const Block<T>& block) {
  assert(block.cols <= 1 || block.c.col == 1);
  if constexpr (target_isa == Isa::Avx512) {
    if (block.next.distance > 0) {
      const Index whole = round_down(block.cols, width<T>);
      multiply_few_rows(block, whole);
      run_edge<BlockLoop, T>(block, {0, block.rows}, {whole, block.cols});
      return activate_block(block);
    }
  }
  run_tiles<BlockLoop, T>(block);
  activate_block(block);
}

/// With an `Edge`, rows past the last repeat it. Without, there are at least `Rows`, which are as
/// wide as `D`, and the last tile steps back over the one before.
template <class D, int Rows, bool Edge, class T>
HWY_NOINLINE void run_tiny_tiles(const T* a, const T* b, T* c, const TinyShape& shape) {
  for (Index top = 0; top < shape.m; top += Rows) {
    const Index row = Edge ? top : std::min(top, shape.m - Rows);
    const StridedPlaces<Edge> places{0, shape.m - 1 - row, shape.c_row};
    std::array<const T*, Rows> from;
    KDISPATCH_FOR_ROWS from[r] = a + row * shape.a_row + places.row(r) * shape.a_row;
    Tile<D, Rows, 1, Edge> tile(shape.n);
    tile.accumulate(from, 0, shape.a_col, {b, shape.b_row, 0}, shape.k);
    tile.finish({}, c + row * shape.c_row, places, 0);
  }
}

/// A width that is a whole vector of some size needs no mask.
template <class T, std::size_t Cols = lanes<T>>
void multiply_tiny(const T* a, const T* b, T* c, const TinyShape& shape) {
  assert(shape.n <= lanes<T>);
  if constexpr (Cols >= 4 && !is_fallback) {
    constexpr int rows = std::min<int>(Cols, narrow_tile_rows);
    if (shape.n != Cols || shape.m < rows) return multiply_tiny<T, Cols / 2>(a, b, c, shape);
    run_tiny_tiles<TagOfAtMost<T, Cols>, rows, false>(a, b, c, shape);
  } else {
    run_tiny_tiles<Tag<T>, 4, true>(a, b, c, shape);
  }
}

/// Tiles of one shape over `rows` and `cols` of a static product.
template <class D, int Rows, int Vectors, bool Edge, class T>
HWY_INLINE void run_static_tiles(const Block<T>& block, Range rows, Range cols) {
  constexpr Index span = Vectors * lanes_in<D>;
  for (Index row = rows.begin; row < rows.end; row += Rows) {
    std::array<const T*, Rows> a;
    KDISPATCH_FOR_ROWS a[r] = block.a.data + (row + r) * block.a.row;
    for (Index col = cols.begin; col < cols.end; col += span) {
      Tile<D, Rows, Vectors, Edge> tile(cols.size() - span + lanes_in<D>);
      tile.accumulate(a, 0, 1, {block.b.data + col, block.b.row, block.b.panel}, block.depth);
      tile.finish(block.epilogue, block.c.data, StridedPlaces<false>{row, 0, block.c.row}, col);
    }
  }
}

/// Columns [Begin, End) of a static product, in tiles of `Vectors` and as many rows as then fit.
template <class D, Index M, Index Begin, Index End, int Vectors, class T>
HWY_INLINE void run_static_columns(const Block<T>& block) {
  constexpr bool edge = (End - Begin) % lanes_in<D> != 0;
  constexpr Index most_rows = std::min((registers - 1 - Vectors) / Vectors, 8);
  constexpr Index tiles = ceil_div(M, most_rows);
  constexpr int rows = static_cast<int>(M / tiles);
  constexpr Index taller_end = M % tiles * (rows + 1);
  if constexpr (taller_end > 0) {
    run_static_tiles<D, rows + 1, Vectors, edge>(block, {0, taller_end}, {Begin, End});
  }
  run_static_tiles<D, rows, Vectors, edge>(block, {taller_end, M}, {Begin, End});
}

/// A dense product with every loop bound, stride and edge resolved when compiling.
template <Index M, Index N, Index K, class T, class... OptionalEpilogue>
void multiply_static(const T* a, const T* b, T* c, const OptionalEpilogue&... epilogue) {
  using D = TagOfAtMost<T, std::bit_ceil(static_cast<std::size_t>(N))>;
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
  if constexpr (N > rest) run_static_columns<D, M, 0, N - rest, panel_vectors>(block);
  if constexpr (rest > 0) run_static_columns<D, M, N - rest, N, ceil_div(rest, lanes_in<D>)>(block);
  if constexpr (sizeof...(epilogue) > 0) activate_block(block);
}

template <class T>
bool is_finite_row(const T* x, Index count) {
  return std::isfinite(largest_magnitude<T>(x, count, 0));
}

template <class T>
inline constexpr SumKernels<T> output_table{nullptr, nullptr, copy_matrix<T>, finish_sums<T>,
                                            is_finite_row<T>};

template <class T>
inline constexpr MatmulKernels<T> matmul_table{
    {dot<T>, sweep<T>, copy_matrix<T>, finish_sums<T>, is_finite_row<T>},
    lanes<T>,
    width<T>,
    multiply<T>,
    multiply_tiny<T>,
    pack_panels<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
