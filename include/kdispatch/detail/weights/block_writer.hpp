// Writes the blocks of quantized weights.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/base/fail.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/types/float16.hpp"
#include "kdispatch/types/weight_options.hpp"

namespace kdispatch::detail {

/// One value for each column of a panel. Loops over these are short and fixed, and so vectorise.
template <class T>
using PerColumn = std::array<T, lowp_width>;

constexpr bool is_block_size(Index block) {
  return block == 16 || (block > 0 && block % longest_run == 0);
}

/// Narrower codes are summed in 16 bits, which a long run would overflow.
constexpr bool can_be_coarse(Index bits, Index block) { return bits == 8 && block <= super_block; }

template <class T>
concept FloatOrHalf = InputOf<T, float> || Half<std::remove_const_t<T>>;

/// The format of `QuantizedWeights` with so many bits, if there is one.
inline std::optional<ElementType> quantized_type(Index bits) {
  for (std::size_t row = 0; row < formats.size(); ++row) {
    if (formats[row].scale == ScaleKind::Chosen && formats[row].bits == bits)
      return static_cast<ElementType>(row);
  }
  return {};
}

inline PackedLayout quantized_layout(const char* op, Index k, Index n,
                                     const QuantizeOptions& options) {
  const auto [bits, block, coarse] = options;
  const std::optional<ElementType> type = quantized_type(bits);
  if (!type) {
    std::string expected;
    for (const Format& format : formats) {
      if (format.scale == ScaleKind::Chosen)
        expected += (expected.empty() ? "" : " or ") + std::to_string(format.bits);
    }
    fail(op, ": bits is ", bits, ", expected ", expected);
  }
  if (!is_block_size(block)) {
    fail(op, ": block is ", block, ", expected 16 or a positive multiple of 32");
  }
  if (coarse && !can_be_coarse(bits, block)) {
    fail(op, ": coarse_activations needs 8 bits and a block of at most ", super_block,
         ", but bits is ", bits, " and block is ", block);
  }
  if (k > 0 && k > max_index / 256 / (n / lowp_width + 1) / lowp_width) fail_to_allocate();
  return {.type = *type, .k = k, .n = n, .block = block, .coarse = coarse};
}

/// Calls `body(depths)` for each block of a panel, after filling the panel with zeros.
template <class Body>
void fill_panel(const PackedLayout& layout, std::byte* panel, const Body& body) {
  std::memset(panel, 0, static_cast<std::size_t>(layout.panel_bytes()));
  for (Index depth = 0; depth < layout.k; depth += layout.block) {
    body(Range{depth, std::min(depth + layout.block, layout.k)});
  }
}

inline void write_scales(const PackedLayout& layout, const PerColumn<float>& scales,
                         std::byte* header) {
  if (layout.scale_type == ElementType::F32) {
    std::memcpy(header, scales.data(), sizeof(scales));
    return;
  }
  PerColumn<std::uint16_t> narrow{};
  for (Index col = 0; col < lowp_width; ++col) {
    narrow[col] = layout.scale_type == ElementType::BF16 ? bfloat16(scales[col]).bits()
                                                         : float16(scales[col]).bits();
  }
  std::memcpy(header, narrow.data(), sizeof(narrow));
}

/// Writes a block's groups. `codes_of(row)` gives a row's codes; it is asked for the padding too.
template <class Codes>
void write_codes(const PackedLayout& layout, Range depths, std::byte* panel,
                 const Codes& codes_of) {
  check_little_endian<Codes>();
  const Index bits = bits_of(layout.type);
  const Index group_depth = layout.group_depth();
  const Index rows = round_up(depths.size(), layout.run());
  std::byte* group = panel + layout.group_at(depths.begin);
  for (Index row = 0; row < rows; row += group_depth, group += group_bytes) {
    PerColumn<std::uint32_t> words{};
    for (Index index = 0; index < group_depth; ++index) {
      const PerColumn<std::int32_t> codes = codes_of(row + index);
      const int shift = bit_in_word(bits, index);
      for (Index col = 0; col < lowp_width; ++col) {
        words[col] |= static_cast<std::uint32_t>(codes[col]) << shift;
      }
    }
    std::memcpy(group, words.data(), sizeof(words));
  }
}

inline bool is_bfloat16(float value) { return (std::bit_cast<std::uint32_t>(value) & 0xFFFF) == 0; }

}  // namespace kdispatch::detail
