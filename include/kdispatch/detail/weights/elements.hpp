// Reads single elements of a `CodedMatrix`, in plain C++.
#pragma once

#include <cstdint>
#include <cstring>

#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/float16.hpp"

namespace kdispatch::detail {

template <class T>
T read_unaligned(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

/// The value of 16 bits of type BF16 or F16.
inline float half_value(ElementType type, std::uint16_t bits) {
  return type == ElementType::BF16 ? float(bfloat16::from_bits(bits))
                                   : float(float16::from_bits(bits));
}

/// The element's bits, as an unsigned number.
inline int code_at(const CodedMatrix& matrix, Index depth, Index col) {
  const Index bit = matrix.bit_at(depth, col % coded_width);
  const std::byte* const from = matrix.panel_of(col) + bit / 8;
  const Index bits = bits_of(matrix.type);
  if (bits == 16) return read_unaligned<std::uint16_t>(from);
  return (std::to_integer<int>(*from) >> (bit % 8)) & ((1 << bits) - 1);
}

/// 1 unless the weights are quantized.
inline float scale_at(const CodedMatrix& matrix, Index depth, Index col) {
  if (!is_quantized(matrix.type)) return 1;
  const std::byte* const header = matrix.panel_of(col) + matrix.header_at(depth);
  const Index lane = col % coded_width;
  if (matrix.scale_type == ElementType::F32) return read_unaligned<float>(header + 4 * lane);
  return half_value(matrix.scale_type, read_unaligned<std::uint16_t>(header + 2 * lane));
}

/// The code that stands for 0, in I8, Q8 and Q4.
inline int zero_point_at(const CodedMatrix& matrix, Index depth, Index col) {
  if (!matrix.has_zero_points) return matrix.middle();
  const std::byte* const header = matrix.panel_of(col) + matrix.header_at(depth);
  return std::to_integer<int>(header[matrix.scale_bytes() + col % coded_width]);
}

inline float weight_at(const CodedMatrix& matrix, Index depth, Index col) {
  const int code = code_at(matrix, depth, col);
  if (bits_of(matrix.type) == 16) return half_value(matrix.type, static_cast<std::uint16_t>(code));
  return scale_at(matrix, depth, col) *
         static_cast<float>(code - zero_point_at(matrix, depth, col));
}

}  // namespace kdispatch::detail
