// Reads a column of packed or quantized weights back.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kdispatch/detail/weights/elements.hpp"
#include "kdispatch/packed_weights.hpp"

namespace kdispatch::detail {

template <class T>
void read_column(const PackedMatrix<T>& matrix, Index col, T* to, Index step) {
  const T* const from =
      matrix.panels.get() + col / matrix.width * matrix.panel_stride + col % matrix.width;
  for (Index depth = 0; depth < matrix.k; ++depth) to[depth * step] = from[depth * matrix.width];
}

/// `Type` is the matrix's, as a constant: the layout's arithmetic folds to shifts.
template <ElementType Type, class T>
void read_coded_column(const CodedMatrix& matrix, Index col, T* to, Index step) {
  constexpr CodedLayout fixed{Type};
  constexpr Index bits = bits_of(Type);
  constexpr Index group_depth = fixed.group_depth();
  const std::byte* const panel = matrix.panel_of(col);
  const Index block = is_quantized(Type) ? matrix.block : matrix.k;
  for (Index first = 0; first < matrix.k; first += block) {
    const float scale = scale_at(matrix, first, col);
    const int zero = zero_point_at(matrix, first, col);
    const std::byte* const groups = panel + matrix.group_at(first);
    for (Index row = 0; row < std::min(block, matrix.k - first); ++row) {
      const Index bit = fixed.bit_at(row % group_depth, col % coded_width) - 8 * fixed.group_at(0);
      const std::byte* const from = groups + row / group_depth * group_bytes + bit / 8;
      T& value = to[(first + row) * step];
      if constexpr (bits == 16) {
        value = half_value(Type, read_unaligned<std::uint16_t>(from));
      } else {
        const int code = (std::to_integer<int>(*from) >> (bit % 8)) & ((1 << bits) - 1);
        value = static_cast<T>(code - zero);
        if constexpr (is_quantized(Type)) value *= scale;
      }
    }
  }
}

template <class T>
void read_column(const CodedMatrix& matrix, Index col, T* to, Index step) {
  if constexpr (std::same_as<T, std::int8_t>) {
    read_coded_column<ElementType::I8>(matrix, col, to, step);
  } else {
    switch (matrix.type) {
      case ElementType::BF16: return read_coded_column<ElementType::BF16>(matrix, col, to, step);
      case ElementType::F16: return read_coded_column<ElementType::F16>(matrix, col, to, step);
      case ElementType::Q4: return read_coded_column<ElementType::Q4>(matrix, col, to, step);
      default: return read_coded_column<ElementType::Q8>(matrix, col, to, step);
    }
  }
}

}  // namespace kdispatch::detail
