// All that the planner decides for a matmul on our own kernels: the micro-kernel, the blocks, the
// packing, the prefetching and the tasks. The drivers in detail/matmul/ only follow it.
#pragma once

#include <array>
#include <ostream>
#include <utility>

#include "kdispatch/plan/blocking.hpp"
#include "kdispatch/plan/matmul_problem.hpp"

namespace kdispatch::detail {

/// What a real call knows of its operands, beyond what its `MatmulProblem` says.
struct MatmulFacts {
  std::array<Index, 2> a_strides{};
  std::array<Index, 2> b_strides{};
  bool b_aligned = true;    ///< true if each row of B starts a cache line
  bool direct = true;       ///< true if a tile can read the epilogue's operands and write C
  bool real_a = true;       ///< true if A's elements have the type of the sums
  bool seven_bits = false;  ///< true if integer activations are known to need no more
  Index run = 1;            ///< the run of low-precision weights, to which k is padded
  bool gathers_a = false;   ///< true if A's rows are picked from a list
  /// True if it is paired with an MLP's gate, or is one of a group. Only the blocked driver takes
  /// those.
  bool in_composite = false;
  bool coarse = false;  ///< true if the weights have `coarse_activations`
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
  /// True if that side is copied to scratch first. A raw B is packed there, and a quantized one
  /// decoded.
  bool packs_a = false;
  bool packs_b = false;
  /// True if B would be packed were it misaligned. Its scratch is reserved in any case, so that a
  /// repeated call never allocates.
  bool reserves_b = false;
  bool prefetches_a = false;
  bool prefetches_b = false;
  /// The number of places in a packed panel that are prefetched, or else read, side by side.
  int streams = 1;
  /// If positive, each line of B is prefetched this many elements ahead instead.
  Index distance = 0;
  Index stream_bytes_ahead = 0;  ///< without a `distance`, as in `MatmulTuning`
  bool in_order = false;         ///< true if each sum takes its terms by ascending k
  /// If positive, the sums are staged: at most this many rows by `panel_cols` gather in scratch,
  /// and the epilogue then writes them to C.
  Index stage_rows = 0;
  Index stage_step = 1;  ///< staged rows start at multiples of this

  /// A task is some items of the batch, and one of the `down` x `across` pieces of a site. Or it is
  /// one of the `k_parts` of K, whose sums are added afterwards.
  Index items = 1;
  Index item_groups = 1;
  Index down = 1;
  Index across = 1;
  Index k_parts = 1;

  constexpr Index tasks() const {
    return bounded_volume(item_groups, sites(), down, across, k_parts);
  }

  /// False for the sweep and the dot products, which read a raw B once.
  constexpr bool has_tile() const { return kernel->kind != KernelKind::Sweep && !has_dots(); }
  constexpr bool has_dots() const {
    return kernel->kind == KernelKind::Dot || kernel->kind == KernelKind::OrderedDot;
  }
  constexpr bool is_streamed() const { return !has_tile() || k_parts > 1; }

  /// Consecutive tasks share their rows, so that a thread which takes them in turn packs A once.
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

  /// True if a task is one call of the tile for each item, with no scratch.
  constexpr bool is_one_block(Index k) const {
    return !packs_a && !reserves_b && !prefetches_a && streams == 1 && distance == 0 &&
           stage_rows == 0 && rows.extent <= mc && cols.extent <= nc && k <= kc;
  }
};

inline std::ostream& operator<<(std::ostream& out, const MatmulSchedule& schedule) {
  out << "kernel=" << schedule.kernel << " block=" << schedule.mc << 'x' << schedule.nc << 'x'
      << schedule.kc << (schedule.packs_a ? " packs_a" : "") << (schedule.packs_b ? " packs_b" : "")
      << (schedule.prefetches_a ? " prefetches_a" : "")
      << (schedule.prefetches_b ? " prefetches_b" : "")
      << (schedule.stage_rows > 0 ? " staged" : "");
  if (schedule.streams > 1) out << " streams=" << schedule.streams;
  if (schedule.distance > 0) out << " distance=" << schedule.distance;
  return schedule.k_parts > 1 ? out << " k_parts=" << schedule.k_parts : out;
}

}  // namespace kdispatch::detail
