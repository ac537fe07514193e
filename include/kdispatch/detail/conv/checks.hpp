// From the views of a convolution to a checked Convolution.
#pragma once

#include "kdispatch/conv_options.hpp"
#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/detail/conv/convolution.hpp"
#include "kdispatch/plan/conv_problem.hpp"

namespace kdispatch::detail {

inline Frames checked_frames(const char* op, const Sliding& sliding, const View<const float, 4>& x,
                             Index channels, const View<float, 4>& y) {
  check_extents(op, "y", y, {x.extent(0), channels, sliding.rows.output, sliding.cols.output});
  check_writable(op, "y", y);
  check_apart(op, "y", y, "x", x);
  return {x.extent(0), sliding.rows, sliding.cols, image_of(x), image_of(y)};
}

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

inline Indices<4> convolved_extents(const Indices<4>& x, const Indices<4>& weights,
                                    const ConvOptions& options) {
  const Sliding sliding = sliding_of(checked_conv_problem(x, weights, options));
  return {x[0], weights[0], sliding.rows.output, sliding.cols.output};
}

inline Convolution checked_convolution(const ConvProblem& problem, const View<const float, 4>& x,
                                       const Indices<4>& weights, const View<float, 4>& y,
                                       const ConvOptions& options) {
  constexpr const char* op = "conv2d";
  Convolution conv{.frames = checked_frames(op, sliding_of(problem), x, problem.out_channels, y),
                   .filter = filter_shape(weights, options.groups),
                   .activation = options.activation};
  check_activation(op, options.activation);
  conv.bias = checked_columns(op, "bias", options.bias, "y", y, problem.out_channels);
  if (options.residual) {
    check_extents(op, "residual", *options.residual, y.extents());
    check_apart_or_same(op, "y", y, "residual", *options.residual);
    conv.frames.residual = image_of(*options.residual);
  }
  return conv;
}

}  // namespace kdispatch::detail
