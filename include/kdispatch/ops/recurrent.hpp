// The ops of recurrent layers, such as Gated DeltaNet and Mamba-2. Their state is the caller's
// memory, and is updated in place.
#pragma once

#include "kdispatch/base/wrong_argument.hpp"
#include "kdispatch/detail/recurrent/run.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/types/recurrent_options.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// Linear attention, with a state S for each sequence and each head of V. For each token in turn:
///
///     S = exp(decay) * S           with a decay
///     u = beta * (v - S' k)        with a beta; otherwise u = v
///     S = S + k u'
///     out = scale * S' q
///
/// The operands may have any strides:
///
///     q, k    [batch, heads, tokens, key dim]
///     v, out  [batch, heads, tokens, value dim]
///     state   [slots, heads of v, key dim, value dim]
///
/// K may have fewer heads than V, and Q fewer or more. The output has the larger of Q's and V's
/// counts. Throws `Error`, before it writes the output or the state, for bad extents or slots.
template <detail::AnyDispatcher D>
void linear_attention(const D& dispatcher, const View<const float, 4>& q,
                      const View<const float, 4>& k, const View<const float, 4>& v,
                      const View<float, 4>& state, const View<float, 4>& out,
                      const LinearAttentionOptions& options = {}) {
  detail::run_linear_attention(detail::Call(dispatcher), q, k, v, state, out, options);
}

/// `linear_attention` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void linear_attention(const View<const float, 4>& q, const View<const float, 4>& k,
                      const View<const float, 4>& v, const View<float, 4>& state,
                      const View<float, 4>& out, const LinearAttentionOptions& options = {}) {
  linear_attention(D{}, q, k, v, state, out, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(linear_attention, KDISPATCH_ARGUMENT(q, View<const float, 4>),
                               KDISPATCH_ARGUMENT(k, View<const float, 4>),
                               KDISPATCH_ARGUMENT(v, View<const float, 4>),
                               KDISPATCH_ARGUMENT(state, View<float, 4>),
                               KDISPATCH_ARGUMENT(out, View<float, 4>),
                               const LinearAttentionOptions& = {});

/// A depthwise convolution along the tokens, in which the last tap reads the output's own token.
/// The state holds the inputs that came before, the oldest first. `y` may be exactly `x`.
///
///     x, y    [batch, tokens, channels]
///     filter  [channels, taps]
///     state   [slots, (taps - 1) * dilation, channels]
template <detail::AnyDispatcher D>
void causal_conv1d(const D& dispatcher, const View<const float, 3>& x,
                   const View<const float, 2>& filter, const View<float, 3>& state,
                   const View<float, 3>& y, const CausalConvOptions& options = {}) {
  detail::run_causal_conv(detail::Call(dispatcher), x, filter, state, y, options);
}

/// `causal_conv1d` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void causal_conv1d(const View<const float, 3>& x, const View<const float, 2>& filter,
                   const View<float, 3>& state, const View<float, 3>& y,
                   const CausalConvOptions& options = {}) {
  causal_conv1d(D{}, x, filter, state, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(causal_conv1d, KDISPATCH_ARGUMENT(x, View<const float, 3>),
                               KDISPATCH_ARGUMENT(filter, View<const float, 2>),
                               KDISPATCH_ARGUMENT(state, View<float, 3>),
                               KDISPATCH_ARGUMENT(y, View<float, 3>),
                               const CausalConvOptions& = {});

}  // namespace kdispatch
