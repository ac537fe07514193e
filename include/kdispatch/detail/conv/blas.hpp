// `Path::Blas` for convolution: explicit im2col. Each patch is copied into a matrix with a row for
// each pixel, which the BLAS multiplies by the weights. The copy holds one block of the reduction
// at a time, so that the scratch is bounded.
#pragma once

#include <algorithm>

#include "kdispatch/detail/conv/call.hpp"
#include "kdispatch/detail/matmul/blas.hpp"

namespace kdispatch::detail {

/// The output of each patch must be contiguous, which the planner ensures by staging it.
template <class T>
class BlasConvWorker {
 public:
  BlasConvWorker(Carver& carver, const ConvCall& call, const PatchGrid& grid)
      : call_(call),
        stride_(std::clamp<Index>(call.conv.filter.depth(), 1, call.tiling.depth)),
        lowered_(carver.take<T>(grid.most_outputs() * stride_)),
        weights_(
            carver.take<T>(stride_ * std::min(call.conv.filter.outputs, call.tiling.channels))) {}

  void run(const ImageIo& patch, ChannelShare /*all*/) const {
    const FilterShape& filter = call_.conv.filter;
    const MatmulKernels<T>& kernels = matmul_kernels<T>(call_.isa);
    const Matrix<T> y{patch.y.data, patch.y.col, 1};
    if (patch.residual.data == nullptr) std::fill_n(y.data, patch.pixels() * y.row, T{0});
    for (Index group = 0; group < filter.groups && filter.depth() > 0; ++group) {
      for_each_range(filter.depth(), stride_, [&](Range ks) {
        lower(patch, group, ks);
        for_each_range(filter.outputs, call_.tiling.channels, [&](Range cols) {
          const FilterMatrices& weights = call_.conv.packed;
          const auto from = [&](Index col) { return weights.from(group, ks.begin, col); };
          call_.blas->gemm<T>()(
              patch.pixels(), cols.size(), ks.size(), 1, {lowered_, stride_, 1},
              unpacked(kernels, from, kernels.panel_width, ks.size(), cols, weights_), 1,
              y.from(0, group * filter.outputs + cols.begin));
        });
      });
    }
    kernels.finish(y, {.bias = {call_.bias, 0, 1}, .activation = call_.conv.activation}, y,
                   patch.pixels(), y.row);
  }

 private:
  /// Writes columns `ks` of the patch's im2col matrix, with zeros for the padding.
  void lower(const ImageIo& patch, Index group, Range ks) const {
    const FilterShape& filter = call_.conv.filter;
    for (Index tap = ks.begin / filter.inputs; tap * filter.inputs < ks.end; ++tap) {
      const Range part{std::max(tap * filter.inputs, ks.begin),
                       std::min((tap + 1) * filter.inputs, ks.end)};
      const Index channel = (group - tap) * filter.inputs + part.begin;
      T* to = lowered_ + (part.begin - ks.begin);
      for (Index line = 0; line < patch.images * patch.rows.output; ++line) {
        const Index y = patch.rows.source(line % patch.rows.output, tap / filter.width);
        for (Index at = 0; at < patch.cols.output; ++at, to += stride_) {
          const Index x = patch.cols.source(at, tap % filter.width);
          if (y >= 0 && y < patch.rows.input && x >= 0 && x < patch.cols.input) {
            std::copy_n(&patch.x(line / patch.rows.output, y, x, channel), part.size(), to);
          } else {
            std::fill_n(to, part.size(), T{0});
          }
        }
      }
    }
  }

  const ConvCall& call_;
  Index stride_;
  T* lowered_;
  T* weights_;
};

}  // namespace kdispatch::detail
