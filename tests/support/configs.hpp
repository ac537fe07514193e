// The configs that every op is run under. No result may depend on them beyond rounding.
#pragma once

#include <array>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "support/random.hpp"

namespace support {

using Configs = std::vector<kdispatch::Config>;

/// Spreads even the smallest call over all threads.
inline constexpr kdispatch::KernelConfig eager{.par_threshold = 0};

inline constexpr auto load_combinations = [] {
  using enum kdispatch::SpecializationTensorConfig;
  return std::to_array<kdispatch::LoadSpecializationConfig>({{MainFlowOnly, MainFlowOnly},
                                                             {LoadFlowOnly, MainFlowOnly},
                                                             {MainFlowOnly, LoadFlowOnly},
                                                             {LoadFlowOnly, LoadFlowOnly}});
}();

inline constexpr int huge = 1 << 30;
inline constexpr kdispatch::TileConfig smallest_tiles{1, 1, 1, 1, 1, 1, 1};
inline constexpr kdispatch::TileConfig huge_tiles{huge, huge, huge, huge, huge, huge, huge};
inline constexpr auto odd_tiles = std::to_array<kdispatch::TileConfig>(
    {smallest_tiles, {3, 2, 1, 2, 3, 1, 1}, {2, 5, 3, 5, 2, 2, 7}, huge_tiles});

inline kdispatch::TileConfig random_tiles(Random& random) {
  const auto field = [&] { return static_cast<int>(random.between(1, random.one_in(4) ? 9 : 3)); };
  return {field(), field(), field(), field(), field(), field(), field()};
}

/// Cuts even small problems into many tasks.
inline constexpr kdispatch::KernelConfig finely_cut{.par_threshold = 1};

/// Every path, serial and parallel.
inline Configs path_configs() {
  using kdispatch::Path;
  Configs configs{{}, {.path = Path::Common}, {.kernel = eager, .reproducible = true}};
  if (kdispatch::detail::has_blas) configs.push_back({.path = Path::Blas});
  for (const Path path : {Path::Simd, Path::Tiled}) {
    configs.push_back({.path = path, .max_threads = 1});
    configs.push_back({.kernel = eager, .path = path});
  }
  return configs;
}

/// Those, and the ways to steer the tiled kernel.
inline Configs all_configs() {
  constexpr auto tiled = kdispatch::Path::Tiled;
  Configs configs = path_configs();
  for (std::size_t i = 0; i < odd_tiles.size(); ++i) {
    configs.push_back(
        {.kernel = eager, .tile = odd_tiles[i], .load = load_combinations[i], .path = tiled});
  }
  configs.push_back({.kernel = eager, .load = load_combinations.back(), .path = tiled});
  for (const auto path : {kdispatch::Path::Simd, tiled})
    configs.push_back({.kernel = finely_cut, .path = path});
  configs.push_back({.tile = odd_tiles[2], .path = tiled, .reproducible = true});
  return configs;
}

/// Each preset and selection of convolution, serial and parallel.
inline Configs unit_configs() {
  std::vector units{kdispatch::UnitStrategy::inferred(),
                    kdispatch::UnitStrategy::inferred(kdispatch::TileSizeSelection::MinTileSize)};
  for (const kdispatch::UnitTiling preset : kdispatch::unit_tilings)
    units.push_back(kdispatch::UnitStrategy::fixed(preset));
  Configs configs;
  for (const kdispatch::UnitStrategy unit : units) {
    configs.push_back({.unit = unit, .path = kdispatch::Path::Tiled, .max_threads = 1});
    configs.push_back({.kernel = eager, .unit = unit, .path = kdispatch::Path::Tiled});
  }
  return configs;
}

/// Configs that must all give the same bits.
inline Configs reproducible_configs() {
  using kdispatch::Path;
  Configs configs;
  for (const Path path : {Path::Auto, Path::Simd, Path::Tiled}) {
    configs.push_back({.path = path, .max_threads = 1});
    configs.push_back({.kernel = eager, .path = path});
  }
  for (std::size_t i = 0; i < odd_tiles.size(); ++i) {
    configs.push_back(
        {.kernel = eager, .tile = odd_tiles[i], .load = load_combinations[i], .path = Path::Tiled});
  }
  configs.push_back({.kernel = finely_cut});
  for (kdispatch::Config& config : configs) config.reproducible = true;
  return configs;
}

constexpr kdispatch::Config under_fast(kdispatch::Config config) {
  config.precision = kdispatch::Precision::Fast;
  return config;
}

}  // namespace support
