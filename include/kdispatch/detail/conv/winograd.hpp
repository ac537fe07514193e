// The driver of Winograd's F(4x4, 3x3). Each 6x6 input tile is transformed into 36 points. At each
// point, one matmul of tiles by channels multiplies them by the transformed weights, and the
// products are transformed back into 4x4 output tiles. That takes 36 multiplications where the
// direct form takes 144, but has more rounding error.
#pragma once

#include <algorithm>

#include "kdispatch/detail/conv/implicit.hpp"
#include "kdispatch/detail/conv/winograd_guard.hpp"

namespace kdispatch::detail {

/// A patch that `WinogradGuard` refuses goes to the implicit GEMM of `Direct` instead.
template <class T, class Direct = ImplicitWorker<T>>
class WinogradWorker {
 public:
  WinogradWorker(Carver& carver, const ConvCall& call, const PatchGrid& grid)
      : call_(call),
        implicit_(carver, call, grid),
        guard_(carver, call, grid),
        kernels_(conv_kernels<T>(call.isa)),
        matmul_(matmul_kernels<T>(call.isa)),
        inputs_(call.conv.filter.inputs),
        step_(round_up(call.tiling.channels, matmul_.panel_width)),
        in_row_(round_up(inputs_, matmul_.lanes)),
        in_point_(padded_stride<T>(grid.most_outputs() / winograd_pixels * in_row_)),
        out_point_(padded_stride<T>(grid.most_outputs() / winograd_pixels * step_)),
        in_(carver.take<T>(winograd_points * in_point_)),
        out_(carver.take<T>(winograd_points * out_point_)) {}

  void run(const ImageIo& patch, ChannelShare share) const {
    if (!guard_.accepts(patch)) return implicit_.run(patch, share);
    const Index tiles = for_each_tile(patch, [&](Index tile, Index image, Index y, Index x) {
      const Index top = patch.rows.source(y, 0);
      const Index left = patch.cols.source(x, 0);
      const TilePlace place{patch.x.offset(image, top, left), patch.x.row, patch.x.col,
                            inside(top, winograd_in, patch.rows.input),
                            inside(left, winograd_in, patch.cols.input)};
      kernels_.to_winograd(patch.x.data, place, inputs_, in_ + tile * in_row_, in_point_);
    });
    for_each_range(share.outputs.size(), step_, [&](Range cols) {
      const Index first = share.outputs.begin + cols.begin;
      multiply(tiles, first, cols.size());
      const auto output = output_block<T>(call_, patch, cols.begin, first, cols.size());
      for_each_tile(patch, [&](Index tile, Index image, Index y, Index x) {
        const TilePlace place{patch.y.offset(image, y, x), patch.y.row, patch.y.col,
                              inside(y, winograd_out, patch.rows.output),
                              inside(x, winograd_out, patch.cols.output)};
        kernels_.from_winograd(out_ + tile * step_, out_point_, place, output);
      });
    });
  }

 private:
  /// Of `count` pixels from `first` on, returns those that lie in [0, limit), counted from `first`.
  static Range inside(Index first, Index count, Index limit) {
    return {std::clamp<Index>(-first, 0, count), std::clamp<Index>(limit - first, 0, count)};
  }

  template <class Body>
  static Index for_each_tile(const ImageIo& patch, const Body& body) {
    Index tile = 0;
    for (Index image = 0; image < patch.images; ++image) {
      for (Index y = 0; y < patch.rows.output; y += winograd_out) {
        for (Index x = 0; x < patch.cols.output; x += winograd_out) body(tile++, image, y, x);
      }
    }
    return tile;
  }

  void multiply(Index tiles, Index first, Index cols) const {
    const Panels<T>& weights = call_.conv.winograd;
    const Index point_size = inputs_ * weights.row;
    Block<T> block{tiles, cols, inputs_, {in_, in_row_, 1}, weights, {out_, step_, 1}};
    block.b.data += first / weights.row * weights.panel;
    for (Index point = 0; point < winograd_points; ++point) {
      block.next = {};
      if (call_.schedule.prefetches && point + 1 < winograd_points)
        block.next = {block.b.data + point_size, point_size / tiles};
      matmul_.multiply(block);
      block.a.data += in_point_;
      block.b.data += point_size;
      block.c.data += out_point_;
    }
  }

  const ConvCall& call_;
  Direct implicit_;
  WinogradGuard<T> guard_;
  const ConvKernels<T>& kernels_;
  const MatmulKernels<T>& matmul_;
  Index inputs_;
  Index step_;
  Index in_row_;
  Index in_point_;
  Index out_point_;
  T* in_;
  T* out_;
};

}  // namespace kdispatch::detail
