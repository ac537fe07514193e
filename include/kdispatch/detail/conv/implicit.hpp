// The driver of the implicit GEMM, which takes any convolution. It computes the matmul that im2col
// would give, with a row for each output pixel and a column for each output channel, but never
// builds that matrix: the micro-kernel reads each row from the image, through lists of offsets.
#pragma once

#include <algorithm>

#include "kdispatch/detail/conv/call.hpp"

namespace kdispatch::detail {

/// The loops, from the outside in: group, block of output channels (nc), block of the reduction
/// (kc), region of pixels, register tile.
template <class T>
class ImplicitWorker {
 public:
  ImplicitWorker(Carver& carver, const ConvCall& call, const PatchGrid& grid)
      : call_(call),
        kernels_(conv_kernels<T>(call.isa)),
        lists_(carver, grid),
        segments_(carver.take<Segment>(call.conv.filter.height * call.conv.filter.width)),
        columns_(carver.take<T>(
            call.schedule.dots ? call.conv.filter.outputs * call.conv.filter.depth() : 0)) {}

  void run(const ImageIo& patch, ChannelShare share) const {
    const FilterShape& filter = call_.conv.filter;
    const Index width = panel_width(call_.isa, sizeof(T));
    const Index step = round_up(call_.tiling.channels, width);
    const Index depth = patch.rows.taps * patch.cols.taps * filter.inputs;
    for (Index group = share.groups.begin; group < share.groups.end; ++group) {
      const Index local = group - share.groups.begin;
      const FilterMatrices& weights = call_.conv.packed;
      for_each_range(share.outputs.size(), step, [&](Range cols) {
        const Index first = share.outputs.begin + cols.begin;
        for_each_range(depth, call_.tiling.depth, [&](Range ks) {
          auto block = output_block<T>(call_, patch, local * share.outputs.size() + cols.begin,
                                       group * filter.outputs + first, cols.size());
          block.x = patch.x.data + (patch.x.data != nullptr ? local * filter.inputs : 0);
          block.b = {weights.from(group, 0, first).data, weights.first.row, weights.panel};
          if (call_.schedule.dots) block.b = as_columns(patch, block);
          if (ks.begin > 0) {
            block.residual = block.y;
            block.bias = nullptr;
          }
          const bool last = ks.end == depth;
          if (!last) block.activation = {};
          if (call_.schedule.prefetches && (!last || cols.end + step <= share.outputs.size())) {
            const Index next = last ? 0 : ks.end;
            block.next = {
                weights.from(group, next, first + (last ? step : 0)).data,
                std::min(call_.tiling.depth, depth - next) * weights.first.row / patch.pixels()};
          }
          multiply(patch, block, ks);
        });
      });
    }
  }

 private:
  /// Transposes the weights of the patch's taps, since a dot product needs each output's weights to
  /// be contiguous.
  Panels<T> as_columns(const ImageIo& patch, const GatherBlock<T>& block) const {
    const FilterShape& filter = call_.conv.filter;
    for (Index tap = 0; tap < patch.rows.taps * patch.cols.taps; ++tap) {
      const Index k =
          patch.filter_tap(tap / patch.cols.taps, tap % patch.cols.taps) * filter.inputs;
      matmul_kernels<T>(call_.isa).copy({block.b.data + k * block.b.row, block.b.row, 1},
                                        {columns_ + k, 1, filter.depth()}, filter.inputs,
                                        block.cols);
    }
    return {columns_, filter.depth()};
  }

  void multiply(const ImageIo& patch, GatherBlock<T> block, Range ks) const {
    const Index inputs = call_.conv.filter.inputs;
    block.segments = segments_;
    const Range taps = ks.empty() ? Range{} : Range{ks.begin / inputs, ceil_div(ks.end, inputs)};
    lists_.for_each(patch, taps, [&](const PixelLists::Region& region) {
      block.segment_count = block.depth = 0;
      PixelLists::for_each_tap(patch, region, [&](Index offset, Index row, Index col) {
        const Index first = (row * patch.cols.taps + col) * inputs;
        const Range part{std::max<Index>(ks.begin - first, 0), std::min(ks.end - first, inputs)};
        if (!part.empty())
          append(block, {offset + part.begin, patch.filter_tap(row, col) * inputs + part.begin,
                         part.size()});
      });
      block.pixels = region.pixels.data();
      block.rows = std::ssize(region.pixels);
      call_.schedule.dots ? kernels_.dots(block) : kernels_.implicit(block, call_.tiling.tile_rows);
      block.next.panels += block.rows * block.next.share;
    });
  }

  /// Adds a segment, or extends the last one: the taps of a filter row are often contiguous.
  void append(GatherBlock<T>& block, Segment segment) const {
    block.depth += segment.depth;
    if (block.segment_count > 0) {
      Segment& last = segments_[block.segment_count - 1];
      if (last.in + last.depth == segment.in && last.k + last.depth == segment.k) {
        last.depth += segment.depth;
        return;
      }
    }
    segments_[block.segment_count++] = segment;
  }

  const ConvCall& call_;
  const ConvKernels<T>& kernels_;
  PixelLists lists_;
  Segment* segments_;
  T* columns_;  ///< the weights of each output, for dot products
};

}  // namespace kdispatch::detail
