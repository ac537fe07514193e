/// @file
/// The paths, and the macros that leave out a dependency.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "kdispatch/base/names.hpp"

#ifndef KDISPATCH_WITH_TBB
/// Define it as 0 throughout a program to build without oneTBB. Calls with no pool are then serial.
#define KDISPATCH_WITH_TBB 1
#endif
#ifndef KDISPATCH_WITH_BLAS
/// Define it as 0 throughout a program to build without a BLAS, and so without `Path::Blas`.
#define KDISPATCH_WITH_BLAS 1
#endif

namespace kdispatch {

/// The family of kernels that runs a call.
enum class Path : std::uint8_t {
  Auto,    ///< let the planner pick
  Simd,    ///< vector kernels that stream their operands
  Blas,    ///< the BLAS, such as OpenBLAS
  Tiled,   ///< vector kernels on cache blocks
  Common,  ///< portable primitives
};

namespace detail {
inline constexpr bool has_blas = KDISPATCH_WITH_BLAS != 0;
inline constexpr std::array<std::string_view, 5> path_names{"Auto", "Simd", "Blas", "Tiled",
                                                            "Common"};
}  // namespace detail

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, Path path) {
  return out << detail::name_of(path, detail::path_names);
}

}  // namespace kdispatch
