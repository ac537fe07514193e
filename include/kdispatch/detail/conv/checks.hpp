// Checks the views and options of a convolution, and turns them into a `Convolution`. Every check
// comes before any output is written.
#pragma once

#include <concepts>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/conv/convolution.hpp"
#include "kdispatch/detail/weights/usable.hpp"
#include "kdispatch/plan/conv_problem.hpp"
#include "kdispatch/types/conv_options.hpp"

namespace kdispatch::detail {

inline ImageIo checked_images(const char* op, const Sliding& sliding, const View<const float, 4>& x,
                              Index channels, const View<float, 4>& y) {
  check_extents(op, "y", y, {x.extent(0), channels, sliding.rows.output, sliding.cols.output});
  check_writable(op, "y", y);
  check_apart(op, "y", y, "x", x);
  return {x.extent(0), sliding.rows, sliding.cols, image_of(x), image_of(y)};
}

inline ConvProblem conv_problem(const Indices<4>& x, const Indices<4>& weights, Index out_channels,
                                const ConvOptions& options) {
  return {x[0],
          x[1],
          out_channels,
          {x[2], x[3]},
          {weights[2], weights[3]},
          options.stride,
          options.padding,
          options.dilation,
          options.groups};
}

inline ConvProblem checked_conv_problem(const Indices<4>& x, const Indices<4>& weights,
                                        const ConvOptions& options) {
  const ConvProblem problem = conv_problem(x, weights, weights[0], options);
  check_problem(problem);
  if (weights[1] != x[1] / options.groups) {
    fail("conv2d: weights has extents ", listed(weights), ", expected ", x[1] / options.groups,
         " input channels: x has ", x[1], " in ", options.groups, " groups");
  }
  return problem;
}

inline Indices<4> convolved_extents(const Indices<4>& x, const Indices<4>& weights,
                                    const ConvOptions& options) {
  const Sliding sliding = sliding_of(checked_conv_problem(x, weights, options));
  return {x[0], weights[0], sliding.rows.output, sliding.cols.output};
}

inline void check_packed_groups(const char* op, const FilterShape& packed, Index groups) {
  if (packed.groups != groups)
    fail(op, ": groups is ", groups, ", but the weights were packed for ", packed.groups);
}

/// Refuses float weights that were packed for another precision, instruction set or number of
/// groups.
template <class Weights>
void check_if_packed(const char* op, const Config& config, const Weights& weights, Index groups) {
  if constexpr (std::derived_from<Weights, PackedFilter>) {
    check_usable(op, config, weights);
    check_packed_groups(op, weights.shape, groups);
  }
}

/// Points `conv` at packed weights, or at a view of raw ones, and returns their form.
template <bool Transposed, class Weights>
ConvWeightsForm bind_weights(const char* op, const Weights& weights, const View<float, 4>& y,
                             Convolution& conv) {
  conv.transposed = Transposed;
  if constexpr (std::derived_from<Weights, PackedFilter>) {
    conv.packed = weights.direct;
    conv.codes = weights.codes.get();
    conv.winograd = weights.winograd;
    conv.winograd_gains = weights.winograd_gains.get();
    if constexpr (Transposed) conv.by_taps = weights.by_taps;
    return Transposed || conv.winograd.data == nullptr ? ConvWeightsForm::Packed
                                                       : ConvWeightsForm::PackedWithWinograd;
  } else {
    check_apart(op, "y", y, "weights", weights);
    conv.raw = (Transposed ? transposed_filter_of : filter_of)(weights, conv.filter.groups).raw;
    return ConvWeightsForm::Raw;
  }
}

inline ImageLayout layout_of(const ImageIo& io) {
  const auto even = [](const auto& image, Index cols) { return image.row == cols * image.col; };
  if (!even(io.x, io.cols.input) || !even(io.y, io.cols.output) ||
      !even(io.residual, io.cols.output)) {
    return ImageLayout::Strided;
  }
  return io.x.channel == 1 ? ImageLayout::ChannelsLast : ImageLayout::ChannelsFirst;
}

/// Checks and binds everything but the weights, and sets `problem.layout`.
inline Convolution checked_convolution(const char* op, ConvProblem& problem, const Sliding& sliding,
                                       const View<const float, 4>& x, const View<float, 4>& y,
                                       const ConvOptions& options) {
  const Index groups = problem.groups;
  Convolution conv{.io = checked_images(op, sliding, x, problem.out_channels, y),
                   .filter = {groups, problem.out_channels / groups, problem.in_channels / groups,
                              problem.filter.height, problem.filter.width},
                   .activation = checked_activator(op, activator_of<float>(options))};
  conv.bias = checked_columns(op, "bias", options.bias, "y", y, problem.out_channels);
  if (options.residual) {
    check_extents(op, "residual", *options.residual, y.extents());
    check_apart_or_same(op, "y", y, "residual", *options.residual);
    conv.io.residual = image_of(*options.residual);
    conv.late_residual =
        options.residual_after_activation && options.activation != Activation::None;
  }
  problem.layout = layout_of(conv.io);
  return conv;
}

}  // namespace kdispatch::detail
