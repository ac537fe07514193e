// Convolution and its transpose. Images are [batch, channels, height, width]. Strides say how they
// lie in memory; channels-last is the fastest. A filter is [out_channels, in_channels / groups,
// height, width], and a transposed one is [in_channels, out_channels / groups, height, width].
#pragma once

#include <array>

#include "kdispatch/base/wrong_argument.hpp"
#include "kdispatch/detail/conv/quantized.hpp"
#include "kdispatch/detail/conv/run.hpp"
#include "kdispatch/detail/conv/transposed.hpp"
#include "kdispatch/ops/conv_weights.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/ops/images.hpp"
#include "kdispatch/types/conv_options.hpp"

namespace kdispatch {

/// The extents of `conv2d`'s output, from those of its input and weights.
inline std::array<Index, 4> conv2d_output_extents(const std::array<Index, 4>& x,
                                                  const std::array<Index, 4>& weights,
                                                  const ConvOptions& options = {}) {
  return detail::convolved_extents(x, weights, options);
}

/// Convolution: y = activation(cross-correlation of x with the weights + bias + residual). Images
/// are [batch, channels, height, width] with any strides, and channels-last is the fastest. The
/// weights are [out_channels, in_channels / groups, height, width].
template <detail::AnyDispatcher D>
void conv2d(const D& dispatcher, const View<const float, 4>& x, const View<const float, 4>& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  detail::run_conv(detail::Call(dispatcher), x, weights, y, options);
}

/// `conv2d` with packed weights, which saves packing them in each call and allows Winograd.
template <detail::AnyDispatcher D>
void conv2d(const D& dispatcher, const View<const float, 4>& x, const PackedConvWeights& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  detail::run_conv(detail::Call(dispatcher), x, detail::Access::contents(weights), y, options);
}

/// `conv2d` with 8-bit weights, which are fast with `quantize_activations`.
template <detail::AnyDispatcher D>
void conv2d(const D& dispatcher, const View<const float, 4>& x, const QuantizedConvWeights& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  detail::run_quantized_conv(detail::Call(dispatcher), x, detail::Access::contents(weights), y,
                             options);
}

/// `conv2d` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void conv2d(const View<const float, 4>& x, const View<const float, 4>& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  conv2d(D{}, x, weights, y, options);
}

/// `conv2d` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void conv2d(const View<const float, 4>& x, const PackedConvWeights& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  conv2d(D{}, x, weights, y, options);
}

/// `conv2d` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void conv2d(const View<const float, 4>& x, const QuantizedConvWeights& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  conv2d(D{}, x, weights, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(conv2d, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(weights, View<const float, 4>, PackedConvWeights,
                                                  QuantizedConvWeights),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const ConvOptions& = {});

/// The extents of `conv_transpose2d`'s output, from those of its input and weights.
inline std::array<Index, 4> conv_transpose2d_output_extents(const std::array<Index, 4>& x,
                                                            const std::array<Index, 4>& weights,
                                                            const ConvOptions& options = {},
                                                            HeightWidth output_padding = 0) {
  return detail::transposed_extents(x, weights, options, output_padding);
}

/// Transposed convolution, with weights [in_channels, out_channels / groups, height, width]. Each
/// input pixel adds itself times the filter to the output, a stride on from its neighbour. The
/// padding is cut off the output, whose extents say how much `output_padding` there is. The bias,
/// the residual and the activation are as in `conv2d`.
template <detail::AnyDispatcher D>
void conv_transpose2d(const D& dispatcher, const View<const float, 4>& x,
                      const View<const float, 4>& weights, const View<float, 4>& y,
                      const ConvOptions& options = {}) {
  detail::run_conv_transpose(detail::Call(dispatcher), x, weights, y, options);
}

/// `conv_transpose2d` with packed weights, which saves packing them in each call.
template <detail::AnyDispatcher D>
void conv_transpose2d(const D& dispatcher, const View<const float, 4>& x,
                      const PackedConvTransposeWeights& weights, const View<float, 4>& y,
                      const ConvOptions& options = {}) {
  detail::run_conv_transpose(detail::Call(dispatcher), x, detail::Access::contents(weights), y,
                             options);
}

/// `conv_transpose2d` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void conv_transpose2d(const View<const float, 4>& x, const View<const float, 4>& weights,
                      const View<float, 4>& y, const ConvOptions& options = {}) {
  conv_transpose2d(D{}, x, weights, y, options);
}

/// `conv_transpose2d` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void conv_transpose2d(const View<const float, 4>& x, const PackedConvTransposeWeights& weights,
                      const View<float, 4>& y, const ConvOptions& options = {}) {
  conv_transpose2d(D{}, x, weights, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(conv_transpose2d, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(weights, View<const float, 4>,
                                                  PackedConvTransposeWeights),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const ConvOptions& = {});

}  // namespace kdispatch
