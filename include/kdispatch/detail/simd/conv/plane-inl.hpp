// The micro-kernel of depthwise convolution on one channel of a planar image. Its vectors run along
// a row, so a tap can be padding in some lanes and not in others. It therefore copies the input
// into a zero-padded plane first, and unlike the other depthwise kernels it multiplies the padding.
// The 7 sums, a weight and an input fill 9 registers.
#ifndef KDISPATCH_PLANE_INL
#define KDISPATCH_PLANE_INL

#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Writes the elements at even places of `from` to `even`, and the others to `odd`.
template <class T>
HWY_INLINE void deinterleave_row(const T* from, Index count, T* even, T* odd) {
  Index at = 0;
  if constexpr (!is_fallback) {
    constexpr Index piece = 2 * lanes<T>;
    const Index paired = count >= piece ? count / 2 * 2 : 0;
    for (; at < paired; at += piece) {
      const Index first = std::min(at, paired - piece);  // the last overlaps the one before
      Vecs<T, 2> halves;
      hn::LoadInterleaved2(Tag<T>(), from + first, halves[0], halves[1]);
      hn::StoreU(halves[0], Tag<T>(), even + first / 2);
      hn::StoreU(halves[1], Tag<T>(), odd + first / 2);
    }
    at = paired;
  }
  for (; at < count; ++at) (at % 2 == 0 ? even : odd)[at / 2] = from[at];
}

template <class T>
HWY_INLINE void pad_plane(const PlaneBlock<T>& block, const PaddedPlane& plane) {
  const Index left = block.cols.before;
  const Index count = std::min(block.cols.input, plane.pitch - left);
  for (Index row = 0; row < plane.rows && count > 0; ++row) {
    T* const to = block.padded + row * plane.pitch;
    const Index source = row - block.rows.before;
    if (source < 0 || source >= block.rows.input) {
      for (Index at = 0; at < plane.pitch; at += lanes<T>)
        hn::StoreU(splat<T>(0), Tag<T>(), to + at);
    } else if (block.cols.stride == 1) {
      map_row(&block.x(source, 0), to + left, count, [](Vec<T> v) KDISPATCH_LAMBDA { return v; });
    } else {
      deinterleave_row(&block.x(source, 0), count, to + left % 2 * plane.span + left / 2,
                       to + (left + 1) % 2 * plane.span + (left + 1) / 2);
    }
  }
}

/// The rows of a tile. Those past `last` are not stored.
struct PlanePlaces : StridedPlaces<false> {
  HWY_INLINE bool has(int r) const { return first + r <= last; }
};

/// A tile under a 3x3 filter, whose first input is at `from`. Most of its loads span two cache
/// lines, which takes twice as long. So each input is loaded once, for all the rows that read it.
template <int Stride, class T, class Span>
HWY_INLINE Vecs<T, plane_tile_rows> sum_plane_3x3(const T* from, const PaddedPlane& plane,
                                                  const Vecs<T, 9>& weights, Span span) {
  constexpr int Rows = plane_tile_rows;
  constexpr int in_rows = (Rows - 1) * Stride + 3;
  Vecs<T, Rows> sums;
  KDISPATCH_FOR_ROWS sums[r] = splat<T>(0);
  KDISPATCH_UNROLL
  for (int row = 0; row < in_rows; ++row, from += plane.pitch) {
    opaque(from);
    KDISPATCH_UNROLL
    for (int j = 0; j < 3; ++j) {
      const Vec<T> input = in_register(span.load(from + j % Stride * plane.span + j / Stride));
      KDISPATCH_FOR_ROWS {
        if (const int i = row - r * Stride; i >= 0 && i < 3)
          sums[r] = hn::MulAdd(input, weights[3 * i + j], sums[r]);
      }
    }
  }
  return sums;
}

template <int Stride, class T>
HWY_NOINLINE void slide_plane_3x3(const PlaneBlock<T>& block_arg, PaddedPlane plane) {
  const PlaneBlock<T> block = block_arg;
  Vecs<T, 9> weights;
  KDISPATCH_UNROLL
  for (int tap = 0; tap < 9; ++tap) weights[tap] = splat(block.weights(tap / 3, tap % 3));
  const Index last = block.rows.output - 1;
  for (Index top = 0; top <= last; top += plane_tile_rows) {
    const T* const from = block.padded + top * Stride * plane.pitch;
    for_each_span<T>(block.cols.output, [&](auto span) KDISPATCH_LAMBDA {
      finish_span(sum_plane_3x3<Stride>(from, plane, weights, span), block.epilogue, block.y.data,
                  PlanePlaces{{top, last, block.y.row}}, span);
    });
  }
}

/// For any filter.
template <class T>
HWY_INLINE void slide_plane(const PlaneBlock<T>& block, const PaddedPlane& plane) {
  constexpr int Rows = plane_tile_rows;
  const Index cols = block.cols.output;
  const Index shift = block.cols.stride - 1;
  const Index apart = block.rows.stride * plane.pitch;
  for (Index top = 0; top < block.rows.output; top += Rows) {
    const StridedPlaces<true> places{top, block.rows.output - 1, block.y.row};
    for_each_span<T>(cols, [&](auto span) KDISPATCH_LAMBDA {
      std::array<const T*, Rows> from;
      Vecs<T, Rows> sums;
      KDISPATCH_FOR_ROWS {
        from[r] = block.padded + places.row(r) * apart;
        sums[r] = splat<T>(0);
      }
      for (Index i = 0; i < block.rows.taps; ++i) {
        for (Index j = 0; j < block.cols.taps; ++j) {
          const Vec<T> weight = splat(block.weights(i, j));
          Index at = i * plane.pitch + (j & shift) * plane.span + (j >> shift);
          opaque(at);
          KDISPATCH_FOR_ROWS sums[r] = hn::MulAdd(span.load(from[r] + at), weight, sums[r]);
        }
      }
      finish_span(sums, block.epilogue, block.y.data, places, span);
    });
  }
}

template <class T>
void convolve_plane(const PlaneBlock<T>& block_arg) {
  assert(block_arg.rows.dilation == 1 && block_arg.cols.dilation == 1 &&
         block_arg.cols.stride <= 2);
  const PlaneBlock<T> block = block_arg;
  const PaddedPlane plane(block.rows, block.cols);
  pad_plane(block, plane);
  const bool is_3x3 = !is_fallback && block.rows.taps == 3 && block.cols.taps == 3 &&
                      block.rows.stride == block.cols.stride;
  if (is_3x3) {
    block.rows.stride == 1 ? slide_plane_3x3<1>(block, plane) : slide_plane_3x3<2>(block, plane);
  } else {
    slide_plane(block, plane);
  }
  activate_stored_rows(block.y, block.rows.output, block.cols.output, block.epilogue.activation);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
