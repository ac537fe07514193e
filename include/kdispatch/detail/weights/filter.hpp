// The types that hold a convolution's weights (its filter): as the caller passed them, packed, and
// quantized. A tap is one position in the filter's window. A packed filter has the direct
// form, which is a [taps * inputs, outputs] matrix for each group, and may have a second form for
// the Winograd or the overlap-add kernel. Under `Precision::Fast`, 16-bit codes may take the place
// of the direct form.
#pragma once

#include <memory>
#include <vector>

#include "kdispatch/base/image.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/runtime/process.hpp"
#include "kdispatch/plan/conv_problem.hpp"
#include "kdispatch/types/view.hpp"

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
  Indices<4> extents() const { return {groups * outputs, inputs, height, width}; }
  /// For the planner's tests that look only at the filter.
  ConvProblem problem() const {
    return {.in_channels = groups * inputs,
            .out_channels = groups * outputs,
            .filter = {height, width},
            .groups = groups};
  }
};

/// Unpacked weights, in the caller's memory.
struct RawFilter {
  Image<const float> first{};  ///< the first group, with an image for each output channel
  Index group = 0;             ///< the distance between groups

  Image<const float> from(Index index, Index output) const {
    Image<const float> weights = first.from(output, 0, 0, 0);
    weights.data += index * group;
    return weights;
  }
};

/// Packed weights: for each group, a [depth, outputs] matrix.
struct FilterMatrices {
  Matrix<const float> first{};
  Index group = 0;  ///< the distance between groups
  Index panel = 0;  ///< the distance between panels; 0 in the channelwise order, which has none

  /// Returns the matrix of group `index` from row `depth` and column `col` on. If the weights are
  /// in panels, `col` must be the first column of one.
  Matrix<const float> from(Index index, Index depth, Index col) const {
    const Index start = panel != 0 ? col / first.row * panel : col * first.col;
    return {first.data + index * group + start + depth * first.row, first.row, first.col};
  }
};

/// See winograd_gains.hpp. Both lists are indexed by input channel, and a channel's gain is 0 in
/// the list that it does not belong to.
struct WinogradGains {
  std::vector<float> read;     ///< of the channels that every output reads
  std::vector<float> ignored;  ///< of the rest; empty if there are none
};

struct PackedFilter {
  FilterShape shape{};
  std::shared_ptr<const float> direct_memory{};  ///< its own, or borrowed from saved bytes
  FilterMatrices direct{};
  std::shared_ptr<const float> winograd_memory{};
  Panels<float> winograd{};
  std::shared_ptr<const WinogradGains> winograd_gains{};
  Isa isa = this_process().machine.isa;
  Precision precision = Precision::Full;  ///< that a call must have at least
  /// As in q16_filter.hpp. If a filter has them, its other forms hold their values.
  std::shared_ptr<const std::byte> codes{};

  Indices<4> extents() const { return shape.extents(); }
};

/// The filter of the ordinary convolution that a transposed one reduces to. It has a type of its
/// own so that it cannot be passed for an ordinary filter.
struct PackedTransposedFilter : PackedFilter {
  /// The overlap-add form, which only filters with few outputs have: for each group, a matrix of
  /// [inputs, taps * outputs].
  std::shared_ptr<const float> by_taps_memory{};
  FilterMatrices by_taps{};

  Indices<4> extents() const {
    return {shape.groups * shape.inputs, shape.outputs, shape.height, shape.width};
  }
};

/// One Q8 matrix of [depth, groups * outputs], in one block with float scales.
struct QuantizedFilter {
  FilterShape shape{};
  PackedMatrix matrix{};

  Indices<4> extents() const { return shape.extents(); }
};

/// A checked view of weights.
struct FilterView {
  FilterShape shape;
  RawFilter raw;
};

inline FilterView filter_of(const View<const float, 4>& weights, Index groups) {
  const auto [channels, inputs, height, width] = weights.extents();
  const Image<const float> all = image_of(weights);
  const Index outputs = channels / groups;
  return {{groups, outputs, inputs, height, width}, {all, groups > 1 ? outputs * all.image : 0}};
}

/// Views a transposed convolution's weights as an ordinary filter, by swapping inputs with outputs
/// and reversing the taps.
inline FilterView transposed_filter_of(const View<const float, 4>& weights, Index groups) {
  const auto [shape, raw] = filter_of(weights, groups);
  const Image<const float> last = raw.first.from(0, shape.height - 1, shape.width - 1, 0);
  return {{groups, shape.inputs, shape.outputs, shape.height, shape.width},
          {{last.data, last.channel, -last.row, -last.col, last.image}, raw.group}};
}

}  // namespace kdispatch::detail
