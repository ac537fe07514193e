// How packed weights of every format lie in memory. With 16 bits or fewer the layout is the same on
// every instruction set, and saved weights hold it as it is: a change here is a new version of
// that format.
//
//   matrix  panels, `panel_bytes` apart, of 16 columns; floats and doubles take the tile's width
//   panel   blocks along k; unless the weights are quantized, there is just one
//   block   a header, and then groups
//   header  QuantizedWeights: 16 scales, and then 16 zero points of a byte each, if there are any
//           int8: for each column, the sum of its k codes, as int32
//           q16: 16 scales, and then 16 starts (q16.hpp)
//           GGUF's formats: as gguf_layout.hpp says
//   group   a 32-bit word for each column, which holds its next elements; or one double. Codes of
//           3, 5 or 6 bits take several such rows of words.
//
// Integer codes of up to 8 bits are unsigned, with 0 at `zero_code` or at their zero point. Past k
// and past n, an element's value is 0.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <memory>

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/base/shape.hpp"
#include "kdispatch/detail/kernels/gguf_layout.hpp"
#include "kdispatch/plan/formats.hpp"
#include "kdispatch/plan/register_tile.hpp"

namespace kdispatch::detail {

inline constexpr Index group_bytes = 4 * lowp_width;
/// Quantized activations span at least this, so that 127 over their range is finite.
inline constexpr float least_quantized_range = 0x1p-119F;

/// Where element `index` of a group lies in its word. The low nibbles come first, so that one mask
/// gives four neighbours as bytes.
constexpr int bit_in_word(Index bits, Index index) {
  return static_cast<int>(bits < 8 ? index % 4 * 8 + index / 4 * bits : index * bits);
}

/// From the start of the first panel to the first word of column `col`.
constexpr Index word_offset(Index col, Index panel_bytes) {
  const auto at = static_cast<std::size_t>(col);
  return static_cast<Index>(at / lowp_width) * panel_bytes +
         static_cast<Index>(at % lowp_width) * 4;
}

struct PackedLayout {
  ElementType type = ElementType::Q8;
  Index k = 0;
  Index n = 0;
  /// These three are for quantized weights. A block is 16 or a multiple of 32.
  Index block = longest_run;
  ElementType scale_type = ElementType::F32;  ///< or BF16, or F16
  bool has_zero_points = false;

  Index width = lowp_width;
  bool coarse = false;  ///< as `QuantizeOptions::coarse_activations`: a run is a whole block

  constexpr Indices<2> extents() const { return {k, n}; }
  Index extent(Index axis) const {
    if (axis != 0 && axis != 1) fail("extent: axis ", axis, " is outside a matrix");
    return axis == 0 ? k : n;
  }

  constexpr int zero_code() const { return 1 << (std::min<Index>(bits_of(type), 8) - 1); }
  constexpr Index group_depth() const {
    return 32 >> std::countr_zero(static_cast<unsigned>(bits_of(type) | 32));
  }
  constexpr Index group_size() const { return width * group_depth() * bits_of(type) / 8; }
  /// A run is the codes along k that are summed before a scale or a factor applies. k is padded to
  /// whole runs.
  constexpr Index run() const {
    if (!is_quantized(type)) return group_depth();
    if (type == ElementType::Q16) return q16_step;
    return coarse ? block : std::min(block, longest_run);
  }
  /// The block-scaled tile takes K in steps of this depth, which hold whole runs.
  constexpr Index super_block_depth() const { return round_down(super_block, run()); }
  constexpr Index padded_k() const { return round_up(k, run()); }
  constexpr Index panels() const { return ceil_div(n, width); }

  constexpr Index scale_bytes() const { return lowp_width * bits_of(scale_type) / 8; }
  constexpr Index header_bytes() const {
    if (is_gguf(type)) return GgufHeader(format_of(type)).bytes;
    if (type == ElementType::Q16) return 2 * group_bytes;
    if (is_quantized(type)) return scale_bytes() + (has_zero_points ? lowp_width : 0);
    return type == ElementType::I8 ? group_bytes : 0;
  }
  /// From a panel's start: the header of the block that holds row `depth`, and that row's group.
  constexpr Index header_at(Index depth) const {
    if (!is_quantized(type)) return 0;
    return depth / block * (header_bytes() + block / group_depth() * group_size());
  }
  constexpr Index group_at(Index depth) const {
    const Index headers = is_quantized(type) ? depth / block + 1 : 1;
    return headers * header_bytes() + depth / group_depth() * group_size();
  }
  /// Within a group, in bits. F16 alone keeps its rows apart, as its conversion wants them.
  constexpr Index bit_at(Index index, Index col) const {
    if (format_of(type).code == CodeKind::Float16) return 16 * (index * lowp_width + col);
    return 8 * accumulator_bytes(type) * col + bit_in_word(bits_of(type), index);
  }

  /// An odd number of groups keeps panels that are read side by side in different cache sets.
  constexpr Index panel_bytes() const {
    if (k == 0) return 0;
    if (is_gguf(type)) {  // short ones would grow too much
      const Index lines = ceil_div(header_at(k), cache_line);
      return (lines >= 64 ? lines | 1 : lines) * cache_line;
    }
    return ((ceil_div(group_at(padded_k() - 1), group_size()) + 1) | 1) * group_size();
  }
  constexpr Index bytes() const { return panels() * panel_bytes(); }

  friend constexpr bool operator==(const PackedLayout&, const PackedLayout&) = default;
};

constexpr PackedLayout gguf_layout(ElementType type, Index k, Index n) {
  return {type, k, n, format_of(type).blocks.size};
}

constexpr PackedLayout q16_layout(Index k, Index n) {
  return {ElementType::Q16, k, n, q16_block(k)};
}

struct LowpKernels;
using LowpLookUp = LowpKernels (*)(KernelChoice kernel);

/// What `PackedWeights`, `QuantizedWeights` and each part of `Weights` hold.
struct PackedMatrix : PackedLayout {
  /// Its own, or borrowed from saved bytes. Aligned to a word, and fastest if to a cache line.
  std::shared_ptr<const std::byte> data{};
  Index panel_stride = panel_bytes();
  /// The values of 16-bit codes, packed as floats, where `keeps_floats_beside_codes`.
  std::shared_ptr<const PackedMatrix> floats{};
  /// GGUF's formats bring their kernels, so that only a file that imports or loads them compiles
  /// those.
  LowpLookUp gguf_kernels = nullptr;
};

}  // namespace kdispatch::detail
