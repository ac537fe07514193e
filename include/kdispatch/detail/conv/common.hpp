// Convolution and pooling in plain C++.
#pragma once

#include <cmath>
#include <limits>

#include "kdispatch/detail/conv/convolution.hpp"
#include "kdispatch/detail/kernels/epilogue.hpp"

namespace kdispatch::detail::common {

/// Sets each output to `value(image, y, x, channel)`.
template <class Value>
void for_each_output(const Frames& frames, Index channels, const Value& value) {
  for (Index image = 0; image < frames.images; ++image) {
    for (Index y = 0; y < frames.rows.output; ++y) {
      for (Index x = 0; x < frames.cols.output; ++x) {
        for (Index channel = 0; channel < channels; ++channel)
          frames.y(image, y, x, channel) = value(image, y, x, channel);
      }
    }
  }
}

/// Calls `body(row, col, inputs)` for each tap of output (y, x) that misses the padding.
template <class Body>
void for_each_tap(const Frames& frames, Index image, Index y, Index x, const Body& body) {
  const Range rows = frames.rows.real_taps(y);
  const Range cols = frames.cols.real_taps(x);
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index col = cols.begin; col < cols.end; ++col) {
      body(row, col,
           frames.x.from(image, frames.rows.source(y, row), frames.cols.source(x, col), 0));
    }
  }
}

inline void conv2d(const Convolution& conv) {
  const Frames& frames = conv.frames;
  const FilterShape& filter = conv.filter;
  for_each_output(
      frames, filter.groups * filter.outputs, [&](Index image, Index y, Index x, Index channel) {
        const Index group = channel / filter.outputs;
        float sum = 0;
        for_each_tap(frames, image, y, x, [&](Index row, Index col, Image<const float> inputs) {
          for (Index i = 0; i < filter.inputs; ++i) {
            sum += inputs(0, 0, 0, group * filter.inputs + i) *
                   conv.weight(group, channel % filter.outputs, i, row, col);
          }
        });
        return conv.epilogue(frames.residual.from(image, y, x, 0))(sum, 0, channel);
      });
}

inline void max_pool2d(const Frames& frames, Index channels) {
  for_each_output(frames, channels, [&](Index image, Index y, Index x, Index channel) {
    float max = -std::numeric_limits<float>::infinity();
    for_each_tap(frames, image, y, x, [&](Index /*row*/, Index /*col*/, Image<const float> inputs) {
      const float value = inputs(0, 0, 0, channel);
      if (value > max || std::isnan(value)) max = value;
    });
    return max;
  });
}

inline void average_pool2d(const Frames& frames, Index channels, bool count_padding) {
  for_each_output(frames, channels, [&](Index image, Index y, Index x, Index channel) {
    double sum = 0;
    Index count = 0;
    for_each_tap(frames, image, y, x, [&](Index /*row*/, Index /*col*/, Image<const float> inputs) {
      sum += inputs(0, 0, 0, channel);
      ++count;
    });
    return static_cast<float>(
        sum / (count_padding ? volume(frames.rows.taps, frames.cols.taps) : volume(count)));
  });
}

}  // namespace kdispatch::detail::common
