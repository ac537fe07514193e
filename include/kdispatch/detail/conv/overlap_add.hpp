// Transposed convolution to a few channels, as a matmul and an overlap-add.
//
// The implicit kernel has an output channel in each vector lane, so one to three channels leave
// most lanes idle, and a large stride leaves each phase few pixels. Here the lanes hold taps
// instead. A matmul gives each input pixel its frame: the filter times that pixel, summed over the
// input channels. The frames are then added into the output, each a stride on from its neighbour.
#pragma once

#include <algorithm>

#include "kdispatch/detail/conv/call.hpp"

namespace kdispatch::detail {

/// The loops, from the outside in: group, block of frame columns, image, input row, register tile.
///
/// Each output row of the patch is summed in a line of [columns, outputs]. A frame's columns are
/// [filter row, filter column, output], so each filter row adds to a contiguous part of one line.
template <class T>
class OverlapAddWorker {
 public:
  /// A frame adds to every polyphase of the output, so `convolve` must not split the patch.
  static constexpr bool takes_all_polyphases = true;

  OverlapAddWorker(Carver& carver, const ConvCall& call, const PatchGrid& grid)
      : call_(call),
        filter_(call.conv.filter),
        kernels_(conv_kernels<T>(call.isa)),
        matmul_(matmul_kernels<T>(call.isa)),
        block_(call.tiling.channels),
        line_stride_(padded_stride<T>(grid.most_cols() * filter_.outputs + 2 * block_)),
        sums_(carver.take<T>(grid.most_images() * grid.most_rows() * line_stride_)),
        frames_(carver.take<T>(grid.most_input_cols() * block_)) {}

  void run(const ImageIo& patch, ChannelShare share) const {
    const Index frame = filter_.height * filter_.width * filter_.outputs;
    for (Index group = share.groups.begin; group < share.groups.end; ++group) {
      const Index local = group - share.groups.begin;
      const ImageIo own = patch.channels_from(local * filter_.inputs, local * filter_.outputs);
      start(own, group);
      for_each_range(frame, block_, [&](Range block) {
        for (Index image = 0; image < own.images; ++image) {
          for (Index y = 0; y < own.rows.input; ++y) add_row(own, group, block, image, y);
        }
      });
      finish(own);
    }
  }

 private:
  T* line(const ImageIo& patch, Index image, Index y) const {
    return sums_ + (image * patch.rows.output + y) * line_stride_ + block_;
  }

  /// The sums start as the bias.
  void start(const ImageIo& patch, Index group) const {
    const Index outputs = filter_.outputs;
    const Index length = patch.cols.output * outputs;
    T* const first = line(patch, 0, 0);
    std::fill(sums_, sums_ + line_stride_, T{0});
    if (call_.bias != nullptr) {
      std::copy_n(call_.bias + group * outputs, outputs, first);
      for (Index done = outputs; done < length; done *= 2)
        std::copy_n(first, std::min(done, length - done), first + done);
    }
    for (Index row = 1; row < patch.images * patch.rows.output; ++row)
      std::copy_n(sums_, line_stride_, sums_ + row * line_stride_);
  }

  /// Adds what row `y` of the input gives under a `block` of the frame's columns: one matmul for
  /// the frames, and then one overlap-add for each row of the filter. Filter rows and pixels that
  /// miss the patch are left out of both.
  void add_row(const ImageIo& patch, Index group, Range block, Index image, Index y) const {
    const Index row_cols = filter_.width * filter_.outputs;  // the columns of one filter row
    const Index hop =
        patch.cols.upsampling * filter_.outputs;  // from one pixel's frame to the next
    const Index origin = patch.cols.first_reached(0) * filter_.outputs;  // where frame 0 starts
    const Index top = patch.rows.first_reached(y);  // the line under the first filter row
    const Range filter_rows = overlapping(top, patch.rows.dilation, 1, patch.rows.output,
                                          {block.begin / row_cols, ceil_div(block.end, row_cols)});
    if (filter_rows.empty()) return;
    const Range cols{std::max(filter_rows.begin * row_cols, block.begin),
                     std::min(filter_rows.end * row_cols, block.end)};
    // The input pixels for which `part` of a filter row reaches the patch. Whatever overhangs the
    // patch falls in the line's margins.
    const auto pixels_for = [&](Range part) {
      return overlapping(origin + part.begin, hop, part.size(), patch.cols.output * filter_.outputs,
                         {0, patch.cols.input});
    };
    // What the block holds of a filter row, counted from that row's start.
    const auto part_of = [&](Index row) {
      return Range{std::max<Index>(cols.begin - row * row_cols, 0),
                   std::min(cols.end - row * row_cols, row_cols)};
    };
    const Range pixels =
        pixels_for(filter_rows.size() == 1 ? part_of(filter_rows.begin) : Range{0, row_cols});
    if (pixels.empty()) return;

    const Index skipped = round_down(cols.begin - block.begin, matmul_.lanes);
    multiply({&patch.x(image, y, pixels.begin, 0), patch.x.col, patch.x.channel}, pixels.size(),
             call_.conv.by_taps.from(group, 0, block.begin).from(0, skipped),
             {skipped, cols.end - block.begin});

    for (Index row = filter_rows.begin; row < filter_rows.end; ++row) {
      const Range part = part_of(row);
      const Range some = filter_rows.size() == 1 ? pixels : pixels_for(part);
      if (some.empty()) continue;
      kernels_.overlap_add({frames_ + (some.begin - pixels.begin) * block_ +
                                (row * row_cols + part.begin - block.begin),
                            block_, 1},
                           some.size(), part.size(), hop,
                           line(patch, image, top + row * patch.rows.dilation) +
                               (origin + some.begin * hop + part.begin));
    }
  }

  /// Computes columns `cols` of the frames of the pixels in `x`.
  void multiply(Matrix<const T> x, Index pixels, Matrix<const T> weights, Range cols) const {
    for_each_range(filter_.inputs, call_.tiling.depth, [&](Range ks) {
      matmul_.multiply({.rows = pixels,
                        .cols = cols.size(),
                        .depth = ks.size(),
                        .a = x.from(0, ks.begin),
                        .b = {weights.from(ks.begin, 0).data, weights.row, matmul_.panel_width},
                        .c = {frames_ + cols.begin, block_, 1},
                        .continues = ks.begin > 0});
    });
  }

  /// Item i covers `length` places from `first + i * step` on. Returns those of `items` that cover
  /// any place in [0, limit).
  static Range overlapping(Index first, Index step, Index length, Index limit, Range items) {
    const Index last = first + length - 1;
    const Index begin = last < 0 ? ceil_div(-last, step) : 0;
    const Index end = first < limit ? ceil_div(limit - first, step) : 0;
    return {std::max(begin, items.begin), std::min(end, items.end)};
  }

  void finish(const ImageIo& patch) const {
    const Index outputs = filter_.outputs;
    // Pixels with no gaps between them are one long row, which fills the vectors.
    const bool dense = patch.y.col == outputs;
    const Index rows = dense ? 1 : patch.cols.output;
    for (Index image = 0; image < patch.images; ++image) {
      for (Index y = 0; y < patch.rows.output; ++y) {
        Epilogue<T> epilogue = call_.conv.epilogue(patch.residual.from(image, y, 0, 0));
        epilogue.bias = {};
        matmul_.finish({line(patch, image, y), outputs, 1}, epilogue,
                       {&patch.y(image, y, 0, 0), patch.y.col, 1}, rows,
                       patch.cols.output * outputs / rows);
      }
    }
  }

  const ConvCall& call_;
  const FilterShape& filter_;
  const ConvKernels<T>& kernels_;
  const MatmulKernels<T>& matmul_;
  /// How many columns of the frames are made at once: one panel of packed weights, or a few of raw
  /// ones. A line has a margin of that size at each end.
  Index block_;
  Index line_stride_;
  T* sums_;
  T* frames_;  ///< one block of columns of the frames of one input row
};

}  // namespace kdispatch::detail
