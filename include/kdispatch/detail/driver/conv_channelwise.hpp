// Depthwise convolution and narrow groups, with a group in each vector lane.
#pragma once

#include <algorithm>

#include "kdispatch/detail/driver/conv_call.hpp"

namespace kdispatch::detail {

/// Each output of a group is a depthwise convolution across the groups, over its taps and inputs.
template <class T>
class ChannelwiseWorker {
 public:
  static constexpr Index unit = 1;

  ChannelwiseWorker(Carver& carver, const ConvCall& call, const PatchGrid& grid)
      : call_(call),
        kernels_(conv_kernels<T>(call.isa)),

        lists_(carver, grid),
        segments_(carver.take<Segment>(call.conv.filter.depth())) {}

  void run(const Frames& patch, ChannelShare /*all*/) const {
    const FilterShape& filter = call_.conv.filter;
    const Matrix<const T> weights = call_.conv.packed.first;
    lists_.for_each(patch, [&](const PixelLists::Class& real) {
      Index count = 0;
      PixelLists::for_each_tap(patch, real, [&](Index offset, Index tap) {
        for (Index i = 0; i < filter.inputs; ++i)
          segments_[count++] = {offset + i * filter.groups, tap * filter.inputs + i, 1};
      });
      for (Index output = 0; output < filter.outputs; ++output) {
        auto block = output_block<T>(call_, patch, output * filter.groups, output * filter.groups,
                                     filter.groups);
        static_cast<Gather<T>&>(block) = {std::ssize(real.pixels),
                                          block.cols,
                                          real.pixels.data(),
                                          segments_,
                                          count,
                                          patch.x.data,
                                          block.y};
        block.b = {weights.from(0, output).data, weights.row, panel_width(call_.isa, sizeof(T))};
        kernels_.channelwise(block, pixel_order());
      }
    });
  }

 private:
  PixelOrder pixel_order() const {
    const Frames& whole = call_.conv.frames;
    const FilterShape& filter = call_.conv.filter;
    const double bytes =
        volume(sizeof(T), filter.groups) *
        (volume(whole.images, whole.rows.input, whole.cols.input) + volume(whole.pixels()));
    const bool in_place = filter.inputs == 1 && filter.outputs == 1 && whole.x.channel == 1;
    const double l3 = volume(call_.l3_bytes);
    if (!in_place || bytes < l3 / 4) return PixelOrder::Tiles;
    if (whole.cols.stride == 1) return PixelOrder::PrefetchedTiles;
    return bytes < l3 ? PixelOrder::Runs : PixelOrder::OneByOne;
  }
  const ConvCall& call_;
  const ConvKernels<T>& kernels_;

  PixelLists lists_;
  Segment* segments_;
};

}  // namespace kdispatch::detail
