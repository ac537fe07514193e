// The two 16-bit floats. They store numbers; arithmetic is done in float. Conversions use integers
// alone, so the rounding mode and flush-to-zero do not change them.
#pragma once

#include <bit>
#include <cstdint>

#include "kdispatch/base/float_bits.hpp"

namespace kdispatch {

/// The upper half of a float: its range, with 8 significant bits.
class bfloat16 {
 public:
  /// Leaves the value uninitialised, as `float` does.
  bfloat16() = default;
  /// Rounds to nearest, with ties to even. Infinities stay, and so does NaN.
  constexpr explicit bfloat16(float value)
      : bits_(static_cast<std::uint16_t>(narrowed(std::bit_cast<std::uint32_t>(value)))) {}

  /// Converts exactly.
  constexpr operator float() const {  // NOLINT(google-explicit-constructor)
    return std::bit_cast<float>(std::uint32_t{bits_} << 16);
  }

  /// The bit pattern.
  constexpr std::uint16_t bits() const { return bits_; }
  /// The number with this bit pattern.
  static constexpr bfloat16 from_bits(std::uint16_t bits) {
    bfloat16 number{};
    number.bits_ = bits;
    return number;
  }

 private:
  static constexpr std::uint32_t narrowed(std::uint32_t bits) {
    using namespace detail::float_bits;
    return (bits & ~sign) > infinity ? (bits | quiet) >> 16 : detail::shift_rounding(bits, 16);
  }

  std::uint16_t bits_;
};

/// IEEE 754's binary16: 11 significant bits, and finite up to 65504.
class float16 {
 public:
  /// Leaves the value uninitialised, as `float` does.
  float16() = default;
  /// Rounds to nearest, with ties to even, so 65520 and more is infinite. NaN stays.
  constexpr explicit float16(float value)
      : bits_(static_cast<std::uint16_t>(narrowed(std::bit_cast<std::uint32_t>(value)))) {}

  /// Converts exactly.
  constexpr operator float() const {  // NOLINT(google-explicit-constructor)
    return std::bit_cast<float>((bits_ & 0x8000U) << 16 | widened_magnitude(bits_ & 0x7FFFU));
  }

  /// The bit pattern.
  constexpr std::uint16_t bits() const { return bits_; }
  /// The number with this bit pattern.
  static constexpr float16 from_bits(std::uint16_t bits) {
    float16 number{};
    number.bits_ = bits;
    return number;
  }

 private:
  static constexpr std::uint32_t narrowed(std::uint32_t bits) {
    using namespace detail::float_bits;
    return (bits & sign) >> 16 | narrowed_magnitude(bits & ~sign);
  }

  static constexpr std::uint32_t narrowed_magnitude(std::uint32_t bits) {
    using namespace detail::float_bits;
    if (bits > infinity) return (bits | quiet) >> f16_dropped & 0x7FFF;
    if (bits >= f16_overflow) return 0x7C00;
    if (bits >= f16_least_normal) return detail::shift_rounding(bits - f16_rebias, f16_dropped);
    // A denormal counts steps of 2^-24.
    const int dropped = 126 - static_cast<int>(bits / leading_one);
    return dropped > 24 ? 0 : detail::shift_rounding(bits % leading_one + leading_one, dropped);
  }

  static constexpr std::uint32_t widened_magnitude(std::uint32_t bits) {
    using namespace detail::float_bits;
    const std::uint32_t aligned = bits << f16_dropped;
    if (bits >= 0x7C00) return aligned | infinity | (bits > 0x7C00 ? quiet : 0);
    if (bits >= 0x0400) return aligned + f16_rebias;
    if (bits == 0) return 0;
    const auto lacking = static_cast<std::uint32_t>(std::countl_zero(aligned) - 8);
    return (aligned << lacking) + f16_rebias - lacking * leading_one;
  }

  std::uint16_t bits_;
};

}  // namespace kdispatch
