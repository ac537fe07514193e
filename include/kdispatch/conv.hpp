// Images are [batch, channels, height, width], and filters [out_channels, in_channels / groups,
// height, width]. Strides say how they lie in memory; channels-last is the fastest.
#pragma once

#include <array>

#include "kdispatch/conv_options.hpp"
#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/detail/conv/run.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/packed_conv_weights.hpp"
#include "kdispatch/pool.hpp"

namespace kdispatch {

namespace detail {

inline ConvProblem checked_conv_problem(const Indices<4>& x, const Indices<4>& weights,
                                        const ConvOptions& options) {
  const ConvProblem problem{x[0],
                            x[1],
                            weights[0],
                            {x[2], x[3]},
                            {weights[2], weights[3]},
                            options.stride,
                            options.padding,
                            options.dilation,
                            options.groups};
  check_problem(problem);
  if (weights[1] != x[1] / options.groups) {
    fail("conv2d: weights has extents ", listed(weights), ", expected ", x[1] / options.groups,
         " input channels: x has ", x[1], " in ", options.groups, " groups");
  }
  return problem;
}

inline Convolution checked_convolution(const ConvProblem& problem, const View<const float, 4>& x,
                                       const Indices<4>& weights, const View<float, 4>& y,
                                       const ConvOptions& options) {
  constexpr const char* op = "conv2d";
  Convolution conv{.frames = checked_frames(op, sliding_of(problem), x, problem.out_channels, y),
                   .filter = filter_shape(weights, options.groups),
                   .activation = options.activation};
  check_activation(op, options.activation);
  if (options.bias) {
    check_extents(op, "bias", *options.bias, {problem.out_channels});
    check_apart(op, "y", y, "bias", *options.bias);
    conv.bias = {options.bias->data(), 0, problem.out_channels > 1 ? options.bias->stride(0) : 1};
  }
  if (options.residual) {
    check_extents(op, "residual", *options.residual, y.extents());
    check_apart_or_same(op, "y", y, "residual", *options.residual);
    conv.frames.residual = image_of(*options.residual);
  }
  return conv;
}

inline ImageLayout layout_of(const Frames& frames) {
  const auto even = [](const auto& image, Index cols) { return image.row == cols * image.col; };
  if (!even(frames.x, frames.cols.input) || !even(frames.y, frames.cols.output) ||
      !even(frames.residual, frames.cols.output)) {
    return ImageLayout::Strided;
  }
  return frames.x.channel == 1 ? ImageLayout::ChannelsLast : ImageLayout::ChannelsFirst;
}

template <class D>
void run_conv(const D& dispatcher, ConvProblem problem, const Convolution& conv) {
  const CallLog log;
  problem.layout = layout_of(conv.frames);
  problem.weights = conv.winograd.data != nullptr ? ConvWeightsForm::PackedWithWinograd
                    : conv.is_packed()            ? ConvWeightsForm::Packed
                                                  : ConvWeightsForm::Raw;
  const ConvPlan plan = plan_here(dispatcher, problem);
  if (problem.batch > 0 && problem.out_channels > 0) execute(dispatcher, conv, plan);
  log.finish(problem, plan);
}

}  // namespace detail

/// The extents of `conv2d`'s output, from those of its input and weights.
inline std::array<Index, 4> conv2d_output_extents(const std::array<Index, 4>& x,
                                                  const std::array<Index, 4>& weights,
                                                  const ConvOptions& options = {}) {
  const detail::Sliding sliding =
      detail::sliding_of(detail::checked_conv_problem(x, weights, options));
  return {x[0], weights[0], sliding.rows.output, sliding.cols.output};
}

/// y = activation(cross-correlation of x with the weights + bias + residual)
template <detail::AnyDispatcher D>
void conv2d(const D& dispatcher, const View<const float, 4>& x, const View<const float, 4>& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  const ConvProblem problem = detail::checked_conv_problem(x.extents(), weights.extents(), options);
  detail::Convolution conv = detail::checked_convolution(problem, x, weights.extents(), y, options);
  detail::check_apart("conv2d", "y", y, "weights", weights);
  conv.raw = weights;
  detail::run_conv(dispatcher, problem, conv);
}

/// The same with packed weights, which saves packing them in each call and allows Winograd.
template <detail::AnyDispatcher D>
void conv2d(const D& dispatcher, const View<const float, 4>& x, const PackedConvWeights& weights,
            const View<float, 4>& y, const ConvOptions& options = {}) {
  const detail::PackedFilter& packed = detail::Access::contents(weights);
  if (packed.shape.groups != options.groups) {
    detail::fail("conv2d: groups is ", options.groups, ", but the weights were packed for ",
                 packed.shape.groups);
  }
  const ConvProblem problem = detail::checked_conv_problem(x.extents(), weights.extents(), options);
  detail::Convolution conv = detail::checked_convolution(problem, x, weights.extents(), y, options);
  conv.packed = packed.direct;
  conv.winograd = packed.winograd;
  detail::run_conv(dispatcher, problem, conv);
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

}  // namespace kdispatch
