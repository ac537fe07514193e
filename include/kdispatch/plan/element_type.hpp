#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <ostream>
#include <string_view>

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

constexpr bool is_low_precision(ElementType type) { return type > ElementType::F64; }
constexpr bool is_quantized(ElementType type) {
  return type == ElementType::Q8 || type == ElementType::Q4;
}

/// Of one element, as it is stored.
constexpr Index bits_of(ElementType type) {
  switch (type) {
    case ElementType::F32: return 32;
    case ElementType::F64: return 64;
    case ElementType::BF16:
    case ElementType::F16: return 16;
    case ElementType::Q4: return 4;
    default: return 8;
  }
}

/// Of one sum, and so of a vector's lane.
constexpr Index accumulator_bytes(ElementType type) { return type == ElementType::F64 ? 8 : 4; }

inline constexpr std::array<std::string_view, 7> element_type_names{"f32", "f64", "bf16", "f16",
                                                                    "i8",  "q8",  "q4"};

}  // namespace detail

inline std::ostream& operator<<(std::ostream& out, ElementType type) {
  return out << detail::name_of(type, detail::element_type_names);
}

}  // namespace kdispatch
