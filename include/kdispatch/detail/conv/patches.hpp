// Cuts the output of a sliding-window op into patches, and gives the kernels each patch as
// channels-last pixels: where it lies if it can, through scratch if not.
#pragma once

#include <algorithm>
#include <span>

#include "kdispatch/detail/conv/convolution.hpp"
#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// Patches of about equal size: several images, a band of rows, or part of a band.
class PatchGrid {
 public:
  /// A patch has at most `pixels` pixels, in squares of `unit` on a side. Their number is a
  /// multiple of `balance` where the image allows. `by_phases` takes the rows under a dilated
  /// filter a phase at a time, so that a patch's input holds no rows that it skips.
  PatchGrid(const Frames& whole, Index pixels, Index unit, Index balance, bool by_phases = false)
      : whole_(whole),
        unit_(unit),
        by_phases_(by_phases && whole.rows.dilation > 1),
        phases_(by_phases_ ? std::min(whole.rows.phases(), whole.rows.output) : 1),
        tallest_(by_phases_ ? whole.rows.phase(0) : whole.rows),
        down_(ceil_div(tallest_.output, unit)),
        across_(ceil_div(whole.cols.output, unit)) {
    if (by_phases_) tallest_.input = ceil_div(whole.rows.input, whole.rows.dilation);
    const Index squares = std::max<Index>(pixels / (unit * unit), 1);
    cols_ = ceil_div(across_, squares);
    rows_ = ceil_div(down_, std::max<Index>(squares / across_, 1));
    images_ = ceil_div(whole.images, std::max<Index>(squares / (down_ * across_), 1));
    for (const auto& [parts, most] :
         {std::pair{&images_, whole.images}, {&rows_, down_}, {&cols_, across_}}) {
      while (count() % balance != 0 && count() < 8 * balance && *parts < most) ++*parts;
    }
  }

  Index count() const { return images_ * phases_ * rows_ * cols_; }

  /// The last patch of a short phase may have no pixels.
  Frames operator[](Index index) const {
    const Frames whole = by_phases_ ? whole_.phase(index / (rows_ * cols_) % phases_) : whole_;
    const Range images = even_part(whole.images, images_, index / (phases_ * rows_ * cols_));
    const Range rows = scaled(even_part(down_, rows_, index / cols_ % rows_), whole.rows.output);
    const Range cols = scaled(even_part(across_, cols_, index % cols_), whole.cols.output);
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

  Index most_outputs() const { return most_images() * most_rows() * most_cols(); }
  Index most_inputs() const {
    const auto window = [](const SlidingAxis& axis, Index outputs) {
      return std::min((std::min(outputs, axis.output) - 1) * axis.stride + axis.reach(),
                      axis.input);
    };
    return most_images() * window(tallest_, most_rows()) * window(whole_.cols, most_cols());
  }

 private:
  Range scaled(Range squares, Index limit) const {
    return {squares.begin * unit_, std::min(squares.end * unit_, limit)};
  }
  Index most_images() const { return ceil_div(whole_.images, images_); }
  Index most_rows() const { return ceil_div(down_, rows_) * unit_; }
  Index most_cols() const { return ceil_div(across_, cols_) * unit_; }

  const Frames& whole_;
  Index unit_;
  bool by_phases_;
  Index phases_;
  SlidingAxis tallest_;
  Index down_;
  Index across_;
  Index images_;
  Index rows_;
  Index cols_;
};

/// The channels of one side, and the order that the kernel wants them in: as they are, or with
/// `ways` above 1, dealt out so that member i of every group comes before member i + 1 of any.
struct ChannelOrder {
  Index count = 0;
  Index ways = 1;
};

class PatchStage {
 public:
  template <class T>
  static bool stages(const Image<T>& image, ChannelOrder order) {
    return image.channel != 1 || order.ways > 1;
  }

  /// The pixels that a patch may have, if its copies are to stay near L2's size.
  static Index pixel_limit(const Frames& whole, ChannelOrder in, ChannelOrder out,
                           bool dense_output = false) {
    const double inputs =
        stages(whole.x, in) ? volume(in.count, whole.rows.stride, whole.cols.stride) : 0;
    const double outputs = stages(whole.y, out) || dense_output ? volume(out.count) : 0;
    return inputs + outputs == 0
               ? max_index
               : std::max<Index>(static_cast<Index>(0x1p17 / (inputs + outputs)), 1);
  }

  /// With `dense_output`, the output's pixels are evenly spaced too.
  PatchStage(Carver& carver, const Frames& whole, const PatchGrid& grid, ChannelOrder in,
             ChannelOrder out, const MatmulKernels<float>& kernels, bool dense_output = false)
      : kernels_(kernels),
        in_(in),
        out_(out),
        x_(stages(whole.x, in) ? carver.take<float>(grid.most_inputs() * in.count) : nullptr),
        y_(stages(whole.y, out) || dense_output
               ? carver.take<float>(grid.most_outputs() * out.count)
               : nullptr) {}

  /// Calls `body(patch)` with contiguous channels, and a residual that is laid out like the output.
  /// `inputs` and `outputs` are the channels in use.
  template <class Body>
  void run(Frames patch, Index inputs, Index outputs, const Body& body) const {
    const Size in{patch.images, patch.rows.input, patch.cols.input, inputs};
    const Size out{patch.images, patch.rows.output, patch.cols.output, outputs};
    const Image<float> destination = patch.y;
    if (x_ != nullptr) {
      copy(patch.x, in.dense(x_), in, in_.ways);
      patch.x = in.dense(x_);
    }
    if (y_ != nullptr) patch.y = out.dense(y_);
    if (patch.residual.data != nullptr &&
        (y_ != nullptr || !patch.residual.has_strides_of(patch.y))) {
      copy(patch.residual, patch.y, out, out_.ways);
      patch.residual = patch.y;
    }
    body(patch);
    // Dealing the other way round undoes it.
    if (y_ != nullptr) copy(patch.y, destination, out, out_.ways > 1 ? outputs / out_.ways : 1);
  }

 private:
  struct Size {
    Index images, rows, cols, channels;

    Image<float> dense(float* data) const {
      return {data, rows * cols * channels, cols * channels, channels, 1};
    }
  };

  /// Channel g * ways + i becomes channel i * groups + g.
  void copy(Image<const float> from, Image<float> to, Size size, Index ways) const {
    if (size.rows * size.cols * size.channels == 0) return;
    if (from.row == size.cols * from.col && to.row == size.cols * to.col)
      size = {size.images, 1, size.rows * size.cols, size.channels};
    const Index groups = size.channels / ways;
    for (Index line = 0; line < size.images * size.rows; ++line) {
      const Image<const float> source = from.from(line / size.rows, line % size.rows, 0, 0);
      const Image<float> target = to.from(line / size.rows, line % size.rows, 0, 0);
      if (ways > 1 && from.channel == 1 && to.channel == 1) {
        for (Index x = 0; x < size.cols; ++x) {
          kernels_.copy({&source(0, 0, x, 0), 1, ways}, {&target(0, 0, x, 0), groups, 1}, ways,
                        groups);
        }
        continue;
      }
      for (Index i = 0; i < ways; ++i) {
        kernels_.copy({&source(0, 0, 0, i), from.col, ways * from.channel},
                      {&target(0, 0, 0, i * groups), to.col, to.channel}, size.cols, groups);
      }
    }
  }

  const MatmulKernels<float>& kernels_;
  ChannelOrder in_;
  ChannelOrder out_;
  float* x_;
  float* y_;
};

/// Lists a patch's pixels by their real taps: the interior, each edge, each corner.
class PixelLists {
 public:
  /// One list, and the rows and columns of the filter that are real for it.
  struct Class {
    std::span<const Pixel> pixels;
    Range rows;
    Range cols;
  };

  PixelLists(Carver& carver, const PatchGrid& grid)
      : pixels_(carver.take<Pixel>(grid.most_outputs())) {}

  template <class Body>
  void for_each(const Frames& patch, const Body& body) const {
    patch.rows.for_each_run([&](Range ys, Range tap_rows) {
      patch.cols.for_each_run([&](Range xs, Range tap_cols) {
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
        body(Class{{pixels_, next}, reads ? tap_rows : Range{}, tap_cols});
      });
    });
  }

  /// Calls `body(offset, tap)` for each real tap; `offset` is from a pixel's first.
  template <class Body>
  static void for_each_tap(const Frames& patch, const Class& real, const Body& body) {
    for (Index row = real.rows.begin; row < real.rows.end; ++row) {
      for (Index col = real.cols.begin; col < real.cols.end; ++col) {
        body(patch.x.offset(0, (row - real.rows.begin) * patch.rows.dilation,
                            (col - real.cols.begin) * patch.cols.dilation),
             row * patch.cols.taps + col);
      }
    }
  }

 private:
  Pixel* pixels_;
};

}  // namespace kdispatch::detail
