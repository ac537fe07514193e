#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/base/names.hpp"

namespace kdispatch {

/// Preset tilings for convolution, over output pixels (M), channels (N) and the reduction (K).
enum class UnitTiling : std::uint8_t {
  Narrow,    ///< few channels in a block
  Balanced,  ///< no long side
  Wide,      ///< many channels in a block
  Deep,      ///< a long reduction in a block
  Tall,      ///< many pixels in a block
};

/// All the presets, for a loop over them.
inline constexpr std::array unit_tilings{UnitTiling::Narrow, UnitTiling::Balanced, UnitTiling::Wide,
                                         UnitTiling::Deep, UnitTiling::Tall};

/// What an inferred tiling of a convolution aims for.
enum class TileSizeSelection : std::uint8_t {
  MinTileSize,  ///< small blocks, for balance
  MaxTileSize,  ///< large blocks, for reuse
};

/// How F32 convolution is tiled. Make one with `inferred` or `fixed`.
struct UnitStrategy {
  /// True if `tiling` applies, and false if `selection` does.
  bool is_fixed = false;
  TileSizeSelection selection = TileSizeSelection::MaxTileSize;  ///< unless `is_fixed`
  UnitTiling tiling = UnitTiling::Balanced;                      ///< if `is_fixed`

  /// Takes the blocks from the cost model, for each problem.
  static constexpr UnitStrategy inferred(
      TileSizeSelection selection = TileSizeSelection::MaxTileSize) {
    return {.selection = selection};
  }
  /// Takes one preset for every problem.
  static constexpr UnitStrategy fixed(UnitTiling tiling) {
    return {.is_fixed = true, .tiling = tiling};
  }

  /// True if all fields are equal.
  friend constexpr bool operator==(const UnitStrategy&, const UnitStrategy&) = default;
};

namespace detail {
inline constexpr std::array<std::string_view, 5> tiling_names{"narrow", "balanced", "wide", "deep",
                                                              "tall"};
inline constexpr std::array<std::string_view, 2> selection_names{"min_tile_size", "max_tile_size"};
}  // namespace detail

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, UnitTiling tiling) {
  return out << detail::name_of(tiling, detail::tiling_names);
}

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, TileSizeSelection selection) {
  return out << detail::name_of(selection, detail::selection_names);
}

/// Prints the fields on one line.
inline std::ostream& operator<<(std::ostream& out, const UnitStrategy& unit) {
  if (unit.is_fixed) return out << "fixed(" << unit.tiling << ')';
  return out << "inferred(" << unit.selection << ')';
}

}  // namespace kdispatch
