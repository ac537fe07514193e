// The micro-kernels of max and average pooling, with one channel in each lane. They reduce the
// valid taps of one output pixel in order, so the padding is never read, and they need only two
// vector registers.
#ifndef KDISPATCH_POOL_INL
#define KDISPATCH_POOL_INL

#include <bit>
#include <cstdint>

#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/simd/spans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Reduces each pixel's taps: `term` maps an input, `fold` combines two, and `finish` maps the
/// result.
template <class T, class Term, class Fold, class Finish>
HWY_INLINE void fold_taps(const Gather<T>& block_arg, const Term& term, const Fold& fold,
                          const Finish& finish) {
  assert(block_arg.segment_count > 0);
  const Gather<T> block = block_arg;
  for (Index row = 0; row < block.rows; ++row) {
    const T* const x = block.x + block.pixels[row].in;
    T* const y = block.y + block.pixels[row].out;
    for_each_span<T>(block.cols, [&](auto span) KDISPATCH_LAMBDA {
      Vec<T> folded = term(span.load(x + block.segments[0].in));
      for (Index tap = 1; tap < block.segment_count; ++tap)
        folded = fold(folded, term(span.load(x + block.segments[tap].in)));
      span.store(finish(folded), y);
    });
  }
}

template <class T>
void pool_max(const Gather<T>& block) {
  const auto larger = [](Vec<T> max, Vec<T> value) KDISPATCH_LAMBDA {
    return hn::IfThenElse(hn::Eq(value, value), at_least(max, value), value);  // NaN stays
  };
  const auto same = [](Vec<T> value) KDISPATCH_LAMBDA { return value; };
  fold_taps(block, same, larger, same);
}

/// Each term is scaled down by a power of two, so that no sum overflows. `in_register` keeps that
/// multiplication out of an FMA, whose latency would slow the chain of additions.
template <class T>
void pool_average(const Gather<T>& block, T divisor) {
  const T scale =
      1 / static_cast<T>(std::bit_ceil(static_cast<std::uint64_t>(block.segment_count)));
  fold_taps(
      block,
      [&](Vec<T> value) KDISPATCH_LAMBDA { return in_register(hn::Mul(value, splat(scale))); },
      [](Vec<T> sum, Vec<T> term) KDISPATCH_LAMBDA { return hn::Add(sum, term); },
      [&](Vec<T> sum) KDISPATCH_LAMBDA { return hn::Div(sum, splat(divisor * scale)); });
}

template <class T>
inline constexpr PoolKernels<T> pool_table{pool_max<T>, pool_average<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
