// The driver of depthwise convolution on planar (channels-first) images. Such a layer does so
// little arithmetic that transposing it to channels-last would be much of the cost. So if the rows
// are wide enough to fill vectors, each task takes whole channels as they lie.
#pragma once

#include <algorithm>
#include <cmath>

#include "kdispatch/detail/conv/call.hpp"
#include "kdispatch/detail/conv/common.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// The kernel multiplies the padding, where a weight that is not finite would give NaN. This
/// computes a channel with such a weight in plain C++, and returns true if it did.
inline bool convolve_plainly_unless_finite(const Convolution& conv, Index channel) {
  const Matrix<const float> taps = conv.packed.from(channel, 0, 0);
  bool finite = true;
  for (Index tap = 0; tap < conv.filter.depth(); ++tap) finite &= std::isfinite(taps(tap, 0));
  if (finite) return false;
  Convolution one = conv;
  one.filter.groups = 1;
  one.io = conv.io.channels_from(channel, channel);
  one.packed.first = taps;
  one.bias = conv.bias.from(0, channel);
  common::conv2d(one);
  return true;
}

template <class T>
[[gnu::noinline]] void convolve_planes(const ConvCall& call, Index tasks, Workers workers) {
  const Convolution& conv = call.conv;
  const ImageIo& io = conv.io;
  const auto kernel = conv_kernels<T>(call.isa).plane;
  const Index block_rows = call.schedule.plane_rows;
  SlidingAxis tallest = io.rows;
  tallest.output = block_rows;
  const Index elements = PaddedPlane(tallest, io.cols).elements();
  const Scratch scratch(workers.count, [&](Carver& carver) { return carver.take<T>(elements); });
  workers.for_each(tasks, [&](Index task, int worker) {
    T* const padded = scratch[worker];
    std::fill_n(padded, elements, T{0});
    const Range channels = even_part(conv.filter.groups, tasks, task);
    for (Index channel = channels.begin; channel < channels.end; ++channel) {
      if (convolve_plainly_unless_finite(conv, channel)) continue;
      const Matrix<const T> taps = conv.packed.from(channel, 0, 0);
      for (Index image = 0; image < io.images; ++image) {
        for_each_range(io.rows.output, block_rows, [&](Range rows) {
          const auto plane = [&]<class U>(Image<U> of, Index top) {
            return Matrix<U>{of.from(image, top, 0, channel).data, of.row, 1};
          };
          const Range inputs = io.rows.window(rows);
          kernel({plane(io.x, inputs.empty() ? 0 : inputs.begin),
                  io.rows.part(rows),
                  io.cols,
                  {taps.data, conv.filter.width * taps.row, taps.row},
                  plane(io.y, rows.begin),
                  {1,
                   io.residual.data != nullptr ? T{1} : T{0},
                   plane(io.residual, rows.begin),
                   {conv.bias.from(0, channel).data, 0, 0},
                   conv.activation},
                  padded});
        });
      }
    }
  });
}

}  // namespace kdispatch::detail
