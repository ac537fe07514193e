// All that the planner decides for a native matmul. The drivers only follow it.
#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>
#include <utility>

#include "kdispatch/base/names.hpp"
#include "kdispatch/plan/blocking.hpp"
#include "kdispatch/plan/matmul_problem.hpp"

namespace kdispatch::detail {

/// What a call knows beyond its problem.
struct MatmulFacts {
  std::array<Index, 2> a_strides{};
  std::array<Index, 2> b_strides{};
  bool b_aligned = true;    ///< whether each row of B starts a cache line
  bool direct = true;       ///< whether a tile can read the epilogue's operands and write C
  bool real_a = true;       ///< whether A's elements have the type of the sums
  bool seven_bits = false;  ///< whether integer activations are known to need no more
  Index run = 1;            ///< low-precision weights pad k to a multiple of this
  bool gathers_a = false;   ///< whether A's rows are picked from a list
  /// Whether it is paired with a gate, or one of a group. Only the blocked driver takes those.
  bool in_composite = false;
  bool coarse = false;  ///< whether the weights have `coarse_activations`
};

/// For a plan that is asked for without operands: dense ones, aligned.
constexpr MatmulFacts usual_facts(const MatmulProblem& problem) {
  const auto strides = [](Layout layout, Index rows, Index cols) -> std::array<Index, 2> {
    if (layout == Layout::ColumnMajor) return {1, rows};
    return {cols, layout == Layout::Strided ? 2 : 1};
  };
  return {.a_strides = strides(problem.a, problem.m, problem.k),
          .b_strides = strides(problem.b, problem.k, problem.n),
          .real_a = !problem.quantize_activations || problem.type != ElementType::BF16};
}

struct MatmulTask {
  Range items;
  Range rows;
  Range cols;
};

struct MatmulSchedule : Blocking {
  KernelChoice kernel{};
  /// Whether a side goes through scratch. Raw B is packed there, and quantized B decoded.
  bool packs_a = false;
  bool packs_b = false;
  /// Whether B may be packed at some alignment. The scratch must not depend on that.
  bool reserves_b = false;
  bool prefetches_a = false;
  bool prefetches_b = false;
  /// A packed panel is prefetched, or else read, as so many streams side by side.
  int streams = 1;
  Index distance = 0;     ///< if positive, all of B is prefetched so many elements ahead instead
  bool in_order = false;  ///< whether each sum takes its terms by ascending k
  /// If positive, sums gather in scratch, in bands of at most this many rows by `panel_cols`.
  Index stage_rows = 0;
  Index band_step = 1;  ///< bands start at multiples of this

  /// A task is some items of the batch, and one of the `down` x `across` pieces of a site. Or it is
  /// one of the `depth_parts` of K, whose sums are added afterwards.
  Index items = 1;
  Index item_groups = 1;
  Index down = 1;
  Index across = 1;
  Index depth_parts = 1;

  constexpr Index tasks() const {
    return bounded_volume(item_groups, sites(), down, across, depth_parts);
  }

  /// False for the sweep and the dot products, which read a raw B once.
  constexpr bool has_tile() const { return kernel->kind != KernelKind::Sweep && !has_dots(); }
  constexpr bool has_dots() const {
    return kernel->kind == KernelKind::Dot || kernel->kind == KernelKind::OrderedDot;
  }
  constexpr bool is_streamed() const { return !has_tile() || depth_parts > 1; }

  /// Neighbours share their rows, so that a thread which takes them in turn packs A once.
  constexpr MatmulTask task(Index index) const {
    const auto next = [&](Index count) {
      return count == 1 ? 0 : std::exchange(index, index / count) % count;
    };
    const Index right = next(across);
    const Index below = next(down);
    const auto [site_rows, site_cols] = site(next(sites()));
    return {even_part(items, item_groups, index), even_part(site_rows, down, below, rows.align),
            even_part(site_cols, across, right, cols.align)};
  }

  /// Whether a task is one call of the tile for each item, with no scratch.
  constexpr bool is_one_block(Index k) const {
    return !packs_a && !reserves_b && !prefetches_a && streams == 1 && distance == 0 &&
           stage_rows == 0 && rows.extent <= sub_rows && cols.extent <= sub_cols && k <= depth;
  }
};

inline std::ostream& operator<<(std::ostream& out, const MatmulSchedule& schedule) {
  out << "kernel=" << schedule.kernel << " block=" << schedule.sub_rows << 'x' << schedule.sub_cols
      << 'x' << schedule.depth << (schedule.packs_a ? " packs_a" : "")
      << (schedule.packs_b ? " packs_b" : "") << (schedule.prefetches_a ? " prefetches_a" : "")
      << (schedule.prefetches_b ? " prefetches_b" : "")
      << (schedule.stage_rows > 0 ? " staged" : "");
  if (schedule.streams > 1) out << " streams=" << schedule.streams;
  if (schedule.distance > 0) out << " distance=" << schedule.distance;
  return schedule.depth_parts > 1 ? out << " k_parts=" << schedule.depth_parts : out;
}

}  // namespace kdispatch::detail
