#pragma once

#include <cstdint>

namespace kdispatch::detail {

/// The fields of a float, and where a float16's lie among them.
namespace float_bits {
inline constexpr std::uint32_t sign = 0x80000000;
inline constexpr std::uint32_t infinity = 0x7F800000;
inline constexpr std::uint32_t quiet = 0x00400000;
inline constexpr std::uint32_t leading_one = 0x00800000;
/// A float16 has 13 bits of fraction fewer, and an exponent whose bias is 112 less.
inline constexpr int f16_dropped = 13;
inline constexpr std::uint32_t f16_rebias = 112 * leading_one;
inline constexpr std::uint32_t f16_least_normal = f16_rebias + leading_one;
inline constexpr std::uint32_t f16_overflow = f16_rebias + 31 * leading_one;
}  // namespace float_bits

/// `bits >> count`, to nearest with ties to even.
constexpr std::uint32_t shift_rounding(std::uint32_t bits, int count) {
  return (bits + ((1U << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

}  // namespace kdispatch::detail
