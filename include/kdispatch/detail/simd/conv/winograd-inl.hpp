// The input and output transforms of Winograd's F(4x4, 3x3), with one channel in each lane. The
// multiplications between them run on matmul's micro-kernel. Each transform is separable, so it is
// a 1-D pass along each axis. A pass of the input transform turns 6 pixels into 6 points, one for
// each interpolation point: 0, a, -a, b, -b and infinity, where a is `winograd_near` and b is
// `winograd_far`. Those pixels and points fill 12 registers, so between the passes the tile is kept
// on the stack, in L1. The file ends with the table of convolution kernels.
#ifndef KDISPATCH_WINOGRAD_INL
#define KDISPATCH_WINOGRAD_INL

#include <bit>
#include <limits>

#include "kdispatch/detail/simd/conv/depthwise-inl.hpp"
#include "kdispatch/detail/simd/conv/few_outputs-inl.hpp"
#include "kdispatch/detail/simd/conv/overlap_add-inl.hpp"
#include "kdispatch/detail/simd/conv/plane-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// One row or column of a 6x6 tile.
template <class T>
using Line = Vecs<T, winograd_in>;

/// The 1-D input transform, which turns 6 pixels into 6 points.
template <class T>
HWY_INLINE Line<T> line_to_points(const Line<T>& d) {
  constexpr T a = winograd_near;
  constexpr T b = winograd_far;
  // This gives the point at 0 for i = 0, and the point at infinity for i = 1.
  const auto end_point = [&](int i) KDISPATCH_LAMBDA {
    return hn::MulAdd(splat(a * a * b * b), d[i],
                      hn::NegMulAdd(splat(a * a + b * b), d[i + 2], d[i + 4]));
  };
  const Vec<T> even_a = hn::NegMulAdd(splat(b * b), d[2], d[4]);
  const Vec<T> odd_a = hn::NegMulAdd(splat(b * b), d[1], d[3]);
  const Vec<T> even_b = hn::NegMulAdd(splat(a * a), d[2], d[4]);
  const Vec<T> odd_b = hn::NegMulAdd(splat(a * a), d[1], d[3]);
  return {end_point(0),
          hn::MulAdd(splat(a), odd_a, even_a),
          hn::NegMulAdd(splat(a), odd_a, even_a),
          hn::MulAdd(splat(b), odd_b, even_b),
          hn::NegMulAdd(splat(b), odd_b, even_b),
          end_point(1)};
}

/// The 1-D output transform, which turns the products at the 6 points into 4 output pixels.
template <class T>
HWY_INLINE Vecs<T, winograd_out> points_to_line(const Line<T>& m) {
  constexpr T a = winograd_near;
  constexpr T b = winograd_far;
  const Vec<T> even_a = hn::Add(m[1], m[2]);
  const Vec<T> odd_a = hn::Sub(m[1], m[2]);
  const Vec<T> even_b = hn::Add(m[3], m[4]);
  const Vec<T> odd_b = hn::Sub(m[3], m[4]);
  return {hn::Add(hn::Add(m[0], even_a), even_b),
          hn::MulAdd(splat(b), odd_b, hn::Mul(splat(a), odd_a)),
          hn::MulAdd(splat(b * b), even_b, hn::Mul(splat(a * a), even_a)),
          hn::MulAdd(splat(b * b * b), odd_b, hn::MulAdd(splat(a * a * a), odd_a, m[5]))};
}

HWY_INLINE bool holds(Range range, Index index) {
  return index >= range.begin && index < range.end;
}

/// Writes each pixel's magnitude, the sum of abs(x) * gain over its channels, and returns the least
/// and the greatest. `WinogradGuard` uses them to refuse a patch in which the rounding errors of
/// large pixels would swamp small outputs. A channel's gain says how strongly the filter weights
/// that channel (weights/winograd_gains.hpp). The loop takes a few pixels at a time, so that one
/// transpose adds up the lanes of all of them.
template <class T>
MagnitudeRange<T> pixel_magnitudes(Image<const T> x, Index rows, Index cols, const T* gains,
                                   Index channels, T* magnitudes) {
  assert(rows > 0 && cols > 0 && x.channel == 1);
  constexpr int Rows = block_lanes<T>;
  // Magnitudes are compared as integers, which ranks NaN above infinity on every target.
  const hn::RebindToSigned<BlockTag<T>> bits;
  auto least = hn::Set(bits, std::numeric_limits<std::int32_t>::max());
  auto most = hn::Zero(bits);
  for (Index y = 0; y < rows; ++y) {
    for (Index first = 0; first < cols; first += Rows) {
      std::array<const T*, Rows> pixels;
      Square<T> sums;
      KDISPATCH_FOR_ROWS {
        pixels[r] = x.data + x.offset(0, y, std::min(first + r, cols - 1));
        sums[r] = splat<T>(0);
      }
      for_each_span<T>(channels, [&](auto span) KDISPATCH_LAMBDA {
        const Vec<T> gain = span.padded(span.load(gains), 0);
        KDISPATCH_FOR_ROWS sums[r] = hn::MulAdd(hn::Abs(span.load(pixels[r])), gain, sums[r]);
      });
      const auto totals = hn::Abs(add_blocks(add_across<T>(sums)));
      hn::StoreU(totals, BlockTag<T>(), magnitudes + y * cols + first);
      least = hn::Min(least, hn::BitCast(bits, totals));
      most = hn::Max(most, hn::BitCast(bits, totals));
    }
  }
  return {std::bit_cast<T>(-max_of(hn::Neg(least))), std::bit_cast<T>(max_of(most))};
}

template <class T>
void to_winograd(const T* x, const TilePlace& place_arg, Index channels, T* points,
                 Index point_stride) {
  assert(place_arg.rows.end <= winograd_in && place_arg.cols.end <= winograd_in);
  // No store can alias a local copy, so the compiler need not load its fields again.
  const TilePlace place = place_arg;
  for_each_span<T>(channels, [&](auto span) KDISPATCH_LAMBDA {
    Registers<Line<T>, winograd_in> first_pass;
    for (int i = 0; i < winograd_in; ++i) {
      const Index first = place.offset + i * place.row;
      Line<T> line;
      if (holds(place.rows, i) && place.cols.size() == winograd_in) {
        KDISPATCH_UNROLL
        for (int j = 0; j < winograd_in; ++j) line[j] = span.load(x + (first + j * place.col));
      } else {
        KDISPATCH_UNROLL
        for (int j = 0; j < winograd_in; ++j) {
          line[j] = holds(place.rows, i) && holds(place.cols, j)
                        ? span.load(x + (first + j * place.col))
                        : splat<T>(0);
        }
      }
      line = line_to_points<T>(line);
      KDISPATCH_UNROLL
      for (int j = 0; j < winograd_in; ++j) first_pass[j][i] = line[j];
    }
    for (int j = 0; j < winograd_in; ++j) {
      const Line<T> line = line_to_points<T>(first_pass[j]);
      KDISPATCH_UNROLL
      for (int i = 0; i < winograd_in; ++i)
        span.store(line[i], points + (i * winograd_in + j) * point_stride);
    }
  });
}

template <class T>
void from_winograd(const T* points, Index point_stride, const TilePlace& place_arg,
                   const GatherBlock<T>& output_arg) {
  assert(place_arg.rows.begin == 0 && place_arg.cols.begin == 0);
  // No store can alias these local copies.
  const TilePlace place = place_arg;
  const GatherBlock<T> output = output_arg;
  for_each_span<T>(output.cols, [&](auto span) KDISPATCH_LAMBDA {
    Registers<Line<T>, winograd_out> first_pass;
    for (int j = 0; j < winograd_in; ++j) {
      Line<T> line;
      KDISPATCH_UNROLL
      for (int i = 0; i < winograd_in; ++i)
        line[i] = span.load(points + (i * winograd_in + j) * point_stride);
      const auto column = points_to_line<T>(line);
      KDISPATCH_UNROLL
      for (int i = 0; i < winograd_out; ++i) first_pass[i][j] = column[i];
    }
    for (Index i = 0; i < place.rows.end; ++i) {
      const GridPlaces<winograd_out, true> places{place.offset + i * place.row, 0, place.col, 1,
                                                  place.cols.end};
      finish_span(points_to_line<T>(first_pass[i]), output.epilogue(), output.y, places, span);
    }
  });
  for (Index i = 0; i < place.rows.end; ++i) {
    activate_stored_rows<T>({output.y + place.offset + i * place.row, place.col, 1}, place.cols.end,
                            output.cols, output.activation);
  }
}

template <class T>
inline constexpr ConvKernels<T> conv_table{
    convolve_implicit<T>, convolve_channelwise<T>, convolve_grouped<T>, convolve_window<T>,
    convolve_plane<T>,    convolve_by_dots<T>,     overlap_add<T>,      pixel_magnitudes<T>,
    to_winograd<T>,       from_winograd<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
