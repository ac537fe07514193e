// Prepares patches for the kernels of convolution and pooling. The kernels know one layout,
// channels-last, and never test for padding. `PatchStage` gives them that layout, and copies a
// patch through scratch if the image has another. `PixelLists` sorts a patch's pixels into regions
// that have the same valid taps.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "kdispatch/detail/conv/convolution.hpp"
#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/plan/patch_grid.hpp"

namespace kdispatch::detail {

/// Returns patch `index` of the grid. The last patch of a short dilation phase may have no pixels.
inline ImageIo patch_of(const ImageIo& io, const PatchGrid& grid, Index index) {
  const auto pixels = [&](Range tiles, Index limit) {
    return Range{tiles.begin * grid.output_tile, std::min(tiles.end * grid.output_tile, limit)};
  };
  const Index in_phase = grid.row_parts * grid.col_parts;
  const ImageIo whole = grid.by_dilation_phase ? io.phase(index / in_phase % grid.phases) : io;
  const Range images = even_part(whole.images, grid.image_parts, index / (grid.phases * in_phase));
  const Range rows =
      pixels(even_part(grid.down, grid.row_parts, index / grid.col_parts % grid.row_parts),
             whole.rows.output);
  const Range cols =
      pixels(even_part(grid.across, grid.col_parts, index % grid.col_parts), whole.cols.output);
  if (rows.empty()) return {};
  const Range in_rows = whole.rows.window(rows);
  const Range in_cols = whole.cols.window(cols);
  const bool reads = !in_rows.empty() && !in_cols.empty();
  return {images.size(),
          whole.rows.part(rows),
          whole.cols.part(cols),
          reads ? whole.x.from(images.begin, in_rows.begin, in_cols.begin, 0) : whole.x,
          whole.y.from(images.begin, rows.begin, cols.begin, 0),
          whole.residual.from(images.begin, rows.begin, cols.begin, 0)};
}

inline ImageFacts facts_of(const ImageIo& io) { return {io.x.channel == 1, io.y.channel == 1}; }

class PatchStage {
 public:
  PatchStage(Carver& carver, const PatchGrid& grid, const SumKernels<float>& kernels)
      : kernels_(kernels),
        in_(grid.in),
        out_(grid.out),
        x_(in_.staged ? carver.take<float>(grid.most_inputs() * in_.count) : nullptr),
        y_(out_.staged ? carver.take<float>(grid.most_outputs() * out_.count) : nullptr),
        late_(grid.holds_residual ? carver.take<float>(grid.most_outputs() * out_.count)
                                  : nullptr) {}

  /// Calls `body(patch)` with contiguous channels, and with a residual that has the output's
  /// strides. A residual that follows the activation is hidden from `body`, and added afterwards.
  /// `inputs` and `outputs` are the numbers of channels in use.
  template <class Body>
  void run(ImageIo patch, Index inputs, Index outputs, const Body& body) const {
    const Size in{patch.images, patch.rows.input, patch.cols.input, inputs};
    const Size out{patch.images, patch.rows.output, patch.cols.output, outputs};
    const Image<float> destination = patch.y;
    if (x_ != nullptr) {
      copy(patch.x, in.dense(x_), in, in_.interleave);
      patch.x = in.dense(x_);
    }
    if (y_ != nullptr) patch.y = out.dense(y_);
    Image<const float> late =
        late_ != nullptr ? std::exchange(patch.residual, {}) : Image<const float>{};
    if (late_ != nullptr &&
        (late.data == patch.y.data || late.channel != 1 || out_.interleave > 1)) {
      copy(late, out.dense(late_), out, out_.interleave);
      late = out.dense(late_);
    }
    if (patch.residual.data != nullptr &&
        (y_ != nullptr || !patch.residual.has_strides_of(patch.y))) {
      copy(patch.residual, patch.y, out, out_.interleave);
      patch.residual = patch.y;
    }
    body(patch);
    if (late_ != nullptr) add(late, patch.y, out);
    // Interleaving by the number of groups restores the order of the channels.
    if (y_ != nullptr)
      copy(patch.y, destination, out, out_.interleave > 1 ? outputs / out_.interleave : 1);
  }

 private:
  struct Size {
    Index images, rows, cols, channels;

    Image<float> dense(float* data) const {
      return {data, rows * cols * channels, cols * channels, channels, 1};
    }
  };

  void add(Image<const float> from, Image<float> to, Size size) const {
    for (Index image = 0; image < size.images; ++image) {
      for (Index y = 0; y < size.rows; ++y) {
        const Matrix<float> sums{&to(image, y, 0, 0), to.col, 1};
        kernels_.finish({&from(image, y, 0, 0), from.col, 1}, {.beta = 1, .residual = sums}, sums,
                        size.cols, size.channels);
      }
    }
  }

  /// Copies the pixels, and moves channel g * interleave + i to channel i * groups + g.
  void copy(Image<const float> from, Image<float> to, Size size, Index interleave) const {
    if (size.rows * size.cols * size.channels == 0) return;
    if (from.row == size.cols * from.col && to.row == size.cols * to.col)
      size = {size.images, 1, size.rows * size.cols, size.channels};
    const Index groups = size.channels / interleave;
    for (Index line = 0; line < size.images * size.rows; ++line) {
      const Image<const float> source = from.from(line / size.rows, line % size.rows, 0, 0);
      const Image<float> target = to.from(line / size.rows, line % size.rows, 0, 0);
      if (interleave > 1 && from.channel == 1 && to.channel == 1) {
        for (Index x = 0; x < size.cols; ++x) {
          kernels_.copy({&source(0, 0, x, 0), 1, interleave}, {&target(0, 0, x, 0), groups, 1},
                        interleave, groups);
        }
        continue;
      }
      for (Index i = 0; i < interleave; ++i) {
        kernels_.copy({&source(0, 0, 0, i), from.col, interleave * from.channel},
                      {&target(0, 0, 0, i * groups), to.col, to.channel}, size.cols, groups);
      }
    }
  }

  const SumKernels<float>& kernels_;
  ChannelOrder in_;
  ChannelOrder out_;
  float* x_;
  float* y_;
  float* late_;
};

/// Lists a patch's pixels one region at a time: the interior, and the parts of the border.
class PixelLists {
 public:
  /// Output pixels with the same valid taps, which are `rows` by `cols` of the filter.
  struct Region {
    std::span<const Pixel> pixels;
    Range rows;
    Range cols;
  };

  PixelLists(Carver& carver, const PatchGrid& grid)
      : pixels_(carver.take<Pixel>(grid.most_outputs())) {}

  template <class Body>
  void for_each(const ImageIo& patch, const Body& body) const {
    for_each(patch, {0, patch.rows.taps * patch.cols.taps}, body);
  }

  /// For a block of the filter's `taps`, numbered row by row. A region then spans only the smallest
  /// rectangle around those. So under a long filter, most pixels near the border still share one.
  template <class Body>
  void for_each(const ImageIo& patch, Range taps, const Body& body) const {
    const Index width = patch.cols.taps;
    const Range rows{taps.begin / width, ceil_div(taps.end, width)};
    const Index skipped = rows.begin * width;
    const Range cols =
        rows.size() == 1 ? Range{taps.begin - skipped, taps.end - skipped} : Range{0, width};
    patch.rows.for_each_region(rows, [&](Range ys, Range tap_rows) {
      patch.cols.for_each_region(cols, [&](Range xs, Range tap_cols) {
        const bool reads = !tap_rows.empty() && !tap_cols.empty();
        const Image<const float> x = reads ? patch.x : Image<const float>{};
        const Pixel step{patch.cols.stride * x.col, patch.y.col};
        Pixel* next = pixels_;
        for (Index image = 0; image < patch.images; ++image) {
          for (Index y = ys.begin; y < ys.end; ++y) {
            Pixel pixel{x.offset(image, patch.rows.source(y, tap_rows.begin),
                                 patch.cols.source(xs.begin, tap_cols.begin)),
                        patch.y.offset(image, y, xs.begin)};
            for (Index left = xs.size(); left > 0;
                 --left, pixel.in += step.in, pixel.out += step.out)
              *next++ = pixel;
          }
        }
        body(Region{{pixels_, next}, reads ? tap_rows : Range{}, tap_cols});
      });
    });
  }

  /// Calls `body(offset, row, col)` for each valid tap. `offset` counts from a pixel's first valid
  /// tap.
  template <class Body>
  static void for_each_tap(const ImageIo& patch, const Region& region, const Body& body) {
    for (Index row = region.rows.begin; row < region.rows.end; ++row) {
      for (Index col = region.cols.begin; col < region.cols.end; ++col) {
        body(patch.x.offset(0, (row - region.rows.begin) * patch.rows.dilation,
                            (col - region.cols.begin) * patch.cols.dilation),
             row, col);
      }
    }
  }

 private:
  Pixel* pixels_;
};

}  // namespace kdispatch::detail
