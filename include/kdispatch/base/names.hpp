// The names of enumerators, for messages and logs.
#pragma once

#include <cstddef>
#include <string_view>

#include "kdispatch/base/error.hpp"

namespace kdispatch::detail {

/// An enumerator's name, for enums that count from 0.
template <class Enum, class Names>
constexpr std::string_view name_of(Enum value, const Names& names) {
  const auto place = static_cast<std::size_t>(value);
  return place < names.size() ? names[place] : "invalid";
}

template <class Enum, class Names>
constexpr bool is_named(Enum value, const Names& names) {
  return static_cast<std::size_t>(value) < names.size();
}

}  // namespace kdispatch::detail
