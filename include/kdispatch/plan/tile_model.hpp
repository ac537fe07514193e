// The cost model behind `best_tile_config`. It picks the grid of sites whose busiest thread
// finishes first, and then the `kc` and `nc` at which a block of B fills half of L2.
#pragma once

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "kdispatch/config/tile_config.hpp"
#include "kdispatch/plan/choice.hpp"
#include "kdispatch/plan/machine.hpp"
#include "kdispatch/plan/matmul_problem.hpp"
#include "kdispatch/plan/q16_model.hpp"
#include "kdispatch/plan/register_tile.hpp"

namespace kdispatch {
namespace detail {

inline constexpr Index tile_side = 32;

constexpr void check_problem(const MatmulProblem& problem) {
  check_not_negative(problem, {problem.m, problem.n, problem.k, problem.batch});
}

constexpr Index tiles_in(Index extent) { return std::max<Index>(ceil_div(extent, tile_side), 1); }

constexpr int as_field(Index tiles) {
  return static_cast<int>(std::min<Index>(tiles, std::numeric_limits<int>::max()));
}

/// The elements of B that stay in L2 while the rows of A pass. The other half is for A and C.
constexpr Index l2_capacity(const Machine& machine, ElementType type) {
  const Index bytes = std::clamp<Index>(machine.l2_bytes / 2, Index{64} << 10, Index{1} << 20);
  return 8 * bytes >> std::bit_width(static_cast<unsigned>(bits_of(type) - 1));
}

/// In multiply-adds: what a site pays to pack or read an element of B, and one of A.
constexpr double cost_per_column(const MatmulProblem& problem, const MatmulTuning& tuning) {
  if (problem.b == Layout::Packed) return tuning.packed_b_cost;
  return problem.type == ElementType::Q16 ? tuning.q16_b_cost / tuning.q16_vnni_product_cost
                                          : tuning.raw_b_cost;
}
constexpr double cost_per_row(const MatmulProblem& problem, const MatmulTuning& tuning) {
  if (problem.type == ElementType::Q16) return tuning.q16_a_cost / tuning.q16_vnni_product_cost;
  return problem.a == Layout::RowMajor ? tuning.row_major_a_cost : tuning.strided_a_cost;
}

/// A site's time for each step of K. Other sites read its rows and columns again, so square sites
/// cost the least in all.
constexpr double site_cost(const MatmulProblem& problem, const MatmulTuning& tuning, Index rows,
                           Index cols) {
  return volume(rows, cols) + cost_per_column(problem, tuning) * volume(cols) +
         cost_per_row(problem, tuning) * volume(rows);
}

constexpr double bytes_of_b(const MatmulProblem& problem) {
  return volume(problem.k, problem.n, bits_of(problem.type)) / 8;
}

constexpr bool b_stays_in_l2(const MatmulProblem& problem, Index threads, const Machine& machine) {
  return bytes_of_b(problem) <= volume(machine.l2_bytes, threads) * 3 / 4;
}

/// True if a kernel that streams B should prefetch each of its cache lines.
constexpr bool fetches_all_of_b(const MatmulProblem& problem, Index threads,
                                const Machine& machine) {
  return prefetches_all_of_b(machine) && !b_stays_in_l2(problem, threads, machine);
}

/// True if the float tile should prefetch all of B. More rows than this repay packing a raw B, and
/// compute for long enough that one prefetch in each step suffices. On a raw B, the sweep is faster
/// for one or two rows.
constexpr bool prefetches_for_few_rows(const MatmulProblem& problem, Index threads,
                                       const Machine& machine) {
  const bool raw = problem.b == Layout::RowMajor && problem.n >= 256 && problem.m > 2;
  const MatmulTuning& tuning = machine.cpu->matmul;
  const Index most_rows = problem.b == Layout::Packed ? tuning.most_prefetching_rows_packed
                          : raw                       ? tuning.most_prefetching_rows_raw
                                                      : -1;
  return problem.m <= most_rows && !is_low_precision(problem.type) &&
         fetches_all_of_b(problem, threads, machine);
}

/// Few rows do not repay packing a row-major B. Shallow blocks of its whole rows, `stride` apart,
/// stay in L2 as they lie, beside the next block. This is their depth, or 0 if B is packed.
constexpr Index unpacked_depth(const MatmulProblem& problem, Index rows, Index stride,
                               const Machine& machine) {
  if (problem.b != Layout::RowMajor || is_low_precision(problem.type) || stride < 1) return 0;
  const Index deepest = round_down(l2_capacity(machine, problem.type) / 2 / stride, tile_side);
  const bool in_memory =
      volume(problem.k, problem.n, accumulator_bytes(problem.type)) > volume(machine.l3_bytes);
  const MatmulTuning& tuning = machine.cpu->matmul;
  const Index most_rows = tuning.slow_l3 ? 3 * deepest : in_memory ? deepest / 2 : 0;
  if (deepest >= problem.k || rows > std::min(most_rows, tuning.most_rows_on_raw_b)) return 0;
  return round_up(deepest / 2, tile_side);
}

/// The grid whose busiest thread finishes first.
constexpr TileConfig best_grid(const MatmulProblem& problem, const Machine& machine) {
  const Index m_tiles = tiles_in(problem.m);
  const Index n_tiles = tiles_in(problem.n);
  TileConfig best{1, 1, as_field(m_tiles), as_field(n_tiles)};
  if (machine.threads <= 1) return best;

  // A batch spreads over the threads by itself. Only what it leaves uneven calls for a grid.
  const Index threads = machine.threads;
  const Index batch = std::max<Index>(problem.batch, 1);
  const Index sites = batch >= 8 * threads ? 1 : threads / std::gcd(threads, batch);
  const Index column_step = tiles_in(panel_width(machine.isa, accumulator_bytes(problem.type)));
  double least = std::numeric_limits<double>::infinity();
  for (Index down = 1; down <= std::min(sites, m_tiles); ++down) {
    const Index per_core_m = ceil_div(m_tiles, down);
    const Index per_core_n = round_up(ceil_div(n_tiles, sites / down), column_step);
    const double cost =
        site_cost(problem, machine.cpu->matmul, std::min(per_core_m * tile_side, problem.m),
                  std::min(per_core_n * tile_side, problem.n));
    if (cost >= least) continue;
    least = cost;
    best = {as_field(ceil_div(n_tiles, per_core_n)), as_field(ceil_div(m_tiles, per_core_m)),
            as_field(per_core_m), as_field(per_core_n)};
  }
  return best;
}

/// Under `Precision::Fast` a block of B, as it is given, takes about an eighth of L2, since the
/// next one arrives beside it while the rounded rows of A pass. These two are its `kc`, in whole
/// blocks of scales, and its `nc`.
constexpr Index q16_depth(const MatmulProblem& problem, const Machine& machine) {
  const Index k = std::max<Index>(bounded_volume(problem.k), 1);
  const Index blocks = ceil_div(k, q16_block(k));
  const Index most = std::max<Index>(machine.cpu->matmul.kc / q16_block(k), 1);
  return ceil_div(blocks, ceil_div(blocks, most)) * q16_block(k);
}

constexpr Index q16_cols(const MatmulProblem& problem, Index kc, const Machine& machine) {
  const Index room =
      l2_capacity(machine, problem.b == Layout::Packed ? problem.type : ElementType::F32) / 4;
  return std::max(round_down(room / kc, 2 * tile_side), 2 * tile_side);
}

/// True if packed codes stay in L2 beside a block of A and the next.
constexpr bool q16_b_is_resident(const MatmulProblem& problem, const Machine& machine) {
  return problem.type == ElementType::Q16 && problem.b == Layout::Packed &&
         bytes_of_b(problem) <= volume(machine.l2_bytes) / 4;
}

/// Each block of rows reads or rounds all of B again, so it is tall unless B stays in L2.
constexpr TileConfig with_q16_blocks(TileConfig grid, const MatmulProblem& problem,
                                     const Machine& machine) {
  const Index kc = q16_depth(problem, machine);
  const bool resident = q16_b_is_resident(problem, machine);
  const Index rows =
      resident ? l2_capacity(machine, ElementType::F32) / 4 / kc : most_q16_rows(problem.k);
  const Index cols = resident ? problem.n : q16_cols(problem, kc, machine);
  grid.in0_block_w = as_field(kc / tile_side);
  grid.out_subblock_h = std::min(as_field(tiles_in(rows)), grid.per_core_m);
  grid.out_subblock_w = as_field(round_up(std::min<Index>(tiles_in(cols), grid.per_core_n), 2));
  return grid;
}

/// With `loaders`, a raw B is packed however few the rows.
constexpr TileConfig best_tiles(const MatmulProblem& problem, const Machine& machine,
                                bool loaders) {
  TileConfig tile = best_grid(problem, machine);
  if (problem.type == ElementType::Q16) return with_q16_blocks(tile, problem, machine);

  // A narrow site waits on A, so it goes deeper than the usual kc, which makes A's rows longer.
  const Index capacity = l2_capacity(machine, problem.type);
  const Index site_cols = std::min(tile.per_core_n * tile_side, std::max<Index>(problem.n, 1));
  const Index usual_cols = std::max<Index>(capacity / machine.cpu->matmul.kc, 64);
  const Index thin_cols =
      std::max(tile_side, panel_width(machine.isa, accumulator_bytes(problem.type)));
  const Index least_cols = std::min(site_cols, site_cols <= usual_cols ? thin_cols : usual_cols);
  const Index deepest = std::max<Index>(capacity / least_cols / tile_side, 1);
  const Index k_tiles = tiles_in(problem.k);
  tile.in0_block_w = as_field(ceil_div(k_tiles, ceil_div(k_tiles, deepest)));
  const Index panel_tiles = capacity / (tile.in0_block_w * tile_side * tile_side);
  tile.out_subblock_h = std::min(6, tile.per_core_m);
  tile.out_subblock_w = as_field(std::clamp<Index>(panel_tiles, 1, tile.per_core_n));
  if (!loaders && problem.b == Layout::RowMajor &&
      prefetches_for_few_rows(problem, machine.threads, machine)) {
    tile.in0_block_w = as_field(
        ceil_div(k_tiles, ceil_div(k_tiles, machine.cpu->matmul.prefetching_kc_raw / tile_side)));
    tile.out_subblock_w = std::min(24, tile.per_core_n);
  } else if (const Index depth = unpacked_depth(
                 problem, std::min(tile.per_core_m * tile_side, problem.m), problem.n, machine)) {
    tile.in0_block_w = as_field(ceil_div(k_tiles, ceil_div(k_tiles, depth / tile_side)));
    tile.out_subblock_w = tile.per_core_n;
  }
  // If all of A stays in L2, packed columns are used once: thin ones can be fetched just in time.
  if (problem.b == Layout::Packed && problem.m <= tile.out_subblock_h * tile_side &&
      volume(problem.m, problem.k) <= volume(capacity)) {
    tile.out_subblock_w = std::min(tile.out_subblock_w, as_field(ceil_div(16, tile.in0_block_w)));
  }
  return tile;
}

}  // namespace detail

/// The tiling that the cost model expects to be fastest on all of `machine`'s threads.
constexpr TileConfig best_tile_config(const MatmulProblem& problem, const Machine& machine) {
  detail::check_problem(problem);
  return detail::best_tiles(problem, machine, false);
}

}  // namespace kdispatch
