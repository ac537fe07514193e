// Reads columns of packed or quantized weights back, in plain C++.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/float16.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch::detail {

template <class T>
T read_unaligned(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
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
    int zero_point = fixed.middle();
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

/// `B` is the weights' element, or `std::byte` if they are quantized.
template <class B, class T>
void read_column(const PackedMatrix& matrix, Range ks, Index col, T* to, Index step) {
  with_constant_type<B>(matrix.type,
                        [&](auto type) { read_column_of<type()>(matrix, ks, col, to, step); });
}

template <class B, class Integer, class Out>
void gather_columns(const PackedMatrix& matrix, const View<Integer, 1>& indices,
                    const View<Out, 2>& out) {
  static_assert(std::integral<Integer> && !InputOf<Integer, bool>,
                "kdispatch: gather_rows takes indices of an integer type");
  static_assert(InputOf<Out, std::conditional_t<Half<B> || std::same_as<B, std::byte>, float, B>>,
                "kdispatch: gather_rows writes float from 16-bit and quantized weights, and "
                "otherwise the weights' own type");
  check_extents("gather_rows", "out", out, {indices.size(), matrix.k});
  check_writable("gather_rows", "out", out);
  check_apart("gather_rows", "out", out, "indices", indices);
  for (Index i = 0; i < indices.size(); ++i) {
    // A negative index becomes a huge one.
    if (static_cast<std::uint64_t>(+indices(i)) >= static_cast<std::uint64_t>(matrix.n)) {
      fail("gather_rows: indices(", i, ") is ", +indices(i), ", but the table has ", matrix.n,
           " rows");
    }
  }
  if (out.empty()) return;
  for (Index i = 0; i < indices.size(); ++i) {
    read_column<B>(matrix, {0, matrix.k}, static_cast<Index>(+indices(i)), &out(i, 0),
                   out.stride(1));
  }
}

}  // namespace kdispatch::detail
