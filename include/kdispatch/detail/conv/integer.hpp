// The driver of the implicit GEMM in int8. It rounds each patch of the float image to 8 bits once,
// with a scale for each pixel and group, and multiplies that by 8-bit weights. The scales come from
// the data, so no calibration is needed.
#pragma once

#include <cstddef>

#include "kdispatch/detail/conv/call.hpp"

namespace kdispatch::detail {

/// For each group, rounds the patch and then loops, from the outside in, over blocks of output
/// channels, regions of pixels and register tiles.
template <class T>
class IntegerWorker {
 public:
  IntegerWorker(Carver& carver, const ConvCall& call, const PatchGrid& grid)
      : call_(call),
        kernels_(integer_conv_kernels<T>(call.schedule.micro_kernel)),
        lists_(carver, grid),
        segments_(carver.take<Segment>(call.conv.filter.height * call.conv.filter.width)),
        pixel_bytes_(rounded_pixel_bytes(call.conv.filter.inputs, kernels_.code_bytes)),
        rounded_(carver.take<std::byte>(grid.most_inputs() * pixel_bytes_)) {}

  void run(const ImageIo& patch, ChannelShare share) const {
    const FilterShape& filter = call_.conv.filter;
    const PackedMatrix& weights = *call_.conv.quantized;
    // The kernel reads the rounded copy, so the lists of offsets count bytes of that.
    ImageIo listed = patch;
    const Index row_bytes = patch.cols.input * pixel_bytes_;
    listed.x = {nullptr, patch.rows.input * row_bytes, row_bytes, pixel_bytes_};
    for (Index group = share.groups.begin; group < share.groups.end; ++group) {
      const Index local = group - share.groups.begin;
      for (Index line = 0; line < patch.images * patch.rows.input && row_bytes > 0; ++line) {
        const T* const from =
            &patch.x(line / patch.rows.input, line % patch.rows.input, 0, local * filter.inputs);
        kernels_.round({from, patch.x.col, 1}, patch.cols.input, filter.inputs,
                       rounded_ + line * row_bytes);
      }
      for_each_range(share.outputs.size(), call_.tiling.channels, [&](Range cols) {
        const Index first = group * filter.outputs + share.outputs.begin + cols.begin;
        multiply(listed, {output_block<T>(call_, patch, local * share.outputs.size() + cols.begin,
                                          first, cols.size()),
                          rounded_, filter.inputs,
                          weights.data.get() + first / lowp_width * weights.panel_stride,
                          weights.panel_stride});
      });
    }
  }

 private:
  void multiply(const ImageIo& patch, IntegerGatherBlock<T> block) const {
    block.segments = segments_;
    lists_.for_each(patch, [&](const PixelLists::Region& real) {
      block.segment_count = 0;
      PixelLists::for_each_tap(patch, real, [&](Index offset, Index row, Index col) {
        segments_[block.segment_count++] = {offset, patch.filter_tap(row, col) * block.inputs,
                                            block.inputs};
      });
      block.pixels = real.pixels.data();
      block.rows = std::ssize(real.pixels);
      kernels_.multiply(block);
    });
  }

  const ConvCall& call_;
  IntegerConvKernels<T> kernels_;
  PixelLists lists_;
  Segment* segments_;
  Index pixel_bytes_;
  std::byte* rounded_;
};

}  // namespace kdispatch::detail
