// The micro-kernels of depthwise convolution and narrow groups, on channels-last pixels with one
// group in each lane. The channelwise kernel takes any filter. The grouped kernel loads each input
// once for several outputs of its group, and the 3x3 kernel once for several neighbouring pixels.
// All three add the taps in the same order, so their results are identical.
#ifndef KDISPATCH_DEPTHWISE_INL
#define KDISPATCH_DEPTHWISE_INL

#include <span>

#include "kdispatch/detail/simd/conv/implicit-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class T>
void convolve_channelwise(const GatherBlock<T>& block) {
  assert(block.segment_count == 0 || block.segments[0].depth == 1);
  run_tiles<PixelLoop<true>, T>(block);
  activate_pixels(block);
}

/// Computes several outputs of each group from one load of its inputs. With 32 registers, the tile
/// is 6 pixels by 4 outputs.
template <class T, class Span>
HWY_NOINLINE void run_grouped_tile(const GatherBlock<T>& block, Index row, Span span, Range outputs,
                                   Index b_step) {
  constexpr int Rows = tile_rows;
  const PixelPlaces<true> places{block.pixels + row, block.rows - 1 - row};
  std::array<const T*, Rows> x;
  KDISPATCH_FOR_ROWS x[r] = block.x + places.pixel(r).in;
  Registers<Vecs<T, Rows>, panel_vectors> sums;
  std::array<Index, panel_vectors> b_at;
  KDISPATCH_UNROLL
  for (int i = 0; i < panel_vectors; ++i) {
    b_at[i] = std::min(outputs.begin + i, outputs.end - 1) * b_step;
    KDISPATCH_FOR_ROWS sums[i][r] = splat<T>(0);
  }
  for (const Segment& segment : std::span(block.segments, block.segment_count)) {
    const T* const b = block.b.data + segment.k * block.b.row;
    Vecs<T, panel_vectors> weights;
    KDISPATCH_UNROLL
    for (int i = 0; i < panel_vectors; ++i) weights[i] = in_register(span.load(b + b_at[i]));
    KDISPATCH_FOR_ROWS {
      limit_hoisting();
      const Vec<T> input = in_register(span.load(x[r] + segment.in));
      KDISPATCH_UNROLL
      for (int i = 0; i < panel_vectors; ++i)
        sums[i][r] = hn::MulAdd(input, weights[i], sums[i][r]);
    }
  }
  KDISPATCH_UNROLL
  for (int i = 0; i < panel_vectors; ++i) {
    Span of_output = span;
    of_output.offset += (outputs.begin + i) * block.cols;
    if (i < outputs.size()) finish_span(sums[i], block.epilogue(), block.y, places, of_output);
  }
}

template <class T>
void convolve_grouped(const GatherBlock<T>& block, Index outputs, Index b_step) {
  assert(outputs > 0);
  for (Index row = 0; row < block.rows; row += tile_rows) {
    for_each_span<T>(block.cols, [&](auto span) KDISPATCH_LAMBDA {
      for (Index first = 0; first < outputs; first += panel_vectors)
        run_grouped_tile(block, row, span, Range{0, outputs}.from(first, panel_vectors), b_step);
    });
  }
  GatherBlock<T> all = block;
  all.cols *= outputs;
  activate_pixels(all);
}

/// An output tile of 2 by `Cols` pixels under a 3x3 filter. Their windows overlap, and each input
/// is loaded once. Up to 8 sums, two rows of the filter and an input fill 15 registers.
template <class T, int Stride, int Cols>
class WindowTile {
 public:
  static constexpr int rows = 2;
  static constexpr int cols = Cols;

  HWY_INLINE WindowTile(const WindowBlock<T>& block, Index row, Index col)
      : block_(block),
        in_((row * Stride - block.top) * block.x_row + (col * Stride - block.left) * block.x_col),
        out_(row * block.y_row + col * block.y_col),
        valid_rows_(valid_mask(row * Stride - block.top, block.in_rows, in_rows)),
        valid_cols_(valid_mask(col * Stride - block.left, block.in_cols, in_cols)),
        out_rows_(std::min<Index>(block.rows - row, rows)),
        out_cols_(std::min<Index>(block.cols - col, cols)) {
    // The prefetches aim one or two tiles ahead, which may be at the start of the next rows.
    const Index ahead = std::max(cols * block.x_col * Stride, Index{256});
    const bool wraps = col * Stride * block.x_col + ahead >= block.x_row;
    next_in_ = in_ + (taps - Stride + (wraps ? rows * Stride - 1 : 0)) * block.x_row + ahead;
    next_out_ = out_ + (wraps ? rows - 1 : 0) * block.y_row + ahead / Stride;
  }

  HWY_INLINE void run() const {
    const bool inside = valid_rows_ + 1 == 1U << in_rows && valid_cols_ + 1 == 1U << in_cols &&
                        out_rows_ == rows && out_cols_ == cols;
    const Index channels = block_.output.cols;
    Index at = 0;
    for (; !is_fallback && inside && at + lanes<T> <= channels; at += lanes<T>)
      convolve<false>(WholeSpan<T>{at});
    for (; at + lanes<T> <= channels; at += lanes<T>) convolve<true>(WholeSpan<T>{at});
    if (at < channels) convolve<true>(EdgeSpan<T>{at, channels - at});
  }

 private:
  static constexpr int taps = 3;
  static constexpr int in_rows = (rows - 1) * Stride + taps;
  static constexpr int in_cols = (cols - 1) * Stride + taps;

  /// Returns a bit for each of `count` inputs from `first` on, which is set unless it is padding.
  static HWY_INLINE unsigned valid_mask(Index first, Index extent, Index count) {
    const auto below = [&](Index end) { return (1U << std::clamp<Index>(end, 0, count)) - 1; };
    return below(extent - first) & ~below(-first);
  }

  /// The tile reads one vector of each pixel in turn, which the hardware prefetcher cannot follow.
  /// So each step prefetches as many bytes as it uses, from a later tile and in address order.
  HWY_INLINE void prefetch(Index channel) const {
    const T* from = block_.output.x + next_in_ + channel * cols * Stride;
    const T* to = block_.output.y + next_out_ + channel * cols;
    constexpr int new_rows = rows * Stride;
    KDISPATCH_UNROLL
    for (int r = 0; r < new_rows; ++r, from += block_.x_row)
      prefetch_run(from, cols * Stride * lanes<T>);
    KDISPATCH_UNROLL
    for (int r = 0; r < rows; ++r, to += block_.y_row) prefetch_run(to, cols * lanes<T>);
  }

  template <bool Guarded, class Span>
  HWY_INLINE void convolve(Span span) const {
    const GatherBlock<T>& output = block_.output;
    if (block_.prefetches) prefetch(span.offset);
    Vecs<T, rows * cols> sums;
    Vecs<T, taps * taps> weights;
    constexpr int count = rows * cols;
    KDISPATCH_UNROLL
    for (int i = 0; i < count; ++i) sums[i] = splat<T>(0);
    Index weight_at = 0;
    Index row_at = in_;
    KDISPATCH_UNROLL
    for (int i = 0; i < in_rows; ++i, row_at += block_.x_row) {
      KDISPATCH_UNROLL
      for (int j = 0; j < taps; ++j, weight_at += output.b.row) {
        if (i < taps) weights[i * taps + j] = span.load(output.b.data + opaque(weight_at));
      }
      if (Guarded && (valid_rows_ >> i & 1) == 0) continue;
      Index at = opaque(row_at);
      KDISPATCH_UNROLL
      for (int j = 0; j < in_cols; ++j, at += block_.x_col) {
        if (Guarded && (valid_cols_ >> j & 1) == 0) continue;
        const Vec<T> input = in_register(span.load(output.x + opaque(at)));
        KDISPATCH_UNROLL
        for (int pixel = 0; pixel < count; ++pixel) {
          const int down = i - pixel / cols * Stride;
          const int across = j - pixel % cols * Stride;
          if (down < 0 || down >= taps || across < 0 || across >= taps) continue;
          sums[pixel] = hn::MulAdd(input, weights[down * taps + across], sums[pixel]);
        }
      }
    }
    const GridPlaces<cols, Guarded> places{out_, block_.y_row, block_.y_col, out_rows_, out_cols_};
    finish_span(sums, output.epilogue(), output.y, places, span);
  }

  const WindowBlock<T>& block_;
  Index in_;
  Index out_;
  unsigned valid_rows_;
  unsigned valid_cols_;
  Index out_rows_;
  Index out_cols_;
  Index next_in_;
  Index next_out_;
};

template <int Stride, int Cols, class T>
HWY_NOINLINE void slide_window(const WindowBlock<T>& block_arg) {
  using Window = WindowTile<T, Stride, Cols>;
  const WindowBlock<T> block = block_arg;
  for (Index top = 0; top < block.rows; top += Window::rows) {
    for (Index col = 0; col < block.cols; col += Window::cols) Window(block, top, col).run();
    for (Index row = top; row < std::min(top + Window::rows, block.rows); ++row) {
      activate_stored_rows<T>({block.output.y + row * block.y_row, block.y_col, 1}, block.cols,
                              block.output.cols, block.output.activation);
    }
  }
}

template <class T>
void convolve_window(const WindowBlock<T>& block) {
  assert(block.stride == 1 || block.stride == 2);
  if (block.stride == 1) return slide_window<1, 4>(block);
  if constexpr (target_isa == Isa::Avx512) {
    if (block.wide_tiles) return slide_window<2, 4>(block);
  }
  slide_window<2, 2>(block);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
