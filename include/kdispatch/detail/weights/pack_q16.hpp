// Rounds a matrix of floats to panels of 16-bit codes, for `pack_weights` under `Precision::Fast`
// and for a call that rounds a raw B. One kernel rounds every layout, so the codes do not depend on
// it.
#pragma once

#include <algorithm>

#include "kdispatch/detail/kernels/q16.hpp"

namespace kdispatch::detail {

/// The columns that `round_matrix` takes at a time. Their floats stay in L2.
inline constexpr Index q16_rounded_cols = 64;

/// The floats of scratch that `round_matrix` needs.
constexpr Index q16_rounding_floats(Index block) { return block * q16_rounded_cols; }

/// Rounds a matrix with any strides, which has the rows and columns of `layout`. Unless its rows
/// are contiguous, it passes through panels in `scratch`.
inline void round_matrix(const Q16Rounders& kernels, const MatmulKernels<float>& floats,
                         Matrix<const float> b, const PackedLayout& layout, float* scratch,
                         std::byte* to) {
  const Index panel_bytes = layout.panel_bytes();
  for (Index first = 0; first < layout.k; first += layout.block) {
    const Index depth = std::min(layout.block, layout.k - first);
    const Panels<float> panels{scratch, floats.panel_width, depth * floats.panel_width};
    for_each_range(layout.n, q16_rounded_cols, [&](Range cols) {
      const bool in_place = b.col == 1 && cols.size() % floats.panel_width == 0;
      if (!in_place)
        floats.pack(b.from(first, cols.begin), depth, cols.size(), scratch, panels.panel);
      kernels.round_columns(
          in_place ? Panels<float>{&b(first, cols.begin), b.row, floats.panel_width} : panels,
          nullptr, depth, cols.size(),
          to + word_offset(cols.begin, panel_bytes) + layout.header_at(first), panel_bytes);
    });
  }
}

}  // namespace kdispatch::detail
