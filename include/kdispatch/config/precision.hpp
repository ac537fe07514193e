#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/base/names.hpp"

namespace kdispatch {

/// How exactly the products of floats in matmul, attention and convolution are computed.
enum class Precision : std::uint8_t {
  /// In the arithmetic of the operands' own type.
  Full,
  /// Permits rounding the operands to 16-bit integers with a scale for each block, which x86
  /// multiplies about twice as fast. The results are about as accurate as a GPU's TF32.
  Fast,
};

namespace detail {
inline constexpr std::array<std::string_view, 2> precision_names{"full", "fast"};
}  // namespace detail

/// Prints the word that KDISPATCH_PRECISION takes.
inline std::ostream& operator<<(std::ostream& out, Precision precision) {
  return out << detail::name_of(precision, detail::precision_names);
}

}  // namespace kdispatch
