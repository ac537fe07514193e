// Rounds a matrix of floats to panels of 16-bit codes, for `pack_weights` under `Precision::Fast`
// and for a call that rounds a raw B. One kernel rounds every layout, so the codes do not depend on
// it.
#pragma once

#include <algorithm>
#include <memory>

#include "kdispatch/detail/kernels/q16.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/weights/columns.hpp"
#include "kdispatch/plan/q16_model.hpp"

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
      round_panels(
          kernels,
          in_place ? Panels<float>{&b(first, cols.begin), b.row, floats.panel_width} : panels,
          depth, cols.size(), layout.block,
          to + word_offset(cols.begin, panel_bytes) + layout.header_at(first), panel_bytes);
    });
  }
}

/// Adds the floats that a small, narrow or shallow matrix of codes keeps beside them.
inline PackedMatrix with_floats_beside(PackedMatrix codes, Isa isa) {
  if (codes.bytes() == 0 || !keeps_floats_beside_codes(codes.k, codes.n)) return codes;
  const PackedLayout layout{.type = ElementType::F32,
                            .k = codes.k,
                            .n = codes.n,
                            .width = panel_width(isa, sizeof(float))};
  Buffer<std::byte> memory = allocate<std::byte>(layout.bytes());
  for (Index col = 0; col < codes.n; ++col) {
    auto* const panel =
        reinterpret_cast<float*>(memory.get() + col / layout.width * layout.panel_bytes());
    read_column<Q16Code>(codes, {0, codes.k}, col, panel + col % layout.width, layout.width);
  }
  codes.floats = std::make_shared<const PackedMatrix>(PackedMatrix{layout, std::move(memory)});
  return codes;
}

}  // namespace kdispatch::detail
