// A filter as 16-bit codes, for `Precision::Fast`. Each group is a matrix of [depth, outputs] in
// panels, as in packed_layout.hpp. Unless whole windows are rounded, each tap starts its own
// blocks.
#pragma once

#include <algorithm>
#include <cstring>

#include "kdispatch/detail/runtime/workers.hpp"
#include "kdispatch/detail/weights/columns.hpp"
#include "kdispatch/detail/weights/filter.hpp"
#include "kdispatch/detail/weights/pack_q16.hpp"
#include "kdispatch/plan/conv_q16_model.hpp"

namespace kdispatch::detail {

struct Q16FilterLayout {
  Q16FilterLayout(const FilterShape& shape, bool transposed)
      : filter(shape),
        part_depth(rounds_windows(shape.problem(), transposed) ? shape.depth() : shape.inputs),
        parts(shape.depth() / part_depth),
        block(q16_block(part_depth)),
        part_bytes(q16_panel_bytes(part_depth, block)),
        panel_bytes((parts * part_bytes) | group_bytes),
        group_panels(ceil_div(shape.outputs, lowp_width)) {}

  Index bytes() const { return checked_count<3>({filter.groups, group_panels, panel_bytes}); }

  /// Where the first word of an output's column lies, in that part of the depth.
  Index offset(Index group, Index output, Index part = 0) const {
    return group * group_panels * panel_bytes + word_offset(output, panel_bytes) +
           part * part_bytes;
  }

  /// The value of row `k` of an output's column.
  float value(const std::byte* codes, Index group, Index output, Index k) const {
    const Index within = k % part_depth;
    const std::byte* const header = codes + offset(group, output, k / part_depth) +
                                    q16_panel_bytes(round_down(within, block), block);
    return q16_value(read_unaligned<float>(header), q16_code_at(header, within % block));
  }

  FilterShape filter;
  Index part_depth;  ///< a tap's inputs, or the whole depth
  Index parts;
  Index block;
  Index part_bytes;
  Index panel_bytes;  ///< an odd number of cache lines
  Index group_panels;
};

/// Rounds a filter's direct form, whose panels are `width` wide unless there is just one.
inline void round_filter(const Q16Rounders& kernels, const FilterMatrices& floats,
                         const Q16FilterLayout& layout, std::byte* codes, Workers workers) {
  const Index pieces = ceil_div(layout.filter.outputs, q16_rounded_cols);
  const Index used = layout.parts * layout.part_bytes;
  workers.for_each(layout.filter.groups * pieces, [&](Index task, int /*worker*/) {
    const Index group = task / pieces;
    const Range cols =
        Range{0, layout.filter.outputs}.from(task % pieces * q16_rounded_cols, q16_rounded_cols);
    for (Index part = 0; part < layout.parts; ++part) {
      const Matrix<const float> from = floats.from(group, part * layout.part_depth, cols.begin);
      round_panels(kernels, {from.data, from.row, floats.panel}, layout.part_depth, cols.size(),
                   layout.block, codes + layout.offset(group, cols.begin, part),
                   layout.panel_bytes);
    }
    for (Index col = cols.begin; col < cols.end; col += lowp_width)
      std::memset(codes + layout.offset(group, col) + used, 0, layout.panel_bytes - used);
  });
}

/// Writes the values of a filter's codes as floats, in the panels of a direct form.
inline void decode_filter(const std::byte* codes, const Q16FilterLayout& layout,
                          const FilterMatrices& shape, float* floats, Workers workers) {
  const Index outputs = layout.filter.outputs;
  const Index width = shape.first.row;
  const Index panels = ceil_div(outputs, width);
  workers.for_each(layout.filter.groups * panels, [&](Index task, int /*worker*/) {
    const Range cols = Range{0, outputs}.from(task % panels * width, width);
    float* to = floats + task * shape.panel;
    for (Index part = 0; part < layout.parts; ++part) {
      for_each_range(layout.part_depth, layout.block, [&](Range ks) {
        for (Index col = cols.begin; col < cols.end; ++col) {
          const std::byte* const header = codes + layout.offset(task / panels, col, part) +
                                          q16_panel_bytes(ks.begin, layout.block);
          const auto scale = read_unaligned<float>(header);
          for (Index k = 0; k < ks.size(); ++k)
            to[k * width + col - cols.begin] = q16_value(scale, q16_code_at(header, k));
        }
        to += ks.size() * width;
      });
    }
  });
}

}  // namespace kdispatch::detail
