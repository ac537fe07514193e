// Decides whether Winograd's kernel may take a patch.
//
// Its transforms mix the 6x6 pixels of a tile, so each of the tile's outputs gets rounding errors
// in proportion to the largest of them, even if that lies outside the output's own 3x3 window. A
// mark for missing data, or the edge of a bright area, would drown the faint outputs beside it. So
// each pixel is given a magnitude, and no pixel may dwarf any window of its tile.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "kdispatch/detail/conv/call.hpp"

namespace kdispatch::detail {

template <class T>
class WinogradGuard {
 public:
  WinogradGuard(Carver& carver, const ConvCall& call, const PatchGrid& grid)
      : conv_(call.conv),
        kernels_(conv_kernels<T>(call.isa)),
        magnitudes_(carver.take<T>(grid.most_inputs() + spare_magnitudes)) {}

  bool accepts(const ImageIo& patch) const {
    const Index pixels = patch.rows.input * patch.cols.input;
    if (pixels == 0) return true;
    const WinogradGains& gains = *conv_.winograd_gains;
    for (Index image = 0; image < patch.images; ++image) {
      const auto weigh = [&](const std::vector<float>& of_channels) {
        return kernels_.pixel_magnitudes(patch.x.from(image, 0, 0, 0), patch.rows.input,
                                         patch.cols.input, of_channels.data(), conv_.filter.inputs,
                                         magnitudes_);
      };
      const T ignored = gains.ignored.empty() ? 0 : weigh(gains.ignored).most;
      const MagnitudeRange<T> range = weigh(gains.read);
      if (!(ignored < overflowing && range.most < overflowing)) return false;
      const bool even =
          range.least >= vanishing && range.most + ignored <= largest_ratio * range.least;
      if (!(even && covers_inputs(patch.rows) && covers_inputs(patch.cols)) &&
          !tiles_pass(patch, ignored))
        return false;
    }
    return true;
  }

 private:
  /// The limit on a tile's largest magnitude divided by the sum over any of its 3x3 windows. Among
  /// equal pixels an outlier may thus be 72 times as large, and then gives its neighbours a
  /// relative error of about 4e-5.
  static constexpr T largest_ratio = 8;
  /// Between these magnitudes, the transforms neither overflow nor round to denormals.
  static constexpr T vanishing = 0x1p-110;
  static constexpr T overflowing = 0x1p64;

  /// True if no window lies wholly in the padding.
  static bool covers_inputs(const SlidingAxis& axis) {
    return !axis.valid_taps(0).empty() && !axis.valid_taps(axis.output - 1).empty();
  }

  /// `ignored` is the most that the channels which are not in `magnitudes_` add to any pixel.
  bool tiles_pass(const ImageIo& patch, T ignored) const {
    for (Index y = 0; y < patch.rows.output; y += winograd_out) {
      for (Index x = 0; x < patch.cols.output; x += winograd_out) {
        if (!tile_passes(patch, ignored, Range{0, patch.rows.output}.from(y, winograd_out),
                         Range{0, patch.cols.output}.from(x, winograd_out)))
          return false;
      }
    }
    return true;
  }

  /// Tests the tile whose outputs are `rows` by `cols`.
  bool tile_passes(const ImageIo& patch, T ignored, Range rows, Range cols) const {
    std::array<std::array<T, winograd_in>, winograd_in> tile{};
    const Range ys = patch.rows.window(rows);
    const Range xs = patch.cols.window(cols);
    const Index top = patch.rows.source(rows.begin, 0);
    const Index left = patch.cols.source(cols.begin, 0);
    T most = 0;
    for (Index y = ys.begin; y < ys.end; ++y) {
      for (Index x = xs.begin; x < xs.end; ++x) {
        tile[y - top][x - left] = magnitudes_[y * patch.cols.input + x];
        most = std::max(most, tile[y - top][x - left]);
      }
    }
    T least_window = most;
    for (Index i = 0; i < rows.size(); ++i) {
      const auto column = [&](Index j) { return tile[i][j] + tile[i + 1][j] + tile[i + 2][j]; };
      for (Index j = 0; j < cols.size(); ++j)
        least_window = std::min(least_window, column(j) + column(j + 1) + column(j + 2));
    }
    most += ignored;
    return most == 0 || (most >= vanishing && most <= largest_ratio * least_window);
  }

  const Convolution& conv_;
  const ConvKernels<T>& kernels_;
  T* magnitudes_;  ///< of the pixels of one image of the patch
};

}  // namespace kdispatch::detail
