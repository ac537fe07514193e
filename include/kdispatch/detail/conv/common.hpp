// `Path::Common` for convolution and pooling: direct loops in plain C++, for any strides.
#pragma once

#include <cmath>
#include <limits>

#include "kdispatch/detail/conv/convolution.hpp"
#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/plan/pool_plan.hpp"

namespace kdispatch::detail::common {

/// Sets each output to `value(image, y, x, channel)`.
template <class Value>
void for_each_output(const ImageIo& io, Index channels, const Value& value) {
  for (Index image = 0; image < io.images; ++image) {
    for (Index y = 0; y < io.rows.output; ++y) {
      for (Index x = 0; x < io.cols.output; ++x) {
        for (Index channel = 0; channel < channels; ++channel)
          io.y(image, y, x, channel) = value(image, y, x, channel);
      }
    }
  }
}

/// Calls `body(tap, inputs)` for each tap of output (y, x) that misses the padding.
template <class Body>
void for_each_tap(const ImageIo& io, Index image, Index y, Index x, const Body& body) {
  const Range rows = io.rows.valid_taps(y);
  const Range cols = io.cols.valid_taps(x);
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index col = cols.begin; col < cols.end; ++col) {
      body(io.filter_tap(row, col),
           io.x.from(image, io.rows.source(y, row), io.cols.source(x, col), 0));
    }
  }
}

/// `weight` takes the arguments of `Convolution::weight`.
template <class Weight>
void conv2d(const Convolution& conv, const Weight& weight) {
  const FilterShape& filter = conv.filter;
  conv.io.for_each_polyphase([&](const ImageIo& io) {
    for_each_output(io, filter.groups * filter.outputs,
                    [&](Index image, Index y, Index x, Index channel) {
                      const Index group = channel / filter.outputs;
                      float sum = 0;
                      for_each_tap(io, image, y, x, [&](Index tap, Image<const float> inputs) {
                        for (Index i = 0; i < filter.inputs; ++i) {
                          sum += inputs(0, 0, 0, group * filter.inputs + i) *
                                 weight(group, channel % filter.outputs, i, tap);
                        }
                      });
                      const Image<const float> residual = io.residual.from(image, y, x, 0);
                      if (!conv.late_residual) return conv.epilogue(residual)(sum, 0, channel);
                      return conv.epilogue({})(sum, 0, channel) + residual(0, 0, 0, channel);
                    });
  });
}

inline void conv2d(const Convolution& conv) {
  conv2d(conv, [&](auto... place) { return conv.weight(place...); });
}

/// Writes the input to `to`, channels-last, with the values that `quantize_activations` rounds it
/// to.
inline Image<const float> rounded_input(const Convolution& conv, float* to) {
  const ImageIo& io = conv.io;
  const Index inputs = conv.filter.inputs;
  const Index channels = conv.filter.groups * inputs;
  const Index row = io.cols.input * channels;
  const Image<const float> rounded{to, io.rows.input * row, row, channels, 1};
  for (Index line = 0; line < io.images * io.rows.input; ++line) {
    for (Index x = 0; x < io.cols.input; ++x) {
      const Matrix<const float> groups{&io.x(line / io.rows.input, line % io.rows.input, x, 0),
                                       inputs * io.x.channel, io.x.channel};
      for (Index group = 0; group < conv.filter.groups; ++group) {
        const ByteSteps steps(groups.from(group, 0), inputs);
        for (Index i = 0; i < inputs; ++i) *to++ = steps.nearest(groups(group, i));
      }
    }
  }
  return rounded;
}

inline void max_pool2d(const ImageIo& io, Index channels) {
  for_each_output(io, channels, [&](Index image, Index y, Index x, Index channel) {
    float max = -std::numeric_limits<float>::infinity();
    for_each_tap(io, image, y, x, [&](Index /*tap*/, Image<const float> inputs) {
      const float value = inputs(0, 0, 0, channel);
      if (value > max || std::isnan(value)) max = value;
    });
    return max;
  });
}

inline void average_pool2d(const ImageIo& io, const PoolProblem& problem, bool count_padding) {
  for_each_output(io, problem.channels, [&](Index image, Index y, Index x, Index channel) {
    double sum = 0;
    for_each_tap(io, image, y, x, [&](Index /*tap*/, Image<const float> inputs) {
      sum += inputs(0, 0, 0, channel);
    });
    return static_cast<float>(
        sum / pool_divisor(problem, count_padding, io.rows.valid_taps(y), io.cols.valid_taps(x)));
  });
}

}  // namespace kdispatch::detail::common
