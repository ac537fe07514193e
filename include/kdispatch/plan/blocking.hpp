// Turns a TileConfig, which counts tiles of 32 x 32, into the blocks of one problem on one machine.
//
// C is cut into sites, the rectangles that TileConfig gives to cores. Within a site the loops are
// those of any blocked GEMM: `kc` rows by `nc` columns of B stay in L2 while blocks of `mc` rows of
// A pass.
#pragma once

#include <algorithm>
#include <array>

#include "kdispatch/config/load_specialization_config.hpp"
#include "kdispatch/plan/tile_model.hpp"

namespace kdispatch::detail {

/// The sites along one axis of the output.
struct SiteAxis {
  Index extent = 0;
  Index step = 1;   ///< the nominal size of a site
  Index align = 1;  ///< inner boundaries are multiples of this
  Index grid = 1;   ///< the sites along this axis that run at the same time

  constexpr Index count() const { return extent <= step ? 1 : ceil_div(extent, step); }
  constexpr Index boundary(Index site) const {
    if (site == 0) return 0;
    return site * step >= extent ? extent : round_down(site * step + align / 2, align);
  }
  constexpr Range site(Index index) const {
    return {std::min(boundary(index), extent), std::min(boundary(index + 1), extent)};
  }
  constexpr Index usual_size() const { return std::max<Index>(std::min(step, extent), 1); }
};

struct Blocking {
  SiteAxis rows;
  SiteAxis cols;
  Index kc = 1;
  Index mc = 1;
  Index nc = 1;
  Index panel_cols = 1;  ///< the columns of B that are packed at once, a multiple of `nc`

  constexpr Index sites() const { return bounded_volume(rows.count(), cols.count()); }

  /// The rows and columns of a site. Sites are numbered grid by grid, so those that run at the
  /// same time lie together.
  constexpr std::array<Range, 2> site(Index index) const {
    if (sites() == 1) return {Range{0, rows.extent}, Range{0, cols.extent}};
    const Index across = cols.count();
    const Index top = round_down(index / across, rows.grid);
    const Index height = std::min(rows.grid, rows.count() - top);
    const Index in_row = index - top * across;
    const Index left = round_down(in_row / height, cols.grid);
    const Index breadth = std::min(cols.grid, across - left);
    const Index in_grid = in_row - left * height;
    return {rows.site(top + in_grid / breadth), cols.site(left + in_grid % breadth)};
  }

  constexpr LoadTaskCounts load_tasks() const {
    return {ceil_div(rows.extent, mc), ceil_div(cols.extent, panel_cols)};
  }
};

/// However large the config's blocks, a packed panel of either side stays under this.
inline constexpr Index max_panel_bytes = Index{1} << 20;

constexpr Blocking blocking_for(const TileConfig& tile, const MatmulProblem& problem,
                                const Machine& machine, LoadSpecializationConfig load = {}) {
  const Index bytes = accumulator_bytes(problem.type);
  const Index width = tile_width(machine.isa, problem.type);
  Blocking blocking{{problem.m, tile.per_core_m * tile_side, tile_rows, tile.grid_y},
                    {problem.n, tile.per_core_n * tile_side, width, tile.grid_x}};

  const Index limit = max_panel_bytes / bytes;
  blocking.kc = std::clamp<Index>(std::min(tile.in0_block_w * tile_side, problem.k), 1,
                                  limit / std::max<Index>(width, tile_side));
  if (problem.type == ElementType::Q16)  // the scheduler takes whole blocks of codes
    blocking.kc = std::max(blocking.kc, q16_block(problem.k));
  const Index widest = limit / blocking.kc;
  // A site's rows are cut evenly: a short last block would be slow, and have no time to prefetch.
  const Index a_buffers = load.lhs == SpecializationTensorConfig::LoadFlowOnly ? 2 : 1;
  const Index most_rows = problem.type == ElementType::Q16
                              ? round_up(ceil_div(most_q16_rows(problem.k), a_buffers), tile_rows)
                              : round_down(widest, tile_rows);
  const Index tallest = std::min(round_up(tile.out_subblock_h * tile_side, tile_rows), most_rows);
  const Index site_rows = round_up(bounded_volume(blocking.rows.usual_size()), tile_rows);
  blocking.mc = round_up(ceil_div(site_rows, ceil_div(site_rows, tallest)), tile_rows);
  blocking.nc =
      std::max(round_down(std::min(tile.out_subblock_w * tile_side, widest), width), width);
  // A tall site reads its A again for each block of B that is packed, so it packs wide blocks,
  // which stay in L3. But loaders can only get ahead if there are several blocks.
  const bool tall = std::min(blocking.rows.step, problem.m) > blocking.mc &&
                    load.rhs != SpecializationTensorConfig::LoadFlowOnly;
  blocking.panel_cols = tall ? std::max(round_down(widest, blocking.nc), blocking.nc) : blocking.nc;
  return blocking;
}

}  // namespace kdispatch::detail
