#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/detail/base/names.hpp"

namespace kdispatch {

enum class Interpolation : std::uint8_t {
  Nearest,   ///< output i takes input floor(i * inputs / outputs)
  Bilinear,  ///< between the centres of the pixels, with no antialiasing
};

struct ResizeOptions {
  Interpolation mode = Interpolation::Nearest;
  /// For `Bilinear`: the centres of the corner pixels coincide, and not the images' edges.
  bool align_corners = false;
};

namespace detail {
inline constexpr std::array<std::string_view, 2> interpolation_names{"nearest", "bilinear"};
}  // namespace detail

inline std::ostream& operator<<(std::ostream& out, Interpolation mode) {
  return out << detail::name_of(mode, detail::interpolation_names);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
