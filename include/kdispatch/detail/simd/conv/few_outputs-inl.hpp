// The implicit GEMM for so few output channels that they would leave most lanes idle. Its vectors
// run along the input channels instead, in matmul's dot-product tile, and the lanes of each sum are
// added up at the end.
#ifndef KDISPATCH_FEW_OUTPUTS_INL
#define KDISPATCH_FEW_OUTPUTS_INL

#include "kdispatch/detail/simd/conv/implicit-inl.hpp"
#include "kdispatch/detail/simd/matmul/dot-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// A partial tile repeats its last pixel or channel, and drops the extra totals.
template <int Rows, int Cols, class T>
HWY_NOINLINE void dot_pixels(const GatherBlock<T>& block_arg) {
  const GatherBlock<T> block = block_arg;
  for (Index top = 0; top < block.rows; top += Rows) {
    const PixelPlaces<true> places{block.pixels + top, block.rows - 1 - top};
    DotTile<T, T, Rows, Cols> tile;
    for (Index i = 0; i < block.segment_count; ++i) {
      const Segment segment = block.segments[i];
      std::array<const T*, Rows> a;
      std::array<const T*, Cols> b;
      KDISPATCH_FOR_ROWS a[r] = block.x + places.pixel(r).in + segment.in;
      KDISPATCH_UNROLL
      for (int c = 0; c < Cols; ++c)
        b[c] = block.b.data + std::min<Index>(c, block.cols - 1) * block.b.row + segment.k;
      tile.accumulate(a, b, segment.depth);
    }
    const auto totals = tile.totals();
    for (int r = 0; r < Rows && r <= places.last; ++r) {
      for (Index c = 0; c < block.cols; ++c) {
        const Index at = places.offset(r) + c;
        T value = totals[r * Cols + c];
        if (block.residual != nullptr) value += block.residual[at];
        if (block.bias != nullptr) value += block.bias[c];
        if (rectifies(block.activation) && value < 0) value = 0;
        block.y[at] = block.activation.kind == Activation::Relu6 && value > 6 ? 6 : value;
      }
    }
  }
}

/// Picks the register tile by the number of output channels, with the shapes of matmul's dot tile.
template <class T>
void convolve_by_dots(const GatherBlock<T>& block) {
  assert(block.cols > 0 && block.cols <= most_dot_outputs);
  void (*kernel)(const GatherBlock<T>&) = dot_pixels<3 * registers / 16, most_dot_outputs>;
  if constexpr (!is_fallback) {
    if (block.cols == 1) kernel = dot_pixels<8, 1>;
    if (block.cols == 2) kernel = dot_pixels<6, 2>;
    if (block.cols == 3) kernel = dot_pixels<registers / 4, 3>;
  }
  kernel(block);
  activate_pixels(block);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
