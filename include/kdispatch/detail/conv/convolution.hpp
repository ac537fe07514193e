// A convolution once it has been checked. Ordinary, transposed and 8-bit convolutions all come down
// to this form, so they run on the same drivers.
#pragma once

#include <algorithm>
#include <utility>

#include "kdispatch/base/image.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/weights/filter.hpp"
#include "kdispatch/plan/sliding_axis.hpp"
#include "kdispatch/types/activation.hpp"

namespace kdispatch::detail {

/// The input and output images of a sliding-window op and their geometry, or a patch of them.
struct ImageIo {
  Index images = 0;
  SlidingAxis rows;
  SlidingAxis cols;
  Image<const float> x;
  Image<float> y;
  Image<const float> residual{};  ///< optional
  /// Tap (row, col) is the filter's tap `first_tap + row * tap_row + col * tap_col`.
  Index first_tap = 0;
  Index tap_row = cols.taps;
  Index tap_col = 1;

  Index pixels() const { return images * rows.output * cols.output; }

  /// The output rows of one dilation phase, and the input rows that they read.
  ImageIo phase(Index at) const {
    ImageIo part{images, rows.phase(at), cols, x, y.from(0, at, 0, 0), residual.from(0, at, 0, 0)};
    if (part.rows.input > 0) part.x = x.from(0, rows.phase_start(at), 0, 0);
    if (part.rows.input > 1) part.x.row *= rows.dilation;
    if (part.rows.output > 1) {
      part.y.row *= rows.phases();
      part.residual.row *= rows.phases();
    }
    return part;
  }

  Index filter_tap(Index row, Index col) const { return first_tap + row * tap_row + col * tap_col; }

  /// Calls `body(io)` for each pair of a row and a column `Polyphase`. An ordinary convolution has
  /// one, which is the whole.
  template <class Body>
  void for_each_polyphase(const Body& body) const {
    for (Index top = 0; top < std::min(rows.upsampling, rows.output); ++top) {
      const Polyphase down(rows, top);
      for (Index left = 0; left < std::min(cols.upsampling, cols.output); ++left) {
        const Polyphase across(cols, left);
        const auto outputs = [&](auto image) {
          image = image.from(0, top, left, 0);
          if (down.axis.output > 1) image.row *= rows.upsampling;
          if (across.axis.output > 1) image.col *= cols.upsampling;
          return image;
        };
        body(ImageIo{images, down.axis, across.axis, x, outputs(y), outputs(residual),
                     filter_tap(down.first_tap, across.first_tap), down.tap_step * tap_row,
                     across.tap_step});
      }
    }
  }

  ImageIo channels_from(Index input, Index output) const {
    ImageIo part = *this;
    if (x.data != nullptr) part.x = x.from(0, 0, 0, input);
    part.y = y.from(0, 0, 0, output);
    part.residual = residual.from(0, 0, 0, output);
    return part;
  }
};

struct Convolution {
  ImageIo io;
  FilterShape filter;
  RawFilter raw{};  ///< the weights, unless they are packed or quantized
  FilterMatrices packed{};
  Panels<float> winograd{};  ///< optional: [36 * inputs, outputs]
  const WinogradGains* winograd_gains = nullptr;
  FilterMatrices by_taps{};  ///< for the overlap-add kernel, as in `PackedTransposedFilter`
  const PackedMatrix* quantized = nullptr;
  const std::byte* codes = nullptr;  ///< as in q16_filter.hpp, with or without `packed`
  bool transposed = false;
  Matrix<const float> bias{};
  Activator<float> activation{};
  bool late_residual = false;  ///< true if a residual is added after an activation

  bool is_packed() const { return packed.first.row != 0; }
  bool has_only_codes() const { return codes != nullptr && !is_packed(); }

  /// The epilogue for a matrix whose rows are the pixels of `residual`, which may be null.
  Epilogue<float> epilogue(Image<const float> residual) const {
    return {1,
            residual.data != nullptr ? 1.0F : 0.0F,
            {residual.data, residual.col, residual.channel},
            bias,
            activation};
  }

  /// For weights that are floats, raw or packed.
  float weight(Index group, Index output, Index input, Index tap) const {
    if (!is_packed())
      return raw.from(group, output)(0, tap / filter.width, tap % filter.width, input);
    const Index k = tap * filter.inputs + input;
    const Index first = packed.panel != 0 ? round_down(output, packed.first.row) : 0;
    return packed.from(group, k, first)(0, output - first);
  }

  /// Exchanges height and width. Packed weights stay valid only for a filter of one row or one
  /// column.
  void swap_axes() {
    std::swap(io.rows, io.cols);
    std::swap(filter.height, filter.width);
    [](auto&... images) { (std::swap(images.row, images.col), ...); }(io.x, io.y, io.residual,
                                                                      raw.first);
  }

  /// Some groups, or some outputs of one group, of a convolution whose weights are raw, or floats
  /// in panels.
  Convolution part(Range groups, Range outputs) const {
    const Index first = groups.begin * filter.outputs + outputs.begin;
    Convolution result = *this;
    result.filter.groups = groups.size();
    result.filter.outputs = outputs.size();
    result.io = io.channels_from(groups.begin * filter.inputs, first);
    if (is_packed()) {
      result.packed.first = packed.from(groups.begin, 0, outputs.begin);
    } else {
      result.raw = {raw.from(groups.begin, outputs.begin), raw.group};
    }
    result.bias = bias.from(0, first);
    return result;
  }
};

}  // namespace kdispatch::detail
