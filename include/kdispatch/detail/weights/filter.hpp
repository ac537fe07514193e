// How a convolution's packed weights lie in memory.
#pragma once

#include <memory>

#include "kdispatch/detail/base/shape.hpp"
#include "kdispatch/detail/matmul/product.hpp"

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

  /// Puts group `index` in the place of a product's B.
  Product<float> product(Index index) const {
    return {.b = {first.data + index * group, first.row, first.col}, .b_panel = panel};
  }
};

struct PackedFilter {
  FilterShape shape{};
  std::shared_ptr<const float> direct_memory{};  ///< its own, or borrowed from saved bytes
  FilterMatrices direct{};
  std::shared_ptr<const float> winograd_memory{};
  Panels<float> winograd{};

  Indices<4> extents() const {
    return {shape.groups * shape.outputs, shape.inputs, shape.height, shape.width};
  }
};

inline FilterShape filter_shape(const Indices<4>& extents, Index groups) {
  return {groups, extents[0] / groups, extents[1], extents[2], extents[3]};
}

}  // namespace kdispatch::detail
