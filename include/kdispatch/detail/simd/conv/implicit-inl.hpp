// The micro-kernel of the implicit GEMM. It is matmul's register tile, of mr pixels by nr output
// channels, with two changes that make im2col needless. Each row of A starts at a pixel's own
// offset in the image, and the loop over k walks a list of contiguous segments, at most one for
// each valid tap. Each sum is one chain of multiply-adds.
#ifndef KDISPATCH_IMPLICIT_INL
#define KDISPATCH_IMPLICIT_INL

#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/simd/matmul/macro_kernel-inl.hpp"
#include "kdispatch/detail/simd/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// A channelwise tile reads one cache line of each pixel in turn, which the hardware prefetcher
/// cannot follow. So each tile prefetches as many bytes as it uses, further on and in address
/// order.
template <class T>
HWY_INLINE void prefetch_pixels(const GatherBlock<T>& block, Pixel first, Index col, Index span) {
  if (!block.prefetches_pixels || block.segment_count == 0) return;
  const Index ahead = 1024 + col * tile_rows;
  prefetch_run(block.x + first.in + block.segments[block.segment_count - 1].in + ahead,
               tile_rows * span);
  prefetch_run(block.y + first.out + ahead, tile_rows * span);
}

/// Prefetches the inputs of the next `Rows` pixels, for a shallow filter on a large image. The
/// tiles across the output channels each prefetch an equal part.
template <int Rows, class T>
HWY_INLINE void prefetch_inputs(const GatherBlock<T>& block, const Pixel* next, Index col,
                                Index span) {
  if (block.segment_count == 0) return;
  const Segment& last = block.segments[block.segment_count - 1];
  const Index per_col = ceil_div(last.depth, block.cols);
  KDISPATCH_FOR_ROWS prefetch_run(block.x + next[r].in + last.in + col * per_col, span * per_col);
}

/// The pixels of a register tile. With `Clamps`, rows past `last` repeat that pixel.
template <bool Clamps>
struct PixelPlaces {
  const Pixel* first;
  Index last;

  HWY_INLINE const Pixel& pixel(int r) const {
    return first[Clamps ? std::min<Index>(r, last) : r];
  }
  HWY_INLINE Index offset(int r) const { return pixel(r).out; }
  HWY_INLINE static bool has(int /*r*/) { return true; }
};

/// The pixels of a rectangular output tile, `Cols` to a row. With `Guarded`, only `rows` by `cols`
/// of them exist.
template <int Cols, bool Guarded>
struct GridPlaces {
  Index first;
  Index row_stride;
  Index col_stride;
  Index rows;
  Index cols;

  HWY_INLINE Index offset(int r) const {
    return first + r / Cols * row_stride + r % Cols * col_stride;
  }
  HWY_INLINE bool has(int r) const { return !Guarded || (r / Cols < rows && r % Cols < cols); }
};

/// The loop over register tiles, in the form that matmul's macro-kernel calls. With `Channelwise`,
/// each output channel reads its own input channel.
template <bool Channelwise>
struct PixelLoop {
  static constexpr bool has_all_heights = !Channelwise;

  template <int Rows, int Vectors, bool Edge, class T>
  static HWY_INLINE void run(const GatherBlock<T>& block, Range rows, Range cols) {
    if constexpr (!Channelwise && !Edge && may_prefetch(Rows, Vectors)) {
      const bool prefetches = block.next.panels != nullptr && block.depth > 0;
      const Index next_step =
          prefetches ? Rows * block.next.share * Index{sizeof(T)} / block.depth : 0;
      if constexpr (unrolls<T>(Rows, Vectors)) {
        if (prefetch_period(has_whole_turns(block), next_step) > 1)
          return run_with<TileLoop::Unrolled, Rows, Vectors, Edge>(block, rows, cols, next_step);
      }
      if (prefetches)
        return run_with<TileLoop::Prefetching, Rows, Vectors, Edge>(block, rows, cols, next_step);
    }
    run_with<TileLoop::Plain, Rows, Vectors, Edge>(block, rows, cols, 0);
  }

 private:
  template <class T>
  static HWY_INLINE bool has_whole_turns(const GatherBlock<T>& block) {
    Index depths = 0;
    for (Index at = 0; at < block.segment_count; ++at) depths |= block.segments[at].depth;
    return block.b.row == width<T> && depths >= least_prefetched_depth &&
           depths % unrolled_steps == 0;
  }

  /// Each step of K prefetches `next_step` bytes of the next weights.
  template <TileLoop Loop, int Rows, int Vectors, bool Edge, class T>
  static HWY_NOINLINE void run_with(const GatherBlock<T>& block, Range rows, Range cols,
                                    Index next_step) {
    constexpr Index span = Vectors * lanes<T>;
    constexpr Index period = Loop == TileLoop::Unrolled ? unrolled_steps : 1;
    for (Index row = rows.begin; row < rows.end; row += Rows) {
      const PixelPlaces<clamps_rows(Rows)> places{block.pixels + row, rows.end - 1 - row};
      std::array<const T*, Rows> a;
      KDISPATCH_FOR_ROWS {
        const T* from = block.x + places.pixel(r).in;
        a[r] = opaque(from);
      }
      for (Index col = cols.begin; col < cols.end; col += span) {
        Tile<Tag<T>, Rows, Vectors, Edge> tile(cols.size() - span + lanes<T>);
        const Index b_at = panel_offset(block.b, col);
        auto next = reinterpret_cast<std::uintptr_t>(
            next_step > 0 ? block.next.panels + b_at + row * block.next.share : block.b.data);
        const Segment* const end = block.segments + block.segment_count;
        if constexpr (Channelwise && Rows == tile_rows)
          prefetch_pixels(block, places.pixel(0), col, span);
        if constexpr (!Channelwise && !Edge && Rows == tile_rows) {
          if (block.prefetches_pixels && row + 2 * Index{Rows} <= rows.end)
            prefetch_inputs<Rows>(block, places.first + Rows, col, span);
        }
        for (const Segment* segment = block.segments; segment != end; ++segment) {
          const Panels<T> b{block.b.data + b_at + segment->k * block.b.row, block.b.row,
                            block.b.panel};
          if constexpr (Channelwise) {
            tile.accumulate_lanes(a, segment->in + col, b.data);
          } else {
            tile.template accumulate<Loop>(a, segment->in, 1, b, segment->depth,
                                           {next, period * next_step});
            next += segment->depth * next_step;
          }
        }
        tile.finish(block.epilogue(), block.y, places, col);
      }
    }
  }
};

template <class T>
HWY_INLINE void activate_pixels(const GatherBlock<T>& block) {
  activate_stored([&](Index row) KDISPATCH_LAMBDA { return block.y + block.pixels[row].out; },
                  block.rows, block.cols, block.activation);
}

template <class T>
void convolve_implicit(const GatherBlock<T>& block, int rows_in_tile) {
  assert(rows_in_tile == tile_rows || rows_in_tile == narrow_tile_rows ||
         rows_in_tile == wide_tile_rows);
  using Loop = PixelLoop<false>;
  const Range rows{0, block.rows};
  Index whole = round_down(block.cols, width<T>);
  if (rows_in_tile == narrow_tile_rows) {
    whole = round_down(block.cols, width<T> / 2);
    Loop::run<narrow_tile_rows, panel_vectors / 2, false>(block, rows, {0, whole});
  } else if (whole > 0) {
    const Index wide = rows_in_tile == wide_tile_rows ? round_down(rows.end, wide_tile_rows) : 0;
    if (wide > 0) run_wide_tiles<Loop, T, wide_tile_rows>(block, {0, wide}, whole);
    run_panels<Loop, T>(block, {wide, rows.end}, whole);
  }
  run_edge<Loop, T>(block, rows, {whole, block.cols});
  activate_pixels(block);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
