// The table of weight formats. A format is a kind of code and a kind of scale. To support a new
// one, add its row, and an importer in detail/weights/.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "kdispatch/base/index.hpp"
#include "kdispatch/base/names.hpp"

namespace kdispatch {

/// The type of a problem's elements. Of a matmul, it is the type of B. GGUF's types come from
/// `import_gguf_weights`.
enum class ElementType : std::uint8_t {
  F32,      ///< `float`
  F64,      ///< `double`
  BF16,     ///< `bfloat16`
  F16,      ///< `float16`
  I8,       ///< `int8_t`
  Q8,       ///< `QuantizedWeights` of 8 bits
  Q4,       ///< `QuantizedWeights` of 4 bits
  Q4_0,     ///< `GgufType::Q4_0`
  Q4_1,     ///< `GgufType::Q4_1`
  Q5_0,     ///< `GgufType::Q5_0`
  Q5_1,     ///< `GgufType::Q5_1`
  Q8_0,     ///< `GgufType::Q8_0`
  Q2_K,     ///< `GgufType::Q2_K`
  Q3_K,     ///< `GgufType::Q3_K`
  Q4_K,     ///< `GgufType::Q4_K`
  Q5_K,     ///< `GgufType::Q5_K`
  Q6_K,     ///< `GgufType::Q6_K`
  IQ4_NL,   ///< `GgufType::IQ4_NL`
  IQ4_XS,   ///< `GgufType::IQ4_XS`
  MXFP4,    ///< `GgufType::MXFP4`
  IQ2_XXS,  ///< `GgufType::IQ2_XXS`
  IQ2_XS,   ///< `GgufType::IQ2_XS`
  IQ2_S,    ///< `GgufType::IQ2_S`
  IQ3_XXS,  ///< `GgufType::IQ3_XXS`
  IQ3_S,    ///< `GgufType::IQ3_S`
  IQ1_S,    ///< `GgufType::IQ1_S`
  IQ1_M,    ///< `GgufType::IQ1_M`
  TQ1_0,    ///< `GgufType::TQ1_0`
  TQ2_0,    ///< `GgufType::TQ2_0`
  NVFP4,    ///< `GgufType::NVFP4`
  Q1_0,     ///< `GgufType::Q1_0`
  Q2_0,     ///< `GgufType::Q2_0`
  Q16,      ///< `float`, rounded to 16-bit codes under `Precision::Fast`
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

/// What the bits of a stored weight, its code, stand for.
enum class CodeKind : std::uint8_t {
  Real,  ///< a float or a double
  Bfloat16,
  Float16,
  Integer,
  Nonlinear,  ///< an index into the 16 values of GGUF's IQ4 types
  Float4,     ///< an index into the 16 values of FP4 (E2M1), which are doubled to be integers
  Iq1M,       ///< this and the next three index the values that occur in that type's codebook
  Iq2,
  Iq3Xxs,
  Iq3S,
  Sign,  ///< -1 or 1
};

/// How the scale of a block of codes is stored.
enum class ScaleKind : std::uint8_t {
  None,    ///< there are no blocks
  Chosen,  ///< each matrix chooses its block, the type of its scales, and any zero points
  Float16,
  PowerOfTwo,  ///< a byte b stands for 2^(b - 128)
  Norm,        ///< a float that bounds the norm of its block's codes, as in detail/kernels/q16.hpp
};

/// The blocks of a format that fixes them, as GGUF's do. Each block has one scale. If it holds
/// several runs, each of those has a small integer factor too.
struct BlockShape {
  int size = 0;
  int run = 0;
  bool has_minimums = false;  ///< true if each run also has a value that is subtracted
  bool shares_bytes = false;  ///< true if a factor and a minimum are the halves of one byte
  int scale_divisor = 1;  ///< a power of two that divides the scales, so that the rest are integers

  friend constexpr bool operator==(const BlockShape&, const BlockShape&) = default;
  constexpr bool has_factors() const { return size > run; }
};

/// All that differs between weight formats. The layout, the planner, the kernels and saved weights
/// follow from it. Any kind of integer or indexed code goes with any kind of fixed scale.
struct Format {
  std::string_view name;
  int bits;
  CodeKind code;
  ScaleKind scale;
  int saved_kind;  ///< as in docs/weight-format.md
  BlockShape blocks{};
  int saved_since = 2;  ///< for GGUF's formats, the version of saved weights that added the kind
};

/// A row for each `ElementType`, in its order.
inline constexpr std::array formats{
    Format{"f32", 32, CodeKind::Real, ScaleKind::None, 1},
    Format{"f64", 64, CodeKind::Real, ScaleKind::None, 2},
    Format{"bf16", 16, CodeKind::Bfloat16, ScaleKind::None, 3},
    Format{"f16", 16, CodeKind::Float16, ScaleKind::None, 4},
    Format{"i8", 8, CodeKind::Integer, ScaleKind::None, 5},
    Format{"q8", 8, CodeKind::Integer, ScaleKind::Chosen, 6},
    Format{"q4", 4, CodeKind::Integer, ScaleKind::Chosen, 6},
    Format{"q4_0", 4, CodeKind::Integer, ScaleKind::Float16, 102, {32, 32}},
    Format{"q4_1", 4, CodeKind::Integer, ScaleKind::Float16, 103, {32, 32, true}},
    Format{"q5_0", 5, CodeKind::Integer, ScaleKind::Float16, 106, {32, 32}},
    Format{"q5_1", 5, CodeKind::Integer, ScaleKind::Float16, 107, {32, 32, true}},
    Format{"q8_0", 8, CodeKind::Integer, ScaleKind::Float16, 108, {32, 32}},
    Format{"q2_k", 2, CodeKind::Integer, ScaleKind::Float16, 110, {256, 16, true, true}},
    Format{"q3_k", 3, CodeKind::Integer, ScaleKind::Float16, 111, {256, 16}},
    Format{"q4_k", 4, CodeKind::Integer, ScaleKind::Float16, 112, {256, 32, true}},
    Format{"q5_k", 5, CodeKind::Integer, ScaleKind::Float16, 113, {256, 32, true}},
    Format{"q6_k", 6, CodeKind::Integer, ScaleKind::Float16, 114, {256, 16}},
    Format{"iq4_nl", 4, CodeKind::Nonlinear, ScaleKind::Float16, 120, {32, 32}},
    Format{"iq4_xs", 4, CodeKind::Nonlinear, ScaleKind::Float16, 123, {256, 32}},
    Format{"mxfp4", 4, CodeKind::Float4, ScaleKind::PowerOfTwo, 139, {32, 32}},
    Format{"iq2_xxs", 3, CodeKind::Iq2, ScaleKind::Float16, 116, {256, 32, false, false, 8}, 5},
    Format{"iq2_xs", 3, CodeKind::Iq2, ScaleKind::Float16, 117, {256, 16, false, false, 8}, 5},
    Format{"iq2_s", 3, CodeKind::Iq2, ScaleKind::Float16, 122, {256, 16, false, false, 8}, 5},
    Format{"iq3_xxs", 4, CodeKind::Iq3Xxs, ScaleKind::Float16, 118, {256, 32, false, false, 2}, 5},
    Format{"iq3_s", 4, CodeKind::Iq3S, ScaleKind::Float16, 121, {256, 32}, 5},
    Format{"iq1_s", 2, CodeKind::Integer, ScaleKind::Float16, 119, {256, 32, true, false, 8}, 5},
    Format{"iq1_m", 3, CodeKind::Iq1M, ScaleKind::Float16, 129, {256, 16, false, false, 8}, 5},
    Format{"tq1_0", 2, CodeKind::Integer, ScaleKind::Float16, 134, {32, 32}, 5},
    Format{"tq2_0", 2, CodeKind::Integer, ScaleKind::Float16, 135, {32, 32}, 5},
    Format{"nvfp4", 4, CodeKind::Float4, ScaleKind::Float16, 140, {16, 16}, 5},
    Format{"q1_0", 1, CodeKind::Sign, ScaleKind::Float16, 141, {32, 32}, 5},
    Format{"q2_0", 2, CodeKind::Integer, ScaleKind::Float16, 142, {32, 32}, 5},
    Format{"q16", 16, CodeKind::Integer, ScaleKind::Norm, 12},
};

/// True if the values of the codes take all 8 bits of a byte.
constexpr bool fills_bytes(const Format& format) {
  return format.bits == 8 || format.code == CodeKind::Nonlinear;
}

inline constexpr auto element_type_names = [] {
  std::array<std::string_view, formats.size()> names;
  for (std::size_t row = 0; row < names.size(); ++row) names[row] = formats[row].name;
  return names;
}();

constexpr const Format& format_of(ElementType type) {
  return formats[is_named(type, formats) ? static_cast<std::size_t>(type) : 0];
}

/// The first type whose weights lie in memory as those of `type` do. They share their kernels.
constexpr ElementType first_with_layout_of(ElementType type) {
  const Format& own = format_of(type);
  std::size_t row = 0;
  while (formats[row].bits != own.bits || formats[row].code != own.code ||
         formats[row].scale != own.scale || formats[row].blocks != own.blocks)
    ++row;
  return static_cast<ElementType>(row);
}

constexpr Index bits_of(ElementType type) { return format_of(type).bits; }
constexpr bool is_low_precision(ElementType type) { return format_of(type).code != CodeKind::Real; }
constexpr bool is_gguf(ElementType type) { return format_of(type).blocks.size > 0; }
constexpr bool is_quantized(ElementType type) { return format_of(type).scale != ScaleKind::None; }

/// True if `quantize_activations` does anything for such weights.
constexpr bool may_round_activations(ElementType type) {
  return (is_quantized(type) && type != ElementType::Q16) || type == ElementType::BF16;
}

/// Stands for the element of GGUF's formats, as `std::byte` does for that of `QuantizedWeights`.
enum class GgufByte : std::uint8_t {};

/// The same for `ElementType::Q16`.
enum class Q16Code : std::int16_t {};

template <class B>
concept Coded = std::same_as<B, std::byte> || std::same_as<B, GgufByte> || std::same_as<B, Q16Code>;

template <class B>
constexpr bool has_element(ElementType type) {
  if (type == ElementType::Q16 || std::same_as<B, Q16Code>)
    return type == ElementType::Q16 && std::same_as<B, Q16Code>;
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
