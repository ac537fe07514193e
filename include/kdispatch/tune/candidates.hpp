// The candidates that the tuner times for a problem. They are listed with the cost model's own
// choice first, so a search that runs out of time has tried the most promising ones.
#pragma once

#include <algorithm>
#include <vector>

#include "kdispatch/plan/tuning_entry.hpp"

namespace kdispatch::detail {

using Candidates = std::vector<TunedChoice>;

/// `limit`, then half as many, and so on down to one.
inline std::vector<int> thread_counts(int limit) {
  std::vector<int> counts;
  for (int threads = limit; threads >= 1; threads /= 2) counts.push_back(threads);
  return counts;
}

/// Every way to cut C into a grid of `threads` rectangles, cheapest first by the cost model. Each
/// has the cache blocks that the model picks for one rectangle.
inline std::vector<TileConfig> grids_by_cost(const MatmulProblem& problem, Machine machine,
                                             int threads) {
  machine.threads = 1;
  std::vector<TileConfig> grids;
  for (int down = 1; down <= threads; ++down) {
    if (threads % down != 0 || down > tiles_in(problem.m) || threads / down > tiles_in(problem.n))
      continue;
    MatmulProblem part = problem;
    part.m = ceil_div(problem.m, down);
    part.n = ceil_div(problem.n, threads / down);
    grids.push_back(best_tile_config(part, machine));
    grids.back().grid_y = down;
    grids.back().grid_x = threads / down;
  }
  const auto cost = [&](const TileConfig& grid) {
    return site_cost(problem, machine.cpu->matmul, grid.per_core_m * tile_side,
                     grid.per_core_n * tile_side);
  };
  std::stable_sort(grids.begin(), grids.end(),
                   [&](const TileConfig& a, const TileConfig& b) { return cost(a) < cost(b); });
  return grids;
}

inline Candidates first_candidates(const MatmulProblem& problem, const Machine& machine) {
  // A small product takes a fast path that never looks in the tuning table.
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

/// The tilings one step from `center`, for hill climbing. A step scales one cache block by a power
/// of two, or trades its depth for its width.
inline Candidates neighbours(const TunedChoice& center, const MatmulProblem& problem) {
  if (center.tile == TileConfig{}) return {};
  const auto scaled = [](int value, int power, Index most) {
    return as_field(std::clamp<Index>(
        power >= 0 ? Index{value} << power : ceil_div(value, Index{1} << -power), 1, most));
  };
  struct Step {
    int depth, width, height, rows;  // each is a power of two to scale by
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
