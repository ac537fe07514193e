// Images are [batch, channels, height, width], and filters [out_channels, in_channels / groups,
// height, width]. Strides say how they lie in memory; channels-last is the fastest.
#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <array>

#include "kdispatch/conv_options.hpp"
#include "kdispatch/detail/base/wrong_argument.hpp"
#include "kdispatch/detail/conv/quantized.hpp"
#include "kdispatch/detail/conv/run.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/packed_conv_weights.hpp"
#include "kdispatch/pool.hpp"
#include "kdispatch/quantized_conv_weights.hpp"

namespace kdispatch {

/// The extents of `conv2d`'s output, from those of its input and weights.
inline std::array<Index, 4> conv2d_output_extents(const std::array<Index, 4>& x,
                                                  const std::array<Index, 4>& weights,
                                                  const ConvOptions& options = {}) {
  return detail::convolved_extents(x, weights, options);
}

/// y = activation(cross-correlation of x with the weights + bias + residual)
template <detail::AnyDispatcher D>
void conv2d(const D& dispatcher, const View<const float, 4>& x, const View<const float, 4>& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  detail::run_conv(detail::Call(dispatcher), x, weights, y, options);
}

/// The same with packed weights, which saves packing them in each call and allows Winograd.
template <detail::AnyDispatcher D>
void conv2d(const D& dispatcher, const View<const float, 4>& x, const PackedConvWeights& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  detail::run_conv(detail::Call(dispatcher), x, detail::Access::contents(weights), y, options);
}

/// The same with 8-bit weights, which are fast with `quantize_activations`.
template <detail::AnyDispatcher D>
void conv2d(const D& dispatcher, const View<const float, 4>& x, const QuantizedConvWeights& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  detail::run_quantized_conv(detail::Call(dispatcher), x, detail::Access::contents(weights), y,
                             options);
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void conv2d(const View<const float, 4>& x, const View<const float, 4>& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  conv2d(D{}, x, weights, y, options);
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void conv2d(const View<const float, 4>& x, const PackedConvWeights& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  conv2d(D{}, x, weights, y, options);
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void conv2d(const View<const float, 4>& x, const QuantizedConvWeights& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  conv2d(D{}, x, weights, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(conv2d, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(weights, View<const float, 4>, PackedConvWeights,
                                                  QuantizedConvWeights),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const ConvOptions& = {});

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
