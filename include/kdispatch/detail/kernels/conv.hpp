// The contract of the convolution and pooling kernels. All but `plane` take channels-last pixels.
#pragma once

#include <cassert>
#include <cstddef>

#include "kdispatch/base/image.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/plan/padded_plane.hpp"
#include "kdispatch/plan/winograd_tile.hpp"

namespace kdispatch::detail {

/// Where one output pixel's first real tap and its result lie.
struct Pixel {
  Index in;
  Index out;
};

/// `depth` contiguous inputs, `in` from a pixel's first, that meet the weights' rows from `k` on.
struct Segment {
  Index in;
  Index k;
  Index depth;
};

/// Pixels that all have the same real taps, so that the padding is never multiplied.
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

/// y = activation(sum over the segments + residual + bias), each sum as one chain.
template <class T>
struct GatherBlock : Gather<T> {
  Panels<T> b{};
  const T* residual = nullptr;  ///< optional; laid out like y, and may be y
  const T* bias = nullptr;      ///< optional
  Activator<T> activation{};
  Index depth = 0;  ///< of all the segments
  Upcoming<T> next{};
  bool prefetches_pixels = false;

  [[gnu::always_inline]] Epilogue<T> epilogue() const {
    return {1, residual != nullptr ? T{1} : T{0}, {residual}, {bias, 0, 1}, activation};
  }
};

/// A rounded pixel is a `RunSummary` in the first of these bytes, and then its codes.
inline constexpr Index pixel_summary_bytes = 16;

constexpr Index rounded_pixel_bytes(Index channels, Index code_bytes) {
  return pixel_summary_bytes + round_up(channels, lowp_width) * code_bytes;
}

/// For 8-bit weights. A segment is one pixel, and places in the input count bytes of `rounded`.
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
  GatherBlock<T> output;  ///< its `cols` are the channels; it lists no pixels or segments
  Index rows;
  Index cols;
  Index in_rows;
  Index in_cols;
  Index top;  ///< these two are the padding
  Index left;
  Index stride;  ///< 1 or 2
  Index x_row;
  Index x_col;
  Index y_row;
  Index y_col;
  bool prefetches;
  bool wide_tiles;  ///< whether stride 2 takes as many columns at once as stride 1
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

/// Winograd's F(4x4, 3x3) at the points 0, +-near, +-far and infinity. These round several times
/// less than the usual +-1 and +-2.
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

/// `weigh_pixels` takes up to four pixels at a time, and writes a magnitude for each.
inline constexpr Index spare_magnitudes = 3;

template <class T>
struct MagnitudeRange {
  T least;
  T most;  ///< NaN if any is
};

template <class T>
struct ConvKernels {
  /// `tile_rows` picks the register tile.
  void (*implicit)(const GatherBlock<T>& block, int tile_rows);
  /// Column j of the output takes column j of the input. Segments are one deep.
  void (*channelwise)(const GatherBlock<T>& block);
  /// The same for several `outputs` of each group at once. Those of y and the bias follow each
  /// other, and their weights lie `b_step` apart.
  void (*grouped)(const GatherBlock<T>& block, Index outputs, Index b_step);
  void (*window)(const WindowBlock<T>& block);
  void (*plane)(const PlaneBlock<T>& block);
  /// For up to `most_dot_outputs` columns, with the lanes along the segments. Each row of `b` is
  /// one column's weights.
  void (*dots)(const GatherBlock<T>& block);
  /// Adds row i of `frames`, which is `length` long, to `line` from `i * hop` on.
  void (*overlap_add)(Matrix<const T> frames, Index count, Index length, Index hop, T* line);
  /// Writes the magnitude of each pixel of one image: the sum of abs(x) * gain over its channels.
  /// It may write `spare_magnitudes` more.
  MagnitudeRange<T> (*weigh_pixels)(Image<const T> x, Index rows, Index cols, const T* gains,
                                    Index channels, T* magnitudes);
  /// Between a tile and its 36 points, which lie `point_stride` apart. Absent inputs are 0.
  void (*to_winograd)(const T* x, const TilePlace& place, Index channels, T* points,
                      Index point_stride);
  void (*from_winograd)(const T* points, Index point_stride, const TilePlace& place,
                        const GatherBlock<T>& output);
};

template <class T>
struct IntegerConvKernels {
  Index code_bytes;
  /// Rounds so many pixels, the rows of `x`. One that is not finite gets a scale of NaN.
  void (*round)(Matrix<const T> x, Index pixels, Index channels, std::byte* rounded);
  /// Each tap is summed in integers, and the scaled taps as one chain.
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
IntegerConvKernels<T> integer_conv_kernels(Isa isa);
template <class T>
const PoolKernels<T>& pool_kernels(Isa isa);

}  // namespace kdispatch::detail
