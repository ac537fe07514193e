// Quantizes a convolution's weights to 8 bits with one scale for each output channel, by treating
// them as a matmul's B of one block. It also decodes them back to floats, for the kernels that have
// no integer form.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kdispatch/detail/weights/columns.hpp"
#include "kdispatch/detail/weights/filter.hpp"
#include "kdispatch/detail/weights/quantize.hpp"

namespace kdispatch::detail {

inline constexpr Index deepest_quantized_filter = Index{1} << 30;

/// With float scales, each group of codes lies in one cache line.
inline PackedLayout quantized_filter_layout(const FilterShape& shape) {
  return {ElementType::Q8, shape.depth(), shape.groups * shape.outputs,
          round_up(std::max<Index>(shape.depth(), 1), longest_run), ElementType::F32};
}

template <class T>
QuantizedFilter quantize_filter(const Context& call, const View<const T, 4>& weights,
                                Index groups) {
  constexpr const char* op = "quantize_conv_weights";
  check_groups(op, "output", weights.extent(0), groups);
  const FilterShape shape = filter_of(weights, groups).shape;
  if (volume(shape.inputs, shape.height, shape.width) > volume(deepest_quantized_filter)) {
    fail(op, ": weights has extents ", listed(weights.extents()),
         ", expected at most 2^30 for each output channel");
  }
  const PackedLayout layout = quantized_filter_layout(shape);
  const Buffer<T> ordered = allocate<T>(weights.size());
  T* next = ordered.get();
  for (Index output = 0; output < layout.n && !weights.empty(); ++output) {
    for (Index tap = 0; tap < shape.height * shape.width; ++tap) {
      const Index row = tap / shape.width;
      const Index col = tap % shape.width;
      for (Index input = 0; input < shape.inputs; ++input, ++next) {
        *next = weights(output, input, row, col);
        if (std::isfinite(*next)) continue;
        fail(op, ": weights(", output, ", ", input, ", ", row, ", ", col, ") is ", *next,
             ", but weights must be finite");
      }
    }
  }
  return {shape, quantize_matrix<T>(call, view(ordered.get(), {layout.n, layout.k}).transposed(),
                                    {8, static_cast<int>(layout.block)}, layout.scale_type)};
}

/// Returns how many floats `decode_filter` needs for `channels` output channels, wherever they
/// start.
inline Index decoded_elements(const PackedLayout& layout, Index channels) {
  return round_up(layout.k, 4) * padded_stride<float>(channels + lowp_width);
}

/// Decodes a range of output channels into `to`. The range must start at a group's first channel,
/// or lie within one group.
inline RawFilter decode_filter(const QuantizedFilter& filter, Range channels, float* to,
                               Workers workers) {
  const PackedMatrix& matrix = filter.matrix;
  if (matrix.k == 0) return {};
  const Index first = channels.begin / lowp_width;
  const Index stride = padded_stride<float>(channels.size() + lowp_width);
  workers.for_each(ceil_div(channels.end, lowp_width) - first, [&](Index task, int /*worker*/) {
    const std::byte* const panel = matrix.data.get() + (first + task) * matrix.panel_stride;
    const auto scales = read_unaligned<PerColumn<float>>(panel);
    const std::byte* group = panel + matrix.group_at(0);
    for (Index row = 0; row < matrix.k; row += 4, group += group_bytes) {
      const auto words = read_unaligned<PerColumn<std::int32_t>>(group);
      for (int i = 0; i < 4; ++i) {
        float* const values = to + (row + i) * stride + task * lowp_width;
        for (Index col = 0; col < lowp_width; ++col)
          values[col] = scales[col] * static_cast<float>((words[col] >> 8 * i & 255) - 128);
      }
    }
  });
  const Index tap = filter.shape.inputs * stride;
  return {{to + channels.begin % lowp_width, 1, filter.shape.width * tap, tap, stride},
          filter.shape.outputs};
}

}  // namespace kdispatch::detail
