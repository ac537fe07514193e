// Where the parts of a block lie, for the formats that come from GGUF files. packed_layout.hpp has
// the panels around them.
//
//   header  16 scales; 16 scales of the minimums, if there are any; and if a block has several
//           runs, 16 factors for each run, and then 16 minimums for each
//   weight  scale * factor * code's value - scale of the minimums * minimum
//
// With one run in a block, its factor and its minimum are 1. Both scales are first divided by the
// format's `scale_divisor`.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

#include "kdispatch/plan/formats.hpp"
#include "kdispatch/plan/register_tile.hpp"

namespace kdispatch::detail {

/// In bytes from a block's start.
struct GgufHeader {
  constexpr explicit GgufHeader(const Format& format) {
    const BlockShape blocks = format.blocks;
    const Index each_run = blocks.has_factors() ? blocks.size / blocks.run * lowp_width : 0;
    minimum_scales = lowp_width * (format.scale == ScaleKind::PowerOfTwo ? 1 : 2);
    factors = minimum_scales * (blocks.has_minimums ? 2 : 1);
    minimums = factors + (blocks.shares_bytes ? 0 : each_run);
    bytes = minimums + (blocks.has_minimums ? each_run : 0);
  }

  Index minimum_scales = 0;
  Index factors = 0;
  Index minimums = 0;
  Index bytes = 0;
};

/// `count` bits of each byte of one word of a group, from bit `from` on, are a code's from `to` on.
struct BitField {
  int word = 0;
  int from = 0;
  int count = 0;
  int to = 0;

  constexpr std::uint32_t mask() const { return 0x01010101U * ((1U << count) - 1) << to; }
};

/// A step is four neighbouring codes, one in each byte. Whole codes fill the words' bytes from the
/// low bits up, so that one mask takes them out. The bits that are left over make the last steps.
constexpr std::array<BitField, 3> fields_of_step(int bits, int step) {
  const int words = bits / std::gcd(bits, 8);
  const int whole = 8 / bits;
  const int spare = 8 % bits;
  if (step < words * whole) return {BitField{step / whole, step % whole * bits, bits, 0}};
  std::array<BitField, 3> fields{};
  int to = 0;
  for (BitField& field : fields) {
    const int at = (step - words * whole) * bits + to;
    field = {at / spare, whole * bits + at % spare, std::min(spare - at % spare, bits - to), to};
    to += field.count;
  }
  return fields;
}

using CodeTable = std::array<std::int8_t, 16>;

/// The value that each code stands for, or all zeros if codes of this kind are no indices. In the
/// tables of IQ2 and IQ3, a code's top bit is the weight's sign. IQ1_M's weights are -1, 0 or 1,
/// plus or minus 1/8: its table counts in eighths, and the top bit picks the minus.
constexpr CodeTable table_of(CodeKind code) {
  switch (code) {
    case CodeKind::Float4: return {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    case CodeKind::Iq1M: return {-7, 1, 9, 0, -9, -1, 7, 0};
    case CodeKind::Iq2: return {8, 25, 43, 0, -8, -25, -43, 0};
    case CodeKind::Iq3Xxs:
      return {2, 6, 10, 14, 18, 22, 26, 31, -2, -6, -10, -14, -18, -22, -26, -31};
    case CodeKind::Iq3S: return {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};
    case CodeKind::Sign: return {-1, 1};
    case CodeKind::Nonlinear:
      return {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    default: return {};
  }
}

constexpr bool has_table(CodeKind code) { return table_of(code) != CodeTable{}; }

/// The least value in the table of each `CodeKind` that a format has. For a search at run time,
/// GCC 12 may use an MMX register and not clear it, which turns later x87 math into NaN.
inline constexpr auto least_table_values = [] {
  std::array<int, formats.size()> least{};
  for (const Format& format : formats) {
    const CodeTable table = table_of(format.code);
    least.at(static_cast<std::size_t>(format.code)) =
        +*std::min_element(table.begin(), table.end());
  }
  return least;
}();

/// What makes the codes' values unsigned. An integer code is its value plus this.
constexpr int code_bias(const Format& format) {
  if (!has_table(format.code)) return format.blocks.has_minimums ? 0 : 1 << (format.bits - 1);
  if (fills_bytes(format)) return 128;
  return -least_table_values[static_cast<std::size_t>(format.code)];
}

/// The largest magnitude that a code's value may have.
constexpr int largest_value(const Format& format) {
  return format.blocks.has_minimums ? (1 << format.bits) - 1 : code_bias(format);
}

}  // namespace kdispatch::detail
