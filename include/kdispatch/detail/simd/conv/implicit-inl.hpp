// The register tile over pixels: its rows are gathered from an image, and its K is a list of
// segments.

namespace kdispatch::detail::HWY_NAMESPACE {

template <class T>
struct ChannelwiseBlock : GatherBlock<T> {
  static constexpr bool has_only_panel_tiles = true;

  bool prefetches = false;
};

/// A tile's pixels are read a cache line of each at a time, which the hardware prefetcher cannot
/// follow. So each tile asks for as much as it uses, further on and in the order of memory.
template <class T>
HWY_INLINE void prefetch_pixels(const ChannelwiseBlock<T>& block, Pixel first, Index col,
                                Index span) {
  if (!block.prefetches || block.segment_count == 0) return;
  const Index ahead = 1024 + col * tile_rows;
  prefetch_run(block.x + first.in + block.segments[block.segment_count - 1].in + ahead,
               tile_rows * span);
  prefetch_run(block.y + first.out + ahead, tile_rows * span);
}

template <int Rows, int Vectors, bool Edge, bool Prefetch, bool Channelwise, class T,
          template <class> class AnyBlock>
HWY_INLINE void cover_pixels(const AnyBlock<T>& block, Range rows, Range cols) {
  constexpr Index span = Vectors * lanes<T>;
  Index next_step = 0;
  if constexpr (Prefetch) next_step = Rows * block.next.share * Index{sizeof(T)} / block.depth;
  for (Index row = rows.begin; row < rows.end; row += Rows) {
    const Pixel* const pixels = block.pixels + row;
    std::array<const T*, Rows> a;
    KDISPATCH_FOR_ROWS {
      const T* from = block.x + pixels[r].in;
      a[r] = opaque(from);
    }
    for (Index col = cols.begin; col < cols.end; col += span) {
      Tile<Tag<T>, Rows, Vectors, Edge> tile({}, 0, 0, cols.size() - span + lanes<T>);
      const Index b_at = panel_offset(block.b, col);
      const auto* next = reinterpret_cast<const char*>(
          Prefetch ? block.next.panels + b_at + row * block.next.share : nullptr);
      const Segment* const end = block.segments + block.segment_count;
      if constexpr (Channelwise && Rows == tile_rows) prefetch_pixels(block, pixels[0], col, span);
      for (const Segment* segment = block.segments; segment != end; ++segment) {
        const Panels<T> b{block.b.data + b_at + segment->k * block.b.row, block.b.row,
                          block.b.panel};
        if constexpr (Channelwise) {
          tile.accumulate_lanes(a, segment->in + col, b.data);
        } else {
          tile.template accumulate<Prefetch>(a, segment->in, 1, b, segment->depth, next, next_step);
          if constexpr (Prefetch) next += segment->depth * next_step;
        }
      }
      if (block.residual != nullptr) {
        tile.add([&](int r) KDISPATCH_LAMBDA { return block.residual + pixels[r].out + col; });
      }
      if (block.bias != nullptr) tile.add([&](int) KDISPATCH_LAMBDA { return block.bias + col; });
      if (block.activation == Activation::Relu) tile.rectify();
      KDISPATCH_UNROLL
      for (int r = 0; r < Rows; ++r) tile.store_row(r, block.y + pixels[r].out + col);
    }
  }
}

template <int Rows, int Vectors, bool Edge, bool Prefetch = false, class T>
HWY_NOINLINE void cover_once(ThisTarget /*tag*/, const GatherBlock<T>& block, Range rows,
                             Range cols) {
  cover_pixels<Rows, Vectors, Edge, Prefetch, false>(block, rows, cols);
}

template <int Rows, int Vectors, bool Edge, bool Prefetch = false, class T>
HWY_NOINLINE void cover_once(ThisTarget /*tag*/, const ChannelwiseBlock<T>& block, Range rows,
                             Range cols) {
  cover_pixels<Rows, Vectors, Edge, false, true>(block, rows, cols);
}

/// Stores a vector of channels of some pixels, with their residual, bias and ReLU.
/// `place(pixel, use)` calls `use(offset)` if that pixel exists.
template <class T, class Span, std::size_t Count, class Place>
HWY_INLINE void finish_pixels(const GatherBlock<T>& block, Span span, Registers<Vec<T>, Count> sums,
                              const Place& place) {
  constexpr int count = Count;
  if (block.residual != nullptr) {
    KDISPATCH_UNROLL
    for (int i = 0; i < count; ++i) {
      place(i, [&](Index at) KDISPATCH_LAMBDA {
        sums[i] = hn::Add(sums[i], span.load(block.residual + at));
      });
    }
  }
  if (block.bias != nullptr) {
    const Vec<T> bias = span.load(block.bias);
    KDISPATCH_UNROLL
    for (int i = 0; i < count; ++i) sums[i] = hn::Add(sums[i], bias);
  }
  if (block.activation == Activation::Relu) {
    KDISPATCH_UNROLL
    for (int i = 0; i < count; ++i) sums[i] = relu(sums[i]);
  }
  KDISPATCH_UNROLL
  for (int i = 0; i < count; ++i)
    place(i, [&](Index at) KDISPATCH_LAMBDA { span.store(sums[i], block.y + at); });
}

template <class T>
HWY_INLINE void activate_pixel(const GatherBlock<T>& block, Index out) {
  activate_row(block.y + out, block.y + out, block.cols, block.activation);
}

template <class T>
HWY_INLINE void activate_pixels(const GatherBlock<T>& block) {
  if (block.activation <= Activation::Relu) return;
  for (Index row = 0; row < block.rows; ++row) activate_pixel(block, block.pixels[row].out);
}

template <class T>
void convolve_implicit(const GatherBlock<T>& block, int rows_in_tile) {
  Index done = 0;
  if (rows_in_tile == narrow_tile_rows) {
    constexpr int vectors = panel_vectors / 2;
    done = round_down(block.rows, narrow_tile_rows);
    const Index whole = round_down(block.cols, vectors * lanes<T>);
    cover_once<narrow_tile_rows, vectors, false>(ThisTarget{}, block, {0, done}, {0, whole});
    if (whole < block.cols)
      cover_edge<T, narrow_tile_rows, 1, vectors>(block, {0, done}, {whole, block.cols});
  } else if (rows_in_tile == wide_tile_rows) {
    done = round_down(block.rows, wide_tile_rows);
    cover_rows<T, wide_tile_rows>(block, {0, done});
  }
  cover_block<T>(block, done);
  activate_pixels(block);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
