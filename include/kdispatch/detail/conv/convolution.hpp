// A convolution once it has been checked: the form that every path takes.
#pragma once

#include "kdispatch/activation.hpp"
#include "kdispatch/detail/base/image.hpp"
#include "kdispatch/detail/weights/filter.hpp"
#include "kdispatch/plan/sliding_axis.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch::detail {

/// The images of a sliding-window op.
struct Frames {
  Index images = 0;
  SlidingAxis rows;
  SlidingAxis cols;
  Image<const float> x;
  Image<float> y;
  Image<const float> residual{};  ///< optional

  Index pixels() const { return images * rows.output * cols.output; }

  /// The rows of `rows.phase(at)`.
  Frames phase(Index at) const {
    Frames part{images, rows.phase(at), cols, x, y.from(0, at, 0, 0), residual.from(0, at, 0, 0)};
    if (part.rows.input > 0) part.x = x.from(0, rows.phase_start(at), 0, 0);
    if (part.rows.input > 1) part.x.row *= rows.dilation;
    if (part.rows.output > 1) {
      part.y.row *= rows.phases();
      part.residual.row *= rows.phases();
    }
    return part;
  }

  Frames channels_from(Index input, Index output) const {
    return {images,
            rows,
            cols,
            x.data != nullptr ? x.from(0, 0, 0, input) : x,
            y.from(0, 0, 0, output),
            residual.from(0, 0, 0, output)};
  }
};

struct Convolution {
  Frames frames;
  FilterShape filter;
  View<const float, 4> raw{};  ///< the weights, unless they are packed
  FilterMatrices packed{};
  Panels<float> winograd{};  ///< optional: [36 * inputs, outputs]
  Matrix<const float> bias{};
  Activation activation = Activation::None;

  bool is_packed() const { return packed.first.row != 0; }

  /// With a row for each pixel of `residual`, which is optional.
  Epilogue<float> epilogue(Image<const float> residual) const {
    return {1,
            residual.data != nullptr ? 1.0F : 0.0F,
            {residual.data, residual.col, residual.channel},
            bias,
            activation};
  }

  float weight(Index group, Index output, Index input, Index row, Index col) const {
    if (!is_packed()) return raw(group * filter.outputs + output, input, row, col);
    const Index k = (row * filter.width + col) * filter.inputs + input;
    const Index first = packed.panel != 0 ? round_down(output, packed.first.row) : 0;
    return packed.from(group, k, first)(0, output - first);
  }

  /// Some groups, or some outputs of one group, of a convolution with raw weights.
  Convolution part(Range groups, Range outputs) const {
    const Index first = groups.begin * filter.outputs + outputs.begin;
    Convolution result = *this;
    result.filter.groups = groups.size();
    result.filter.outputs = outputs.size();
    result.frames = frames.channels_from(groups.begin * filter.inputs, first);
    result.raw = raw.slice(0, first, groups.size() * outputs.size());
    result.bias = bias.from(0, first);
    return result;
  }
};

}  // namespace kdispatch::detail
