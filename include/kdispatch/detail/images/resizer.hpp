// The driver of resizing. Resizing is separable: the kernel resizes an input row along its width
// into a line, and blends two lines into each output row. The driver works out which inputs each
// output samples. Those tables are the same for every image and channel, so it builds them once for
// a block of rows and columns and then runs all the planes through them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kdispatch/detail/images/common.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// The loops, from the outside in: block of rows, block of columns, plane. A plane is a whole
/// channels-last image, or one channel of any other.
template <class T>
class ResizeWorker {
 public:
  ResizeWorker(Carver& carver, const Resize& resize, const ResizePlan& plan, Isa isa)
      : resize_(resize),
        kernel_(resize_kernel<T>(isa)),
        lanes_(lanes_of(isa, sizeof(T))),
        channels_(plan.line_channels),
        pixels_(plan.line_pixels),
        by_pixels_(resize.x.channel == 1 && channels_ >= std::max<Index>(lanes_, 2)),
        rows_(carver.take<Sample>(std::min(row_block, resize.output.height))),
        cols_(carver.take<Sample>(pixels_)) {
    const Index count = round_up(pixels_ * channels_, lanes_);
    for (T*& line : lines_) line = carver.take<T>(padded_stride<T>(count));
    const Index listed = by_pixels_ ? 0 : count;
    table_ = {{carver.take<Index>(listed), carver.take<Index>(listed)},
              carver.take<T>(listed),
              carver.take<Index>(listed / lanes_),
              {carver.take<std::int32_t>(listed), carver.take<std::int32_t>(listed)}};
  }

  void run(Range planes, Range all_rows, Range all_cols) {
    const Index in_image = resize_.channels / channels_;
    for_each_range(all_rows, row_block, [&](Range rows) {
      for (Index i = 0; i < rows.size(); ++i) rows_[i] = resize_.row_sample(rows.begin + i);
      for_each_range(all_cols, pixels_, [&](Range cols) {
        for (Index i = 0; i < cols.size(); ++i) cols_[i] = resize_.col_sample(cols.begin + i);
        if (!by_pixels_) list_elements(cols.size());
        for (Index plane = planes.begin; plane < planes.end; ++plane) {
          const Index image = plane / in_image;
          const Index channel = plane % in_image;
          kernel_({resize_.x.from(image, 0, 0, channel),
                   resize_.y.from(image, rows.begin, cols.begin, channel),
                   channels_,
                   {rows_, rows_ + rows.size()},
                   {cols_, cols_ + cols.size()},
                   resize_.mode == Interpolation::Bilinear,
                   by_pixels_ ? nullptr : &table_,
                   lines_});
        }
      });
    });
  }

 private:
  static constexpr Index row_block = 1024;

  /// Fills the table with the samples of each element of a line.
  void list_elements(Index pixels) {
    const Image<const T>& x = resize_.x;
    Index at = 0;
    const auto list = [&](const Sample& sample, Index channel) {
      table_.offsets[0][at] = sample.first * x.col + channel * x.channel;
      table_.offsets[1][at] = sample.second * x.col + channel * x.channel;
      table_.weights[at++] = sample.weight;
    };
    for (Index pixel = 0; pixel < pixels; ++pixel) {
      for (Index channel = 0; channel < channels_; ++channel) list(cols_[pixel], channel);
    }
    while (at % lanes_ != 0) list(cols_[pixels - 1], channels_ - 1);
    table_.window_rows = 0;
    if (x.col == channels_ && (channels_ == 1 || x.channel == 1)) place_windows(at);
  }

  /// Finds the window of the input row that each vector of the line reads. A window stays within
  /// its row. One that is longer than a row may extend into the next rows, if no gap lies between
  /// them.
  void place_windows(Index count) {
    const auto [firsts, seconds] = table_.offsets;
    Index widest = 1;
    for (Index at = 0; at < count; at += lanes_) {
      const Index start = table_.starts[at / lanes_] =
          *std::min_element(firsts + at, firsts + at + lanes_);
      widest = std::max(widest, *std::max_element(seconds + at, seconds + at + lanes_) - start + 1);
    }
    if (widest > most_window_vectors * lanes_) return;
    table_.window_vectors = widest > 2 * lanes_ ? most_window_vectors : ceil_div(widest, lanes_);
    const Index window = table_.window_vectors * lanes_;
    const Index row = resize_.image.width * channels_;
    if (window > row && resize_.x.row != row) return;
    table_.window_rows = resize_.image.height + 1 - ceil_div(window, row);
    for (Index at = 0; at < count; at += lanes_) {
      Index& start = table_.starts[at / lanes_];
      start = std::max<Index>(std::min(start, row - window), 0);
      for (Index i = at; i < at + lanes_; ++i) {
        table_.places[0][i] = static_cast<std::int32_t>(firsts[i] - start);
        table_.places[1][i] = static_cast<std::int32_t>(seconds[i] - start);
      }
    }
  }

  const Resize& resize_;
  ResizeKernel<T> kernel_;
  Index lanes_;
  Index channels_;
  Index pixels_;
  bool by_pixels_;
  Sample* rows_;
  Sample* cols_;
  std::array<T*, 3> lines_{};
  LineTable<T> table_{};
};

template <class T>
[[gnu::noinline]] void resize_by_lines(const Resize& resize, const ResizePlan& plan, Isa isa,
                                       Workers workers) {
  const Scratch scratch(workers.count,
                        [&](Carver& carver) { return ResizeWorker<T>(carver, resize, plan, isa); });
  const std::array extents{resize.batch * (resize.channels / plan.line_channels),
                           resize.output.height, resize.output.width};
  workers.for_each(plan.tasks, [&](Index task, int worker) {
    const auto [planes, rows, cols] = part_of(extents, plan.tasks, task);
    if (!planes.empty() && !rows.empty() && !cols.empty()) scratch[worker].run(planes, rows, cols);
  });
}

}  // namespace kdispatch::detail
