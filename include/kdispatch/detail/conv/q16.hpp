// The drivers of the implicit GEMM on 16-bit codes, for `Precision::Fast`. One rounds each pixel of
// a patch once, and reads those through lists of offsets. The other gathers each output's window
// and rounds that, for filters with few input channels or only one tap. Either way a scale serves
// only values that lie under the same filter, so a bright part of an image costs a dark one no
// precision.
#pragma once

#include <algorithm>

#include "kdispatch/detail/conv/call.hpp"
#include "kdispatch/detail/conv/patches.hpp"
#include "kdispatch/detail/weights/q16_filter.hpp"

namespace kdispatch::detail {

/// What both drivers hold, and their common step.
template <class T>
class Q16Products {
 protected:
  Q16Products(Carver& carver, const ConvCall& call, const PatchGrid& grid)
      : call_(call),
        layout_(call.conv.filter, call.conv.transposed),
        kernels_(q16_kernels<T>(call.schedule.micro_kernel)),
        lists_(carver, grid),
        row_bytes_(round_up(q16_row_bytes(layout_.part_depth, layout_.block), cache_line / 4)) {}

  /// Rounds rows of one part of the depth.
  void round(Matrix<const T> x, const Index* picks, Index rows, std::byte* to) const {
    round_rows_in_blocks(kernels_, x, picks, rows, layout_.part_depth, layout_.block, to,
                         row_bytes_);
  }

  /// A block for those `cols` of the share's outputs in one group, as yet without its pixels.
  Q16Block block_for(const ImageIo& patch, ChannelShare share, Index group, Range cols) const {
    const Index first = share.outputs.begin + cols.begin;
    const GatherBlock<T> output = output_block<T>(
        call_, patch, (group - share.groups.begin) * share.outputs.size() + cols.begin,
        group * layout_.filter.outputs + first, cols.size());
    const std::byte* const weights = call_.conv.codes + layout_.offset(group, first);
    return {.cols = cols.size(),
            .block = layout_.block,
            .b = weights,
            .panel_bytes = layout_.panel_bytes,
            .c = {output.y, 0, 1},
            .epilogue = output.epilogue(),
            .next = {weights}};
  }

  /// The weights that the next block will read, for `block` to prefetch. That block is as wide as
  /// this one, starts `skipped` outputs further on, and covers those `parts` of the depth.
  UpcomingRuns weights_after(const Q16Block& block, Index skipped, Range parts) const {
    const Index length = parts.size() * layout_.part_bytes;
    return {block.b + word_offset(skipped, layout_.panel_bytes) + parts.begin * layout_.part_bytes,
            layout_.panel_bytes,
            length,
            {0, ceil_div(block.cols, lowp_width) * length}};
  }

  const ConvCall& call_;
  Q16FilterLayout layout_;
  Q16Kernels kernels_;
  PixelLists lists_;
  Index row_bytes_;  ///< of a rounded pixel or window
};

/// For each group, rounds the patch and then loops, from the outside in, over polyphases, blocks of
/// output channels, blocks of taps, regions of pixels and register tiles.
template <class T>
class Q16PixelWorker : Q16Products<T> {
 public:
  /// All polyphases read the same pixels, which are rounded only once.
  static constexpr bool takes_all_polyphases = true;

  Q16PixelWorker(Carver& carver, const ConvCall& call, const PatchGrid& grid)
      : Q16Products<T>(carver, call, grid),
        segments_(carver.take<Segment>(layout_.parts)),
        rounded_(carver.take<std::byte>(grid.most_inputs() * row_bytes_)) {}

  void run(const ImageIo& patch, ChannelShare share) const {
    // The kernel reads the rounded copy, so the lists of offsets count bytes of that.
    ImageIo listed = patch;
    const Index line_bytes = patch.cols.input * row_bytes_;
    listed.x = {nullptr, patch.rows.input * line_bytes, line_bytes, row_bytes_};
    for (Index group = share.groups.begin; group < share.groups.end; ++group) {
      const Index channel = (group - share.groups.begin) * layout_.filter.inputs;
      for (Index line = 0; line < patch.images * patch.rows.input && line_bytes > 0; ++line) {
        const T* const from =
            &patch.x(line / patch.rows.input, line % patch.rows.input, 0, channel);
        this->round({from, patch.x.col, 1}, nullptr, patch.cols.input,
                    rounded_ + line * line_bytes);
      }
      listed.for_each_polyphase([&](const ImageIo& phase) {
        for_each_range(share.outputs.size(), call_.tiling.channels, [&](Range cols) {
          multiply(phase, this->block_for(phase, share, group, cols),
                   cols.end < share.outputs.size());
        });
      });
    }
  }

 private:
  using Q16Products<T>::call_;
  using Q16Products<T>::layout_;
  using Q16Products<T>::row_bytes_;

  /// The output holds the sums between the blocks of taps.
  void multiply(const ImageIo& patch, const Q16Block& whole, bool more_outputs) const {
    const Range all{0, patch.rows.taps * patch.cols.taps};
    const Index step = std::max<Index>(call_.tiling.depth / layout_.part_depth, 1);
    for_each_range(all, step, [&](Range taps) {
      Q16Block block = whole;
      block.a = rounded_;
      const bool last = taps.end == all.end;
      if (taps.begin > 0) block.epilogue = {1, 1, block.c, {}, whole.epilogue.activation};
      if (!last) block.epilogue.activation = {};
      if (call_.schedule.prefetches && all.size() == layout_.parts && (!last || more_outputs)) {
        block.next =
            this->weights_after(block, last ? block.cols : 0, all.from(last ? 0 : taps.end, step));
      }
      const Index share = ceil_div(block.next.part.size(), patch.pixels());
      block.next.part = {};
      this->lists_.for_each(patch, taps, [&](const PixelLists::Region& region) {
        Segment* end = segments_;
        PixelLists::for_each_tap(patch, region, [&](Index offset, Index row, Index col) {
          if (const Index tap = row * patch.cols.taps + col; tap >= taps.begin && tap < taps.end)
            *end++ = {offset, patch.filter_tap(row, col) * layout_.part_bytes, layout_.part_depth};
        });
        block.segments = {segments_, end};
        block.pixels = region.pixels.data();
        block.rows = std::ssize(region.pixels);
        block.next.part = {block.next.part.end, block.next.part.end + block.rows * share};
        this->kernels_.multiply(block);
      });
    });
  }

  Segment* segments_;
  std::byte* rounded_;
};

/// For each group, rounds the windows of a few hundred pixels, and then multiplies them by each
/// block of output channels. Padding is multiplied too, as zeros.
template <class T>
class Q16WindowWorker : Q16Products<T> {
 public:
  Q16WindowWorker(Carver& carver, const ConvCall& call, const PatchGrid& grid)
      : Q16Products<T>(carver, call, grid),
        capacity_(std::min(call.schedule.windows_at_once, grid.most_outputs())),
        floats_{carver.take<T>(gathered_at_once * padded_stride<T>(layout_.part_depth)),
                padded_stride<T>(layout_.part_depth), 1},
        pixels_(carver.take<Pixel>(capacity_)),
        rounded_(carver.take<std::byte>(capacity_ * row_bytes_)) {}

  void run(const ImageIo& patch, ChannelShare share) const {
    for (Index group = share.groups.begin; group < share.groups.end; ++group) {
      const Index channel = (group - share.groups.begin) * layout_.filter.inputs;
      Index held = 0;
      this->lists_.for_each(patch, [&](const PixelLists::Region& region) {
        for (auto rest = region.pixels; !rest.empty();) {
          const Index count =
              std::min<Index>({std::ssize(rest), capacity_ - held, gathered_at_once});
          round_windows(patch, channel, {rest.first(count), region.rows, region.cols}, held);
          rest = rest.subspan(count);
          held += count;
          if (held == capacity_) multiply(patch, share, group, std::exchange(held, 0));
        }
      });
      if (held > 0) multiply(patch, share, group, held);
    }
  }

 private:
  using Q16Products<T>::call_;
  using Q16Products<T>::layout_;
  using Q16Products<T>::row_bytes_;

  static constexpr Index gathered_at_once = 16;

  /// Gathers the window of each of `some` pixels and rounds it as one row of A. Those rows are
  /// numbered from `first` on.
  void round_windows(const ImageIo& patch, Index channel, const PixelLists::Region& some,
                     Index first) const {
    const Index count = std::ssize(some.pixels);
    std::array<Index, gathered_at_once> offsets{};
    for (Index i = 0; i < count; ++i) {
      offsets[i] = some.pixels[i].in + channel;
      pixels_[first + i] = {(first + i) * row_bytes_, some.pixels[i].out};
    }
    std::byte* const to = rounded_ + first * row_bytes_;
    const FilterShape& filter = layout_.filter;
    const Index taps = some.rows.size() * some.cols.size();
    const bool whole = taps == filter.height * filter.width;
    if (whole && taps == 1) return this->round({patch.x.data, 1, 1}, offsets.data(), count, to);
    if (!whole) std::fill_n(floats_.data, count * floats_.row, T{0});
    for (Index i = 0; i < count && taps > 0; ++i)
      gather(patch, patch.x.data + offsets[i], some, &floats_(i, 0));
    this->round(floats_, nullptr, count, to);
  }

  /// Copies the valid taps of one window, of which `from` is the first.
  void gather(const ImageIo& patch, const T* from, const PixelLists::Region& valid, T* to) const {
    const Index inputs = layout_.filter.inputs;
    const Index line = layout_.filter.width * inputs;
    const Index row_step = patch.x.row * patch.rows.dilation;
    const Index col_step = patch.x.col * patch.cols.dilation;
    to += valid.rows.begin * line + valid.cols.begin * inputs;
    if (col_step == inputs || valid.cols.size() == 1) {
      return this->kernels_.copy({from, row_step, 1}, {to, line, 1}, valid.rows.size(),
                                 valid.cols.size() * inputs);
    }
    for (Index row = 0; row < valid.rows.size(); ++row) {
      this->kernels_.copy({from + row * row_step, col_step, 1}, {to + row * line, inputs, 1},
                          valid.cols.size(), inputs);
    }
  }

  void multiply(const ImageIo& patch, ChannelShare share, Index group, Index rows) const {
    const Segment all{0, 0, layout_.part_depth};
    for_each_range(share.outputs.size(), call_.tiling.channels, [&](Range cols) {
      Q16Block block = this->block_for(patch, share, group, cols);
      block.rows = rows;
      block.segments = {&all, 1};
      block.a = rounded_;
      block.pixels = pixels_;
      if (cols.end < share.outputs.size())
        block.next = this->weights_after(block, block.cols, {0, 1});
      this->kernels_.multiply(block);
    });
  }

  Index capacity_;
  Matrix<T> floats_;
  Pixel* pixels_;
  std::byte* rounded_;
};

}  // namespace kdispatch::detail
