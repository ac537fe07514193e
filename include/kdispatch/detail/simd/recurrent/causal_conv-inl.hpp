// The kernel of `causal_conv1d`, with a channel in each vector lane.
//
// SiLU, which the models that use this op apply, keeps the arithmetic units busy and the loads
// idle. So it is applied in registers, where the convolution's loads hide behind it.
#ifndef KDISPATCH_CAUSAL_CONV_INL
#define KDISPATCH_CAUSAL_CONV_INL

#include "kdispatch/detail/kernels/recurrent.hpp"
#include "kdispatch/detail/simd/activations-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Those `channels` of one token, for any filter.
template <class T>
HWY_INLINE void convolve_token(const CausalConvBlock<T>& block, Index token, Range channels) {
  const auto convolve =
      [&]<std::size_t Count, class Span>(SpanGroup<T, Count, Span> group) KDISPATCH_LAMBDA {
        group.span.offset += channels.begin;
        Vecs<T, Count> sums = KDISPATCH_EACH(group.load(block.bias, i));
        for (Index tap = 0; tap < block.taps; ++tap) {
          const T* const x = &block.x(token + tap * block.dilation, 0);
          sums = KDISPATCH_EACH(
              hn::MulAdd(group.load(&block.filter(tap, 0), i), group.load(x, i), sums[i]));
        }
        if (block.activation.kind == Activation::Silu) sums = silu<T>(sums);
        group.store(sums, &block.y(token, 0));
      };
  for_each_span_group<T>(channels.size(), convolve);
}

/// Four tokens from `first` on, for the usual filter of four adjacent taps. Neighbouring tokens
/// share their inputs and taps, so this loads a third as much as `convolve_token`, and gives the
/// same bits.
template <class T>
HWY_INLINE void convolve_four_tokens(const CausalConvBlock<T>& block, Index first, Index channels) {
  constexpr std::size_t Count = 4;
  constexpr int Rows = Count;
  constexpr int inputs = 2 * Rows - 1;
  const auto sums_at = [&](Index channel) KDISPATCH_LAMBDA {
    const WholeSpan<T> span{channel};
    const auto taps = KDISPATCH_EACH(span.load(&block.filter(i, 0)));
    const Vec<T> bias = span.load(block.bias);
    Vecs<T, Count> sums{bias, bias, bias, bias};
    KDISPATCH_UNROLL
    for (int input = 0; input < inputs; ++input) {
      const Vec<T> x = in_register(span.load(&block.x(first + input, 0)));
      KDISPATCH_FOR_ROWS {
        if (input >= r && input - r < Rows) sums[r] = hn::MulAdd(taps[input - r], x, sums[r]);
      }
    }
    return sums;
  };
  // The sums run one vector ahead, so that SiLU's long chain does not wait for their loads.
  Vecs<T, Count> ahead = sums_at(0);
  for (Index channel = 0; channel < channels; channel += lanes<T>) {
    Vecs<T, Count> sums = ahead;
    ahead = sums_at(std::min(channel + lanes<T>, channels - lanes<T>));
    if (block.activation.kind == Activation::Silu) sums = silu<T>(sums);
    KDISPATCH_FOR_ROWS WholeSpan<T>{channel}.store(sums[r], &block.y(first + r, 0));
  }
}

template <class T>
void convolve_tokens(const CausalConvBlock<T>& block_arg) {
  const CausalConvBlock<T> block = block_arg;
  const Activation kind = block.activation.kind;
  const bool is_usual = !is_fallback && block.taps == 4 && block.dilation == 1;
  for (Index end = block.tokens; end > 0;) {
    const Index shared = is_usual && end >= 4 ? round_down(block.channels, lanes<T>) : 0;
    const Index first = end - (shared > 0 ? 4 : 1);
    if constexpr (!is_fallback) {
      if (shared > 0) convolve_four_tokens(block, first, shared);
    }
    while (end > first) {
      convolve_token(block, --end, {shared, block.channels});
      if (kind != Activation::None && kind != Activation::Silu)
        activate_row(&block.y(end, 0), &block.y(end, 0), block.channels, block.activation);
    }
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
