// How a convolution's packed weights lie in memory.
#pragma once

#include <memory>

#include "kdispatch/detail/base/shape.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/runtime/process.hpp"

namespace kdispatch::detail {

/// A filter's extents, within one group.
struct FilterShape {
  Index groups = 1;
  Index outputs = 0;
  Index inputs = 0;
  Index height = 1;
  Index width = 1;

  /// The reduction runs over the taps and, within each, over the input channels.
  Index depth() const { return height * width * inputs; }
};

/// Packed weights: for each group, a [depth, outputs] matrix.
struct FilterMatrices {
  Matrix<const float> first{};
  Index group = 0;  ///< the distance between groups
  Index panel = 0;  ///< the distance between panels; 0 in the channelwise order, which has none

  /// A group's matrix from row `depth` and column `col` on. That starts a panel, if there are any.
  Matrix<const float> from(Index index, Index depth, Index col) const {
    const Index start = panel != 0 ? col / first.row * panel : col * first.col;
    return {first.data + index * group + start + depth * first.row, first.row, first.col};
  }
};

struct PackedFilter {
  FilterShape shape{};
  std::shared_ptr<const float> direct_memory{};  ///< its own, or borrowed from saved bytes
  FilterMatrices direct{};
  std::shared_ptr<const float> winograd_memory{};
  Panels<float> winograd{};
  Isa isa = this_process().machine.isa;

  Indices<4> extents() const {
    return {shape.groups * shape.outputs, shape.inputs, shape.height, shape.width};
  }
};

inline FilterShape filter_shape(const Indices<4>& extents, Index groups) {
  return {groups, extents[0] / groups, extents[1], extents[2], extents[3]};
}

}  // namespace kdispatch::detail
