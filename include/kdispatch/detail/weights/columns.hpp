// Reads columns of packed or quantized weights back, in plain C++.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/weights/bit_fields.hpp"
#include "kdispatch/types/float16.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

/// Code `k` of a block of `ElementType::Q16`. `header` starts at the column's own scale.
inline std::int16_t q16_code_at(const std::byte* header, Index k) {
  return read_unaligned<std::int16_t>(header + (2 + k / 2) * group_bytes + k % 2 * 2);
}

/// The weight that a code stands for. Rounding may have taken it just past the largest float.
inline float q16_value(float scale, std::int16_t code) {
  constexpr double largest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(double{scale} * code, -largest, largest));
}

inline float half_value(CodeKind code, const std::byte* from) {
  const auto bits = read_unaligned<std::uint16_t>(from);
  return code == CodeKind::Bfloat16 ? float(bfloat16::from_bits(bits))
                                    : float(float16::from_bits(bits));
}

/// Writes the values of rows `ks`, `step` apart. `Type` is the matrix's, as a constant: the
/// layout's arithmetic folds to shifts.
template <ElementType Type, class T>
void read_column_of(const PackedMatrix& matrix, Range ks, Index col, T* to, Index step) {
  constexpr Format format = format_of(Type);
  constexpr PackedLayout fixed{Type};
  const std::byte* const panel = matrix.data.get() + col / matrix.width * matrix.panel_stride;
  const Index lane = col % matrix.width;
  const Index block = is_quantized(Type) ? matrix.block : matrix.k;
  for (Index row = ks.begin; row < ks.end;) {
    const Index first = round_down(row, block);
    float scale = 1;
    int zero_point = fixed.zero_code();
    if constexpr (is_quantized(Type)) {
      const std::byte* const header = panel + matrix.header_at(first);
      const CodeKind code = format_of(matrix.scale_type).code;
      scale = code == CodeKind::Real ? read_unaligned<float>(header + 4 * lane)
                                     : half_value(code, header + 2 * lane);
      if (matrix.has_zero_points)
        zero_point = std::to_integer<int>(header[matrix.scale_bytes() + lane]);
    }
    const std::byte* const groups = panel + matrix.group_at(first);
    for (; row < std::min(first + block, ks.end); ++row, to += step) {
      const Index bit = fixed.bit_at((row - first) % fixed.group_depth(), lane);
      const std::byte* const from =
          groups + (row - first) / fixed.group_depth() * matrix.group_size() + bit / 8;
      if constexpr (format.code == CodeKind::Real) {
        *to = read_unaligned<T>(from);
      } else if constexpr (Type == ElementType::Q16) {
        *to = q16_value(scale, read_unaligned<std::int16_t>(from));
      } else if constexpr (format.code == CodeKind::Integer) {
        const int code = (std::to_integer<int>(*from) >> (bit % 8)) & ((1 << format.bits) - 1);
        *to = static_cast<T>(code - zero_point);
        if constexpr (is_quantized(Type)) *to *= scale;
      } else {
        *to = half_value(format.code, from);
      }
    }
  }
}

/// What a code of one of GGUF's formats stands for. `group` starts at the column's own word.
inline int gguf_code_value(const Format& format, const std::array<BitField, 3>& fields,
                           const std::byte* group, Index byte) {
  int code = 0;
  for (const BitField& field : fields) {
    if (field.count == 0) break;
    const int bits = std::to_integer<int>(group[field.word * group_bytes + byte]) >> field.from;
    code |= (bits & ((1 << field.count) - 1)) << field.to;
  }
  return has_table(format.code) ? table_of(format.code)[code] : code - code_bias(format);
}

/// What a run's codes are multiplied by, and what is then taken off. Both are exact.
inline std::array<float, 2> gguf_run_scales(const Format& format, const std::byte* block, Index run,
                                            Index lane) {
  const GgufHeader header(format);
  const BlockShape blocks = format.blocks;
  const auto half = [&](Index at) {
    return half_value(CodeKind::Float16, block + at + 2 * lane) /
           static_cast<float>(blocks.scale_divisor);
  };
  float scale = format.scale == ScaleKind::PowerOfTwo
                    ? std::ldexp(1.0F, std::to_integer<int>(block[lane]) - 128)
                    : half(0);
  float minimum = blocks.has_minimums ? half(header.minimum_scales) : 0;
  if (blocks.has_factors()) {
    const std::byte* const small = block + run * lowp_width + lane;
    const auto factor = read_unaligned<std::int8_t>(small + header.factors);
    scale *= static_cast<float>(blocks.shares_bytes ? factor & 15 : factor);
    if (blocks.has_minimums)
      minimum *=
          std::to_integer<std::uint8_t>(small[header.minimums] >> (blocks.shares_bytes ? 4 : 0));
  }
  return {scale, minimum};
}

/// `ks` are whole runs.
inline void read_gguf_column(const PackedMatrix& matrix, Range ks, Index col, float* to,
                             Index step) {
  const Format& format = format_of(matrix.type);
  const Index lane = col % lowp_width;
  const std::byte* const panel = matrix.data.get() + col / lowp_width * matrix.panel_stride;
  for (Index first = ks.begin; first < ks.end; first += format.blocks.run) {
    const auto [scale, minimum] = gguf_run_scales(format, panel + matrix.header_at(first),
                                                  first % matrix.block / format.blocks.run, lane);
    for (Index row = first; row < first + format.blocks.run; row += 4) {
      const auto fields =
          fields_of_step(format.bits, static_cast<int>(row % matrix.group_depth() / 4));
      const std::byte* const group = panel + matrix.group_at(row) + 4 * lane;
      for (Index byte = 0; byte < 4; ++byte, to += step)
        *to = scale * static_cast<float>(gguf_code_value(format, fields, group, byte)) - minimum;
    }
  }
}

/// `B` is the weights' element, or a `Coded` one if they are quantized.
template <class B, class T>
void read_column(const PackedMatrix& matrix, Range ks, Index col, T* to, Index step) {
  if constexpr (std::same_as<B, GgufByte>) {
    read_gguf_column(matrix, ks, col, to, step);
  } else {
    if constexpr (std::same_as<B, float>) {  // as `PackedWeights<float>` may hold either
      if (matrix.type == ElementType::Q16) return read_column<Q16Code>(matrix, ks, col, to, step);
    }
    with_constant_type<B>(matrix.type,
                          [&](auto type) { read_column_of<type()>(matrix, ks, col, to, step); });
  }
}

}  // namespace kdispatch::detail
