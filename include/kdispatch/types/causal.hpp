#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "kdispatch/base/names.hpp"

namespace kdispatch {

/// Which key a causal mask lines up with which query.
enum class Causal : std::uint8_t {
  None,         ///< no causal mask
  TopLeft,      ///< the first query on the first key
  BottomRight,  ///< each sequence's last real query on its last real key
};

namespace detail {
inline constexpr std::array<std::string_view, 3> causal_names{"none", "top_left", "bottom_right"};
}  // namespace detail

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, Causal causal) {
  return out << detail::name_of(causal, detail::causal_names);
}

}  // namespace kdispatch
