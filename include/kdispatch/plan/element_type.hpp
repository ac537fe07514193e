#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string_view>
#include <type_traits>

#include "kdispatch/detail/base/names.hpp"
#include "kdispatch/index.hpp"

namespace kdispatch {

/// Of a matmul, it is the type of B. `Q8` and `Q4` are `QuantizedWeights`.
enum class ElementType : std::uint8_t { F32, F64, BF16, F16, I8, Q8, Q4 };

class bfloat16;
class float16;

namespace detail {

template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, double>;

template <class T>
concept Half = std::same_as<T, bfloat16> || std::same_as<T, float16>;

template <class T>
inline constexpr ElementType element_type_of = std::same_as<T, double>        ? ElementType::F64
                                               : std::same_as<T, bfloat16>    ? ElementType::BF16
                                               : std::same_as<T, float16>     ? ElementType::F16
                                               : std::same_as<T, std::int8_t> ? ElementType::I8
                                                                              : ElementType::F32;

/// What an element's bits stand for, and so how a kernel decodes them.
enum class CodeKind : std::uint8_t { Real, Bfloat16, Float16, Integer };

/// What comes before the elements of a packed panel, or of each of its blocks.
enum class HeaderKind : std::uint8_t { None, ColumnSums, Scales };

/// All that differs between weight formats. The layout, the planner, the kernels and saved weights
/// follow from it.
struct Format {
  std::string_view name;
  int bits;  ///< a power of two
  CodeKind code;
  HeaderKind header;
  int saved_kind;  ///< as in docs/weight-format.md
};

/// A row for each `ElementType`, in its order.
inline constexpr std::array formats{
    Format{"f32", 32, CodeKind::Real, HeaderKind::None, 1},
    Format{"f64", 64, CodeKind::Real, HeaderKind::None, 2},
    Format{"bf16", 16, CodeKind::Bfloat16, HeaderKind::None, 3},
    Format{"f16", 16, CodeKind::Float16, HeaderKind::None, 4},
    Format{"i8", 8, CodeKind::Integer, HeaderKind::ColumnSums, 5},
    Format{"q8", 8, CodeKind::Integer, HeaderKind::Scales, 6},
    Format{"q4", 4, CodeKind::Integer, HeaderKind::Scales, 6},
};

inline constexpr auto element_type_names = [] {
  std::array<std::string_view, formats.size()> names;
  for (std::size_t row = 0; row < names.size(); ++row) names[row] = formats[row].name;
  return names;
}();

constexpr const Format& format_of(ElementType type) {
  return formats[is_named(type, formats) ? static_cast<std::size_t>(type) : 0];
}

constexpr Index bits_of(ElementType type) { return format_of(type).bits; }
constexpr bool is_low_precision(ElementType type) { return format_of(type).code != CodeKind::Real; }
constexpr bool is_quantized(ElementType type) {
  return format_of(type).header == HeaderKind::Scales;
}

/// Of one sum, and so of a vector's lane.
constexpr Index accumulator_bytes(ElementType type) { return type == ElementType::F64 ? 8 : 4; }

/// Calls `body(type)` with the type as a constant. It is that of `B`, or for `std::byte`, one of
/// the quantized ones.
template <class B, std::size_t Row = 0, class Body>
void with_constant_type(ElementType type, const Body& body) {
  constexpr auto here = static_cast<ElementType>(Row);
  if constexpr (std::same_as<B, std::byte> ? is_quantized(here) : here == element_type_of<B>) {
    if (!is_quantized(here) || type == here)
      return body(std::integral_constant<ElementType, here>{});
  }
  if constexpr (Row + 1 < formats.size()) with_constant_type<B, Row + 1>(type, body);
}

}  // namespace detail

inline std::ostream& operator<<(std::ostream& out, ElementType type) {
  return out << detail::name_of(type, detail::element_type_names);
}

}  // namespace kdispatch
