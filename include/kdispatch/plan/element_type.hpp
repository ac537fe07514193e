#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/detail/words.hpp"
#include "kdispatch/index.hpp"

namespace kdispatch {

enum class ElementType : std::uint8_t { F32, F64 };

namespace detail {

template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, double>;

template <class T>
inline constexpr ElementType element_type_of =
    std::same_as<T, double> ? ElementType::F64 : ElementType::F32;

constexpr Index bytes_of(ElementType type) { return type == ElementType::F64 ? 8 : 4; }

inline constexpr std::array<std::string_view, 2> element_type_names{"f32", "f64"};

}  // namespace detail

inline std::ostream& operator<<(std::ostream& out, ElementType type) {
  return out << detail::name_of(type, detail::element_type_names);
}

}  // namespace kdispatch
