// How weights of 16 bits or fewer lie in memory. The layout is the same on every instruction set,
// and saved weights hold it as it is: a change here is a new version of that format.
//
//   matrix  panels of 16 columns, `panel_bytes` apart
//   panel   blocks along k; unless the weights are quantized, there is just one
//   block   a header, and then groups
//   header  Q8, Q4: 16 scales, and then 16 zero points of a byte each, if there are any
//           I8: for each column, the sum of its k codes, as int32
//   group   64 bytes: a 32-bit word for each column, which holds its next 2, 4 or 8 elements
//
// Integer codes are unsigned, with 0 at `middle` or at their zero point. Past k and past n, an
// element's value is 0.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "kdispatch/detail/base/arithmetic.hpp"
#include "kdispatch/plan/element_type.hpp"
#include "kdispatch/plan/register_tile.hpp"

namespace kdispatch::detail {

inline constexpr Index group_bytes = 4 * coded_width;
/// The most elements that a kernel sums before it applies their scale.
inline constexpr Index longest_run = 32;

/// Quantized activations span at least this, so that 127 over their range is finite.
inline constexpr float least_quantized_range = 0x1p-119F;

/// Where element `index` of a group lies in its word. The low nibbles come first, so that one mask
/// gives four neighbours as bytes.
constexpr int bit_in_word(Index bits, Index index) {
  return static_cast<int>(bits == 4 ? index % 4 * 8 + index / 4 * 4 : index * bits);
}

struct CodedLayout {
  ElementType type = ElementType::Q8;
  Index k = 0;
  Index n = 0;
  /// These three are for Q8 and Q4. A block is 16 or a multiple of 32.
  Index block = longest_run;
  ElementType scale_type = ElementType::F32;  ///< or BF16, or F16
  bool has_zero_points = false;

  constexpr int middle() const { return type == ElementType::Q4 ? 8 : 128; }
  constexpr Index group_depth() const { return 32 / bits_of(type); }
  /// k is padded to a multiple of this.
  constexpr Index run() const {
    return is_quantized(type) ? std::min(block, longest_run) : group_depth();
  }
  constexpr Index padded_k() const { return round_up(k, run()); }
  constexpr Index panels() const { return ceil_div(n, coded_width); }

  constexpr Index scale_bytes() const { return coded_width * bits_of(scale_type) / 8; }
  constexpr Index header_bytes() const {
    if (is_quantized(type)) return scale_bytes() + (has_zero_points ? coded_width : 0);
    return type == ElementType::I8 ? group_bytes : 0;
  }
  /// From a panel's start: the header of the block that holds row `depth`, and that row's group.
  constexpr Index header_at(Index depth) const {
    if (!is_quantized(type)) return 0;
    return depth / block * (header_bytes() + block / group_depth() * group_bytes);
  }
  constexpr Index group_at(Index depth) const {
    const Index headers = is_quantized(type) ? depth / block + 1 : 1;
    return headers * header_bytes() + depth / group_depth() * group_bytes;
  }
  /// From a panel's start, in bits. F16 alone keeps its rows apart, as its conversion wants them.
  constexpr Index bit_at(Index depth, Index col) const {
    const Index index = depth % group_depth();
    return 8 * group_at(depth) + (type == ElementType::F16
                                      ? 16 * (index * coded_width + col)
                                      : 32 * col + bit_in_word(bits_of(type), index));
  }

  /// An odd number of cache lines keeps panels that are read side by side in different cache sets.
  constexpr Index panel_bytes() const {
    if (k == 0) return 0;
    return (ceil_div(group_at(padded_k() - 1) + group_bytes, group_bytes) | 1) * group_bytes;
  }
  constexpr Index bytes() const { return panels() * panel_bytes(); }

  friend constexpr bool operator==(const CodedLayout&, const CodedLayout&) = default;
};

/// What `QuantizedWeights`, and `PackedWeights` of a narrow type, hold.
struct CodedMatrix : CodedLayout {
  /// Aligned to a word, and fastest if to a cache line.
  std::shared_ptr<const std::byte> data{};

  const std::byte* panel_of(Index col) const {
    return data.get() + col / coded_width * panel_bytes();
  }
};

}  // namespace kdispatch::detail
