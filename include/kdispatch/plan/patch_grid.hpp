// Cuts the output of a convolution or a pooling into patches, each a task.
#pragma once

#include <algorithm>
#include <utility>

#include "kdispatch/plan/sliding_axis.hpp"

namespace kdispatch::detail {

/// The channels of one side, and the order that the kernel wants them in: as they are, or with
/// `interleave` above 1, dealt out so that member i of every group comes before member i + 1 of
/// any.
struct ChannelOrder {
  Index count = 0;
  Index interleave = 1;
  bool staged = false;  ///< whether a patch of this side goes through scratch
};

/// Patches of about equal size: several images, a band of rows, or part of a band.
struct PatchGrid {
  Sliding sliding{};
  Index images = 0;
  ChannelOrder in{};
  ChannelOrder out{};
  Index output_tile = 1;  ///< patches are made of squares with this side
  /// Whether the rows under a dilated filter go a phase at a time, so that a patch's copy of the
  /// input holds no rows that it skips.
  bool by_dilation_phase = false;
  Index phases = 1;
  /// How many squares an image has, and into how many parts each axis is cut.
  Index down = 1;
  Index across = 1;
  Index image_parts = 1;
  Index row_parts = 1;
  Index col_parts = 1;
  /// Two more copies of a patch: its input as integers, and a residual that follows the activation.
  bool rounds_input = false;
  bool holds_residual = false;

  /// A patch gets at most `pixels`, and fewer if its copies would be much larger than L2.
  constexpr void cut(Index pixels, Index least_pixels) {
    const double copies = volume(in.count, sliding.rows.stride, sliding.cols.stride) /
                              sliding.polyphases() *
                              ((in.staged ? 1 : 0) + (rounds_input ? 0.5 : 0)) +
                          volume(out.count) * ((out.staged ? 1 : 0) + (holds_residual ? 1 : 0));
    if (copies > 0)
      pixels = std::min(pixels, std::max(static_cast<Index>(0x1p17 / copies), least_pixels));
    if (by_dilation_phase) phases = std::min(sliding.rows.phases(), sliding.rows.output);
    down = ceil_div(tallest().output, output_tile);
    across = ceil_div(sliding.cols.output, output_tile);
    const Index tiles = std::max<Index>(pixels / (output_tile * output_tile), 1);
    col_parts = ceil_div(across, tiles);
    row_parts = ceil_div(down, std::max<Index>(tiles / across, 1));
    image_parts = ceil_div(std::max<Index>(images, 1), std::max<Index>(tiles / down / across, 1));
  }

  /// A patch gets at most so many `rows` and `cols`, and more images only if it has all of those.
  constexpr void cut_into(Index rows, Index cols) {
    down = sliding.rows.output;
    across = sliding.cols.output;
    col_parts = ceil_div(across, cols);
    row_parts = ceil_div(down, rows);
    const Index together = row_parts * col_parts == 1 ? rows / down : 1;
    image_parts = ceil_div(std::max<Index>(images, 1), together);
  }

  /// Cuts further, as far as the image allows: into `least` patches, and a multiple of `balance`.
  constexpr void refine(Index least, Index balance) {
    for (const auto& [parts, most] :
         {std::pair{&image_parts, images}, {&row_parts, down}, {&col_parts, across}}) {
      while (*parts < most &&
             (count() < least || (count() % balance != 0 && count() < tasks_per_thread * balance)))
        ++*parts;
    }
  }

  constexpr Index count() const {
    return bounded_volume(image_parts, phases, row_parts, col_parts);
  }

  constexpr Index most_outputs() const { return most_images() * most_rows() * most_cols(); }

  constexpr Index most_inputs() const {
    return most_images() * window(tallest(), most_rows()) * most_input_cols();
  }

  constexpr Index most_images() const { return ceil_div(images, image_parts); }
  constexpr Index most_rows() const { return ceil_div(down, row_parts) * output_tile; }
  constexpr Index most_cols() const { return ceil_div(across, col_parts) * output_tile; }
  constexpr Index most_input_cols() const { return window(sliding.cols, most_cols()); }

 private:
  /// The most inputs that so many outputs read.
  static constexpr Index window(const SlidingAxis& axis, Index outputs) {
    const Index span = (std::min(outputs, axis.output) - 1) * axis.stride + axis.reach();
    return std::min(ceil_div(span, axis.upsampling), axis.input);
  }

  constexpr SlidingAxis tallest() const {
    if (!by_dilation_phase) return sliding.rows;
    SlidingAxis axis = sliding.rows.phase(0);
    axis.input = ceil_div(sliding.rows.input, sliding.rows.dilation);
    return axis;
  }
};

/// What a call knows beyond its problem: whether each side's channels are contiguous.
struct ImageFacts {
  bool dense_input = true;
  bool dense_output = true;
};

}  // namespace kdispatch::detail
