// The driver of depthwise convolution and of groups with few outputs. The implicit GEMM puts the
// outputs of one group in the lanes of a vector, which would leave most of them idle here. These
// kernels put one group in each lane instead, and staging interleaves the channels to match.
#pragma once

#include "kdispatch/detail/conv/call.hpp"

namespace kdispatch::detail {

/// Computes output i of every group as one depthwise convolution, summed over taps and inputs.
template <class T>
class ChannelwiseWorker {
 public:
  ChannelwiseWorker(Carver& carver, const ConvCall& call, const PatchGrid& grid)
      : call_(call),
        kernels_(conv_kernels<T>(call.isa)),
        lists_(carver, grid),
        segments_(carver.take<Segment>(call.conv.filter.depth())) {}

  void run(const ImageIo& patch, ChannelShare /*all*/) const {
    const FilterShape& filter = call_.conv.filter;
    const Matrix<const T> weights = call_.conv.packed.first;
    if (call_.schedule.window) return slide_window(patch);
    lists_.for_each(patch, [&](const PixelLists::Region& region) {
      Index count = 0;
      PixelLists::for_each_tap(patch, region, [&](Index offset, Index row, Index col) {
        const Index tap = patch.filter_tap(row, col);
        for (Index i = 0; i < filter.inputs; ++i)
          segments_[count++] = {offset + i * filter.groups, tap * filter.inputs + i, 1};
      });
      for (Index output = 0; output < filter.outputs; ++output) {
        auto block = output_block<T>(call_, patch, output * filter.groups, output * filter.groups,
                                     filter.groups);
        static_cast<Gather<T>&>(block) = {std::ssize(region.pixels),
                                          block.cols,
                                          region.pixels.data(),
                                          segments_,
                                          count,
                                          patch.x.data,
                                          block.y};
        block.b = {weights.from(0, output).data, weights.row, panel_width(call_.isa, sizeof(T))};
        if (call_.schedule.reuses_inputs)
          return kernels_.grouped(block, filter.outputs, weights.col);
        kernels_.channelwise(block);
      }
    });
  }

 private:
  /// Runs the 3x3 depthwise kernel, which needs no lists of pixels.
  void slide_window(const ImageIo& patch) const {
    const FilterShape& filter = call_.conv.filter;
    const Matrix<const T> weights = call_.conv.packed.first;
    for (Index task = 0; task < patch.images * filter.outputs; ++task) {
      const Index image = task / filter.outputs;
      const Index output = task % filter.outputs;
      auto block = output_block<T>(call_, patch, output * filter.groups, output * filter.groups,
                                   filter.groups);
      block.x = patch.x.from(image, 0, 0, 0).data;
      block.y += image * patch.y.image;
      if (block.residual != nullptr) block.residual += image * patch.y.image;
      block.b = {weights.from(0, output).data, weights.row};
      kernels_.window({block, patch.rows.output, patch.cols.output, patch.rows.input,
                       patch.cols.input, patch.rows.before, patch.cols.before, patch.rows.stride,
                       patch.x.row, patch.x.col, patch.y.row, patch.y.col,
                       call_.schedule.prefetches_pixels, call_.schedule.wide_window});
    }
  }

  const ConvCall& call_;
  const ConvKernels<T>& kernels_;
  PixelLists lists_;
  Segment* segments_;
};

}  // namespace kdispatch::detail
