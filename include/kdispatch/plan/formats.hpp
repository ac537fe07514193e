#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string_view>
#include <type_traits>

#include "kdispatch/base/index.hpp"
#include "kdispatch/base/names.hpp"

namespace kdispatch {

/// The type of a problem's elements. Of a matmul, it is the type of B. GGUF's types come from
/// `import_gguf_weights`.
enum class ElementType : std::uint8_t {
  F32,     ///< `float`
  F64,     ///< `double`
  BF16,    ///< `bfloat16`
  F16,     ///< `float16`
  I8,      ///< `int8_t`
  Q8,      ///< `QuantizedWeights` of 8 bits
  Q4,      ///< `QuantizedWeights` of 4 bits
  Q4_0,    ///< `GgufType::Q4_0`
  Q4_1,    ///< `GgufType::Q4_1`
  Q5_0,    ///< `GgufType::Q5_0`
  Q5_1,    ///< `GgufType::Q5_1`
  Q8_0,    ///< `GgufType::Q8_0`
  Q2_K,    ///< `GgufType::Q2_K`
  Q3_K,    ///< `GgufType::Q3_K`
  Q4_K,    ///< `GgufType::Q4_K`
  Q5_K,    ///< `GgufType::Q5_K`
  Q6_K,    ///< `GgufType::Q6_K`
  IQ4_NL,  ///< `GgufType::IQ4_NL`
  IQ4_XS,  ///< `GgufType::IQ4_XS`
  MXFP4,   ///< `GgufType::MXFP4`
};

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
/// The last two are places in a table of 16 values, and `Float4` has powers of two as its scales.
enum class CodeKind : std::uint8_t { Real, Bfloat16, Float16, Integer, Nonlinear, Float4 };

/// What comes before the elements of a packed panel, or of each of its blocks.
enum class HeaderKind : std::uint8_t { None, ColumnSums, Scales, Gguf };

/// Of one of GGUF's formats. A block has a scale, and each of several runs in it a small factor.
struct Scaling {
  int block = 0;
  int run = 0;
  bool has_minimums = false;
  bool shares_bytes = false;  ///< whether a factor and a minimum are the halves of one byte

  constexpr bool has_factors() const { return block > run; }
};

/// All that differs between weight formats. The layout, the planner, the kernels and saved weights
/// follow from it.
struct Format {
  std::string_view name;
  int bits;
  CodeKind code;
  HeaderKind header;
  int saved_kind;  ///< as in docs/weight-format.md
  Scaling scaling{};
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
    Format{"q4_0", 4, CodeKind::Integer, HeaderKind::Gguf, 102, {32, 32}},
    Format{"q4_1", 4, CodeKind::Integer, HeaderKind::Gguf, 103, {32, 32, true}},
    Format{"q5_0", 5, CodeKind::Integer, HeaderKind::Gguf, 106, {32, 32}},
    Format{"q5_1", 5, CodeKind::Integer, HeaderKind::Gguf, 107, {32, 32, true}},
    Format{"q8_0", 8, CodeKind::Integer, HeaderKind::Gguf, 108, {32, 32}},
    Format{"q2_k", 2, CodeKind::Integer, HeaderKind::Gguf, 110, {256, 16, true, true}},
    Format{"q3_k", 3, CodeKind::Integer, HeaderKind::Gguf, 111, {256, 16}},
    Format{"q4_k", 4, CodeKind::Integer, HeaderKind::Gguf, 112, {256, 32, true}},
    Format{"q5_k", 5, CodeKind::Integer, HeaderKind::Gguf, 113, {256, 32, true}},
    Format{"q6_k", 6, CodeKind::Integer, HeaderKind::Gguf, 114, {256, 16}},
    Format{"iq4_nl", 4, CodeKind::Nonlinear, HeaderKind::Gguf, 120, {32, 32}},
    Format{"iq4_xs", 4, CodeKind::Nonlinear, HeaderKind::Gguf, 123, {256, 32}},
    Format{"mxfp4", 4, CodeKind::Float4, HeaderKind::Gguf, 139, {32, 32}},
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
constexpr bool is_gguf(ElementType type) { return format_of(type).header == HeaderKind::Gguf; }
constexpr bool is_quantized(ElementType type) {
  return format_of(type).header == HeaderKind::Scales || is_gguf(type);
}

/// Whether `quantize_activations` does anything for such weights.
constexpr bool may_round_activations(ElementType type) {
  return is_quantized(type) || type == ElementType::BF16;
}

/// Stands for the element of GGUF's formats, as `std::byte` does for that of `QuantizedWeights`.
enum class GgufByte : std::uint8_t {};

template <class B>
concept Coded = std::same_as<B, std::byte> || std::same_as<B, GgufByte>;

template <class B>
constexpr bool has_element(ElementType type) {
  if constexpr (Coded<B>) return is_quantized(type) && is_gguf(type) == std::same_as<B, GgufByte>;
  return type == element_type_of<B>;
}

/// Of one sum, and so of a vector's lane.
constexpr Index accumulator_bytes(ElementType type) { return type == ElementType::F64 ? 8 : 4; }

/// Calls `body(type)` with the type as a constant. It is one of those whose element is `B`.
template <class B, std::size_t Row = 0, class Body>
void with_constant_type(ElementType type, const Body& body) {
  constexpr auto here = static_cast<ElementType>(Row);
  if constexpr (has_element<B>(here)) {
    if (!is_quantized(here) || type == here)
      return body(std::integral_constant<ElementType, here>{});
  }
  if constexpr (Row + 1 < formats.size()) with_constant_type<B, Row + 1>(type, body);
}

}  // namespace detail

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, ElementType type) {
  return out << detail::name_of(type, detail::element_type_names);
}

}  // namespace kdispatch
