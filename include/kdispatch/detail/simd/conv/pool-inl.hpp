// Pooling, with a channel in each lane. It holds two vectors, and takes the taps in their order.
#ifndef KDISPATCH_POOL_INL
#define KDISPATCH_POOL_INL

#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/simd/spans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Folds each pixel's taps, of which there is at least one.
template <class T, class Fold, class Finish>
HWY_INLINE void fold_taps(const Gather<T>& shared, const Fold& fold, const Finish& finish) {
  const Gather<T> block = shared;
  for (Index row = 0; row < block.rows; ++row) {
    const T* const x = block.x + block.pixels[row].in;
    T* const y = block.y + block.pixels[row].out;
    for_each_span<T>(block.cols, [&](auto span) KDISPATCH_LAMBDA {
      Vec<T> folded = span.load(x + block.segments[0].in);
      for (Index tap = 1; tap < block.segment_count; ++tap)
        folded = fold(folded, span.load(x + block.segments[tap].in));
      span.store(finish(folded), y);
    });
  }
}

template <class T>
void pool_max(const Gather<T>& block) {
  const auto larger = [](Vec<T> max, Vec<T> value) KDISPATCH_LAMBDA {
    return hn::IfThenElse(hn::Eq(value, value), at_least(max, value), value);  // NaN stays
  };
  fold_taps(block, larger, [](Vec<T> max) KDISPATCH_LAMBDA { return max; });
}

template <class T>
void pool_average(const Gather<T>& block, T divisor) {
  fold_taps(
      block, [](Vec<T> sum, Vec<T> value) KDISPATCH_LAMBDA { return hn::Add(sum, value); },
      [&](Vec<T> sum) KDISPATCH_LAMBDA { return hn::Div(sum, splat(divisor)); });
}

template <class T>
inline constexpr PoolKernels<T> pool_table{pool_max<T>, pool_average<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
