// What the tuner tries, the cost model's own choice first.
#pragma once

#include <algorithm>
#include <vector>

#include "kdispatch/plan/tuning_entry.hpp"

namespace kdispatch::detail {

using Candidates = std::vector<TunedChoice>;

/// All the threads, then half as many, down to one.
inline std::vector<int> thread_counts(int limit) {
  std::vector<int> counts;
  for (int threads = limit; threads >= 1; threads /= 2) counts.push_back(threads);
  return counts;
}

/// Every grid of `threads` sites, by the model's cost, with the blocks that it gives each.
inline std::vector<TileConfig> grids_by_cost(const MatmulProblem& problem, Machine machine,
                                             int threads) {
  machine.threads = 1;
  std::vector<TileConfig> grids;
  for (int down = 1; down <= threads; ++down) {
    if (threads % down != 0 || down > tiles_in(problem.m) || threads / down > tiles_in(problem.n))
      continue;
    MatmulProblem site = problem;
    site.m = ceil_div(problem.m, down);
    site.n = ceil_div(problem.n, threads / down);
    grids.push_back(best_tile_config(site, machine));
    grids.back().grid_y = down;
    grids.back().grid_x = threads / down;
  }
  const auto cost = [&](const TileConfig& grid) {
    return site_cost(problem, grid.per_core_m * tile_side, grid.per_core_n * tile_side);
  };
  std::stable_sort(grids.begin(), grids.end(),
                   [&](const TileConfig& a, const TileConfig& b) { return cost(a) < cost(b); });
  return grids;
}

inline Candidates first_candidates(const MatmulProblem& problem, const Machine& machine) {
  // A small product takes the short way, which asks no table.
  if (problem.batch == 1 && !is_low_precision(problem.type) &&
      is_small({}, problem.m, problem.n, problem.k, problem.type, machine))
    return {};
  const MatmulPlan model = plan_op({}, problem, machine);
  Candidates candidates;
  for (const int threads : thread_counts(machine.threads)) {
    Machine share = machine;
    share.threads = threads;
    const TunedChoice streamed{Path::Simd, threads};
    const TunedChoice tiled{Path::Tiled, threads, best_tile_config(problem, share)};
    const bool streams = model.path == Path::Simd || model.transposed;
    candidates.insert(candidates.end(), {streams ? streamed : tiled, streams ? tiled : streamed});
    for (const TileConfig& grid : grids_by_cost(problem, machine, threads))
      candidates.push_back({Path::Tiled, threads, grid});
  }
  if (machine.threads > 1) {
    using enum SpecializationTensorConfig;
    for (const LoadSpecializationConfig load :
         {LoadSpecializationConfig{MainFlowOnly, LoadFlowOnly},
          {LoadFlowOnly, MainFlowOnly},
          {LoadFlowOnly, LoadFlowOnly}}) {
      candidates.push_back({Path::Tiled, machine.threads, {}, load});
    }
  }
  return candidates;
}

inline Candidates first_candidates(const SdpaProblem& /*problem*/, const Machine& machine) {
  Candidates candidates;
  for (const int threads : thread_counts(machine.threads)) {
    candidates.insert(candidates.end(), {{Path::Tiled, threads}, {Path::Simd, threads}});
  }
  return candidates;
}

inline Candidates first_candidates(const ConvProblem& /*problem*/, const Machine& machine) {
  Candidates candidates;
  for (const int threads : thread_counts(machine.threads)) {
    for (const auto selection : {TileSizeSelection::MaxTileSize, TileSizeSelection::MinTileSize}) {
      candidates.push_back({Path::Tiled, threads, {}, {}, UnitStrategy::inferred(selection)});
    }
    for (const UnitTiling preset : unit_tilings)
      candidates.push_back({Path::Tiled, threads, {}, {}, UnitStrategy::fixed(preset)});
  }
  return candidates;
}

/// The tilings one step from `center`: a block twice or half as large, or as large in another
/// shape.
inline Candidates neighbours(const TunedChoice& center, const MatmulProblem& problem) {
  if (center.tile == TileConfig{}) return {};
  const auto scaled = [](int value, int power, Index most) {
    return as_field(std::clamp<Index>(
        power >= 0 ? Index{value} << power : ceil_div(value, Index{1} << -power), 1, most));
  };
  struct Step {
    int depth, width, height, rows;
  };
  Candidates candidates;
  for (const Step step : {Step{1, -1, 0, 0},
                          {-1, 1, 0, 0},
                          {0, 1, 0, 0},
                          {0, -1, 0, 0},
                          {1, 0, 0, 0},
                          {-1, 0, 0, 0},
                          {0, 0, 0, -1},
                          {0, 0, 1, 0},
                          {0, 0, -1, 0},
                          {-2, 2, 0, 0},
                          {0, 2, 0, 0}}) {
    TunedChoice next = center;
    TileConfig& tile = next.tile;
    tile.per_core_m = scaled(tile.per_core_m, step.rows, tiles_in(problem.m));
    tile.in0_block_w = scaled(tile.in0_block_w, step.depth, tiles_in(problem.k));
    tile.out_subblock_w = scaled(tile.out_subblock_w, step.width, tile.per_core_n);
    tile.out_subblock_h = scaled(tile.out_subblock_h, step.height, tile.per_core_m);
    candidates.push_back(next);
  }
  return candidates;
}

}  // namespace kdispatch::detail
