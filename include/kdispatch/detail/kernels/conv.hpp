// The contract between the drivers of convolution and pooling and their micro-kernels. All kernels
// but `plane` take channels-last pixels. Most take an indirection list in place of an im2col
// matrix: the address of an input is a pixel's offset plus a segment's offset.
#pragma once

#include <cstddef>

#include "kdispatch/base/image.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/plan/conv_tiles.hpp"

namespace kdispatch::detail {

/// The offsets of one output pixel's first valid tap in x, and of its result in y.
struct Pixel {
  Index in;
  Index out;
};

/// A part of the reduction: `depth` contiguous inputs, which start at `in` past a pixel's offset
/// and multiply the rows of the weights from `k` on.
struct Segment {
  Index in;
  Index k;
  Index depth;
};

/// `rows` output pixels of `cols` channels. They all have the same valid taps, so one list of
/// segments serves them, and the padding is never multiplied.
template <class T>
struct Gather {
  Index rows = 0;
  Index cols = 0;
  const Pixel* pixels = nullptr;
  const Segment* segments = nullptr;
  Index segment_count = 0;
  const T* x = nullptr;
  T* y = nullptr;
};

/// y = activation(sum over the segments + residual + bias). Each sum is one chain of multiply-adds.
template <class T>
struct GatherBlock : Gather<T> {
  Panels<T> b{};
  const T* residual = nullptr;  ///< optional; laid out like y, and may be y
  const T* bias = nullptr;      ///< optional
  Activator<T> activation{};
  Index depth = 0;  ///< the total over the segments
  Upcoming<T> next{};
  bool prefetches_pixels = false;

  [[gnu::always_inline]] Epilogue<T> epilogue() const {
    return {1, residual != nullptr ? T{1} : T{0}, {residual}, {bias, 0, 1}, activation};
  }
};

/// A rounded pixel is its scale and the start of its sums in the first of these bytes, and then its
/// codes.
inline constexpr Index pixel_summary_bytes = 16;

constexpr Index rounded_pixel_bytes(Index channels, Index code_bytes) {
  return pixel_summary_bytes + round_up(channels, lowp_width) * code_bytes;
}

/// A block for 8-bit weights. Each segment is one pixel, and input offsets count bytes of
/// `rounded`.
template <class T>
struct IntegerGatherBlock : GatherBlock<T> {
  const std::byte* rounded;
  Index inputs;
  const std::byte* panels;  ///< as in `QuantizedFilter`
  Index panel_bytes;
};

/// One image under a depthwise 3x3 filter.
template <class T>
struct WindowBlock {
  GatherBlock<T> output;  ///< its `cols` are the channels, and it lists no pixels or segments
  Index rows;
  Index cols;
  Index in_rows;
  Index in_cols;
  Index top;  ///< the padding above the image; `left` is the padding to its left
  Index left;
  Index stride;  ///< 1 or 2
  Index x_row;
  Index x_col;
  Index y_row;
  Index y_col;
  bool prefetches;
  bool wide_tiles;  ///< true if stride 2 takes as many columns at once as stride 1
};

/// Some output rows of one channel of a depthwise convolution, whose rows are contiguous. The
/// kernel copies the input into `padded`, and multiplies the padding too.
template <class T>
struct PlaneBlock {
  Matrix<const T> x;
  SlidingAxis rows;  ///< undilated, as is `cols`, whose stride is 1 or 2
  SlidingAxis cols;
  Matrix<const T> weights;
  Matrix<T> y;
  Epilogue<T> epilogue;
  T* padded;  ///< a `PaddedPlane`, which is 0 outside the columns of x
};

/// Winograd's F(4x4, 3x3) interpolates at 0, +-near, +-far and infinity. These points have several
/// times less rounding error than the usual +-1 and +-2.
inline constexpr double winograd_near = 0.625;
inline constexpr double winograd_far = 1.5;

/// Pixel (i, j) of a tile is at `offset + i * row + j * col`, for i in `rows` and j in `cols`.
struct TilePlace {
  Index offset;
  Index row;
  Index col;
  Range rows;
  Range cols;
};

/// `pixel_magnitudes` takes up to four pixels at a time, and writes a magnitude for each.
inline constexpr Index spare_magnitudes = 3;

template <class T>
struct MagnitudeRange {
  T least;
  T most;  ///< NaN if any magnitude is NaN
};

template <class T>
struct ConvKernels {
  /// The implicit GEMM. `tile_rows` is the mr of its register tile.
  void (*implicit)(const GatherBlock<T>& block, int tile_rows);
  /// Depthwise convolution: output channel j reads input channel j. Every segment has depth 1.
  void (*channelwise)(const GatherBlock<T>& block);
  /// As `channelwise`, for all the `outputs` of each group. In y and the bias they lie `cols`
  /// apart, and in the weights `b_step` apart.
  void (*grouped)(const GatherBlock<T>& block, Index outputs, Index b_step);
  void (*window)(const WindowBlock<T>& block);
  void (*plane)(const PlaneBlock<T>& block);
  /// The implicit GEMM as dot products, for at most `most_dot_outputs` output channels. Each row of
  /// `b` holds the weights of one output channel.
  void (*dots)(const GatherBlock<T>& block);
  /// Adds row i of `frames`, which is `length` long, to `line` from `i * hop` on.
  void (*overlap_add)(Matrix<const T> frames, Index count, Index length, Index hop, T* line);
  /// Writes the magnitude of each pixel of one image: the sum of abs(x) * gain over its channels.
  /// It may write `spare_magnitudes` more.
  MagnitudeRange<T> (*pixel_magnitudes)(Image<const T> x, Index rows, Index cols, const T* gains,
                                        Index channels, T* magnitudes);
  /// Winograd's input and output transforms. The 36 points of a transformed tile lie `point_stride`
  /// apart. Pixels outside the image count as 0.
  void (*to_winograd)(const T* x, const TilePlace& place, Index channels, T* points,
                      Index point_stride);
  void (*from_winograd)(const T* points, Index point_stride, const TilePlace& place,
                        const GatherBlock<T>& output);
};

template <class T>
struct IntegerConvKernels {
  Index code_bytes;
  /// Rounds the pixels, which are the rows of `x`, to 8 bits. A pixel that is not finite gets a
  /// scale of NaN.
  void (*round)(Matrix<const T> x, Index pixels, Index channels, std::byte* rounded);
  /// Sums each tap in integers, and then adds the scaled taps in order as floats.
  void (*multiply)(const IntegerGatherBlock<T>& block);
};

template <class T>
struct PoolKernels {
  void (*max)(const Gather<T>& block);
  void (*average)(const Gather<T>& block, T divisor);
};

// Defined in simd/tables.hpp.
template <class T>
const ConvKernels<T>& conv_kernels(Isa isa);
template <class T>
IntegerConvKernels<T> integer_conv_kernels(KernelChoice kernel);
template <class T>
const PoolKernels<T>& pool_kernels(Isa isa);

}  // namespace kdispatch::detail
