// Cuts the output of a convolution or a pooling into patches. A patch is the output pixels of one
// task. The kernels need contiguous channels, so other layouts are staged: copied through scratch a
// patch at a time. Small patches keep those copies in the cache and bound the scratch.
#pragma once

#include <algorithm>
#include <utility>

#include "kdispatch/plan/sliding_axis.hpp"

namespace kdispatch::detail {

/// The channels of the input or the output, and the order that the kernel needs. If `interleave` is
/// above 1, it is the size of a group, and channel i of every group comes before channel i + 1 of
/// any.
struct ChannelOrder {
  Index count = 0;
  Index interleave = 1;
  bool staged = false;  ///< true if each patch is copied through scratch
};

/// Patches of about equal size. Each is several images, some rows of one, or a part of such rows.
struct PatchGrid {
  Sliding sliding{};
  Index images = 0;
  ChannelOrder in{};
  ChannelOrder out{};
  Index output_tile = 1;  ///< a patch is made of square output tiles with this side
  /// True if a patch takes its rows from one of the dilation `phases`, so that its copy of the
  /// input holds no rows that the filter skips.
  bool by_dilation_phase = false;
  Index phases = 1;
  /// The output tiles of an image on each axis, and the parts that each axis is cut into.
  Index down = 1;
  Index across = 1;
  Index image_parts = 1;
  Index row_parts = 1;
  Index col_parts = 1;
  /// Each of these costs one more copy of a patch: its input rounded to integers, or a residual
  /// that is added after the activation.
  bool rounds_input = false;
  bool holds_residual = false;

  /// Gives a patch at most `pixels`. If its copies would exceed 512 KiB it gets fewer, down to
  /// `least_pixels`.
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

  /// Gives a patch at most `rows` by `cols` pixels. Images that fit whole may go into one patch
  /// together.
  constexpr void cut_into(Index rows, Index cols) {
    down = sliding.rows.output;
    across = sliding.cols.output;
    col_parts = ceil_div(across, cols);
    row_parts = ceil_div(down, rows);
    const Index together = row_parts * col_parts == 1 ? rows / down : 1;
    image_parts = ceil_div(std::max<Index>(images, 1), together);
  }

  /// Cuts further, as far as the image allows, until there are at least `least` patches and they
  /// divide evenly among `balance` threads.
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

/// What a call knows beyond its problem. An image is dense if its channels are contiguous.
struct ImageFacts {
  bool dense_input = true;
  bool dense_output = true;
};

}  // namespace kdispatch::detail
