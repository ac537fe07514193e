// The micro-kernels of group norm. The `sum_*` kernels add up x - pivot and its square, and the
// `scale_*` kernels write the result. Each comes in two forms, so that neither common layout is
// transposed: `*_planes` has its vectors along the pixels of a channel, and `*_pixels` along the
// channels of a pixel.
#ifndef KDISPATCH_GROUP_NORM_INL
#define KDISPATCH_GROUP_NORM_INL

#include <utility>

#include "kdispatch/detail/kernels/images.hpp"
#include "kdispatch/detail/simd/activations-inl.hpp"
#include "kdispatch/detail/simd/copy-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// The activation is applied to this many elements at a time, while they are still in L1.
inline constexpr Index activation_block = 1024;

template <class T>
Moments sum_planes(const NormBlock<T>& block) {
  assert(block.x.col == 1);
  constexpr Index sum_length = 32 * chains * lanes<T>;  // short float sums limit the rounding error
  const bool dense = block.x.row == block.cols;
  const Index cols = dense ? block.rows * block.cols : block.cols;
  const Vec<T> pivot = splat(block.pivots[0]);
  Moments total;
  for (Index row = 0; row < (dense ? 1 : block.rows); ++row) {
    for (Index first = 0; first < cols; first += sum_length) {
      const T* const x = &block.x(row, first);
      Chains<T> drift(0);
      Chains<T> squares(0);
      for_each_chained<T>(std::min(sum_length, cols - first),
                          [&](auto span, std::size_t chain) KDISPATCH_LAMBDA {
                            const Vec<T> deviation = span.padded(hn::Sub(span.load(x), pivot), 0);
                            drift[chain] = hn::Add(drift[chain], deviation);
                            squares[chain] = hn::MulAdd(deviation, deviation, squares[chain]);
                          });
      total.drift += sum_of(drift.sum());
      total.squares += sum_of(squares.sum());
    }
  }
  return total;
}

/// Calls `scale(row, cols)` for all of the block, and applies the activation to what that wrote.
template <class T, class Scale>
HWY_INLINE void scale_and_activate(const NormBlock<T>& block, const Scale& scale) {
  assert(block.x.col == 1 && block.y.col == 1);
  const bool activates = block.activation.kind != Activation::None;
  const Index step = activates ? activation_block : block.cols;
  Index waiting = 0;  // elements not yet activated; short adjacent rows go together
  for (Index row = 0; row < block.rows; ++row) {
    for (Index first = 0; first < block.cols; first += step) {
      const Range cols = Range{0, block.cols}.from(first, step);
      scale(row, cols);
      if (!activates) continue;
      waiting += cols.size();
      if (waiting < activation_block / 2 && block.y.row == block.cols && row + 1 < block.rows)
        continue;
      T* const y = block.y.data + (row * block.y.row + cols.end - waiting);
      activate_row<T>(y, y, std::exchange(waiting, 0), block.activation);
    }
  }
}

template <class T>
void scale_planes(const NormBlock<T>& block_arg) {
  const NormBlock<T> block = block_arg;
  scale_and_activate(block, [&](Index row, Range cols) KDISPATCH_LAMBDA {
    const Vec<T> pivot = splat(block.pivots[row]);
    const Vec<T> scale = splat(block.scales[row]);
    const Vec<T> shift = splat(block.shifts[row]);
    const T* const x = &block.x(row, cols.begin);
    T* const y = &block.y(row, cols.begin);
    for_each_chained<T>(cols.size(), [&](auto span, std::size_t /*chain*/) KDISPATCH_LAMBDA {
      span.store(hn::MulAdd(hn::Sub(span.load(x), pivot), scale, shift), y);
    });
  });
}

/// Adds `Rows` pixels to the sums, one vector of each in turn. The hardware prefetcher cannot
/// follow that, so this prefetches later pixels in address order.
template <int Rows, class T>
HWY_INLINE void add_pixels(const NormBlock<T>& block, Index row, T* drifts, T* squares) {
  const T* const x = &block.x(row, 0);
  const T* const next = x + std::max<Index>(Rows * block.x.row, 1024);
  for_each_span<T>(block.cols, [&](auto span) KDISPATCH_LAMBDA {
    if (block.x.row == block.cols) prefetch_run(next + Rows * span.offset, Rows * lanes<T>);
    const Vec<T> pivot = span.load(block.pivots);
    Vec<T> drift = splat<T>(0);
    Vec<T> square = splat<T>(0);
    KDISPATCH_FOR_ROWS {
      const Vec<T> deviation = hn::Sub(span.load(x + r * block.x.row), pivot);
      drift = hn::Add(drift, deviation);
      square = hn::MulAdd(deviation, deviation, square);
    }
    span.store(hn::Add(drift, span.load(drifts)), drifts);
    span.store(hn::Add(square, span.load(squares)), squares);
  });
}

template <class T>
void sum_pixels(const NormBlock<T>& block_arg, T* drifts, T* squares) {
  assert(block_arg.x.col == 1);
  constexpr int together = 8;
  const NormBlock<T> block = block_arg;
  std::fill_n(drifts, block.cols, T{0});
  std::fill_n(squares, block.cols, T{0});
  Index row = 0;
  for (; row + together <= block.rows; row += together)
    add_pixels<together>(block, row, drifts, squares);
  for (; row < block.rows; ++row) add_pixels<1>(block, row, drifts, squares);
}

template <class T>
void scale_pixels(const NormBlock<T>& block_arg) {
  const NormBlock<T> block = block_arg;
  scale_and_activate(block, [&](Index row, Range cols) KDISPATCH_LAMBDA {
    const Index at = cols.begin;
    const T* const x = &block.x(row, at);
    T* const y = &block.y(row, at);
    for_each_chained<T>(cols.size(), [&](auto span, std::size_t /*chain*/) KDISPATCH_LAMBDA {
      const Vec<T> deviation = hn::Sub(span.load(x), span.load(block.pivots + at));
      span.store(hn::MulAdd(deviation, span.load(block.scales + at), span.load(block.shifts + at)),
                 y);
    });
  });
}

template <class T>
inline constexpr GroupNormKernels<T> group_norm_table{sum_planes<T>, scale_planes<T>, sum_pixels<T>,
                                                      scale_pixels<T>, copy_matrix<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
