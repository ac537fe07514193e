#pragma once

#include <algorithm>
#include <ostream>

#include "kdispatch/config/causal.hpp"
#include "kdispatch/plan/choice.hpp"
#include "kdispatch/plan/register_tile.hpp"

namespace kdispatch {

struct SdpaProblem {
  Index batch = 1;
  Index heads = 1;
  Index kv_heads = heads;
  Index queries = 0;
  Index keys = queries;
  Index head_dim = 0;
  Index value_dim = head_dim;
  Causal causal = Causal::None;
  Index window = 0;

  friend constexpr bool operator==(const SdpaProblem&, const SdpaProblem&) = default;
};

namespace detail {

/// What a call knows beyond its problem.
struct SdpaFacts {
  bool half_cache = false;
  bool interleaved = false;   ///< whether K's heads lie closer together than its keys
  Index longest = max_index;  ///< of the sequences in the cache
  bool ragged = false;        ///< whether sequences may have fewer queries than the problem
};

/// A task is one of the `blocks` of `block_rows` queries that meet a KV head, over all of the keys
/// or one of their `chunks`.
struct SdpaSchedule {
  Index block_rows = 1;
  Index blocks = 1;
  Index chunks = 1;
  Index most_chunks = 1;  ///< for a full cache, so that the scratch does not grow as that fills
  /// Whether all heads take a chunk in turn, while its pages are at hand.
  bool interleaved = false;
  /// Whether sequences with few real queries take the decode kernel, though the call does not.
  bool decodes_short = false;
  bool prefetches = false;
};

inline constexpr Index most_decode_chunks = 64;
inline constexpr Index least_decode_chunk = 512;

}  // namespace detail

struct SdpaPlan : Plan {
  /// On `Simd` and `Tiled`: whether the decode kernel runs, or the prefill kernel.
  bool decode = false;
  /// For the drivers. It prints, but its fields may change in any release.
  detail::SdpaSchedule schedule{};
};

namespace detail {

constexpr void check_problem(const SdpaProblem& problem) {
  check_not_negative(problem, {problem.batch, problem.heads, problem.kv_heads, problem.queries,
                               problem.keys, problem.head_dim, problem.value_dim, problem.window});
}

/// SDPA's work against `par_threshold`: its two products as matmul counts them, and each score.
constexpr double element_equivalents(const SdpaProblem& problem) {
  const Index keys = problem.window > 0 ? std::min(problem.keys, problem.window) : problem.keys;
  const double width = volume(problem.head_dim) + volume(problem.value_dim);
  const double scores = volume(problem.heads, problem.queries, keys);
  const double rows = volume(problem.heads, problem.queries) + volume(problem.kv_heads, keys);
  return volume(problem.batch) * (scores * (width / 16 + 1) + rows * width / 4);
}

/// The prefill kernel has a query in each vector lane, so it needs enough of them.
constexpr bool takes_decode_kernel(const SdpaProblem& problem) {
  return problem.queries <= 1 ||
         volume(problem.queries, problem.heads) < 8 * volume(problem.kv_heads);
}

/// `Tiled` shares each block of K and V among several panels of queries, which stay in L2 with
/// their outputs. `Simd` takes one panel, unless that would widen a 16-bit block again for each.
constexpr void schedule_prefill(const SdpaProblem& problem, SdpaFacts facts, Index groups,
                                Index rows, const Machine& machine, SdpaPlan& plan) {
  const Index width = panel_width(machine.isa, sizeof(float));
  const Index panels = ceil_div(rows, width);
  const double panel_bytes =
      volume(width, sizeof(float)) * (volume(problem.head_dim) + volume(problem.value_dim));
  const auto fitting =
      static_cast<Index>(volume(machine.l2_bytes / 2) / std::max(panel_bytes, 1.0));
  Index blocks = plan.path == Path::Simd && !facts.half_cache
                     ? panels
                     : ceil_div(panels, std::max<Index>(fitting, 1));
  if (plan.threads > 1)
    blocks = std::max(blocks, ceil_div(std::max(plan.tasks, Index{4} * plan.threads), groups));
  plan.schedule.prefetches = volume(groups) * (volume(rows) + volume(problem.keys)) * panel_bytes >
                             volume(width, machine.l2_bytes, plan.threads);
  plan.schedule.block_rows = ceil_div(panels, blocks) * width;
  plan.schedule.blocks = ceil_div(rows, plan.schedule.block_rows);
}

constexpr Index chunks_in(Index keys) {
  return std::clamp<Index>(ceil_div(keys, least_decode_chunk), 1, most_decode_chunks);
}

/// Whether the sums of all the chunks stay within a few megabytes.
constexpr bool chunks_fit(const SdpaProblem& problem, Index units, const SdpaSchedule& schedule) {
  return volume(units, chunks_in(problem.keys), schedule.block_rows) *
             (volume(problem.value_dim) + 2) <=
         0x1p20;
}

constexpr void cut_keys(const SdpaProblem& problem, SdpaFacts facts, SdpaSchedule& schedule) {
  schedule.most_chunks = chunks_in(problem.keys);
  schedule.chunks = chunks_in(std::min(problem.keys, facts.longest));
}

/// Chunks become tasks of their own where whole heads would be too few, and where the heads are
/// interleaved.
constexpr void schedule_decode(const SdpaProblem& problem, SdpaFacts facts, Index groups,
                               Index rows, const Machine& machine, SdpaPlan& plan) {
  SdpaSchedule& schedule = plan.schedule;
  schedule.prefetches = needs_prefetches(machine) &&
                        volume(groups, std::min(problem.keys, facts.longest), problem.value_dim) >=
                            volume(machine.l2_bytes) / 16;
  schedule.block_rows = std::min(rows, most_stream_rows);
  schedule.blocks = ceil_div(rows, schedule.block_rows);
  const Index units = bounded_volume(groups, schedule.blocks);
  schedule.interleaved = facts.interleaved && chunks_fit(problem, units, schedule);
  const bool balanced = units >= plan.tasks &&
                        (units % plan.threads == 0 || units >= tasks_per_thread * plan.threads);
  if (!balanced || schedule.interleaved) cut_keys(problem, facts, schedule);
}

/// What changes how a prefill rounds: short sequences are decoded, and where single panels of
/// queries are too few for the threads, the keys are cut too.
constexpr void loosen_prefill(const SdpaProblem& problem, SdpaFacts facts, Index groups,
                              Index width, SdpaPlan& plan) {
  plan.schedule.decodes_short = facts.ragged;
  const Index units = bounded_volume(groups, plan.schedule.blocks);
  if (plan.threads > 1 && units < least_pieces * plan.threads &&
      plan.schedule.block_rows == width && chunks_fit(problem, units, plan.schedule))
    cut_keys(problem, facts, plan.schedule);
}

constexpr SdpaPlan plan_op(const Config& config, const SdpaProblem& problem, const Machine& machine,
                           SdpaFacts facts = {}) {
  SdpaPlan plan{settled_plan(config, OpKind::Sdpa, all_paths)};
  if (plan.path == Path::Auto) {
    const bool few =
        volume(problem.batch, problem.queries) < volume(config.kernel.neon_seq_threshold);
    const bool blas = !few && prefers_blas(config, machine);
    plan.path = few ? Path::Simd : blas ? Path::Blas : Path::Tiled;
    plan.reason = few    ? "fewer rows than neon_seq_threshold"
                  : blas ? "no vector target"
                         : "enough rows to reuse blocks of K and V";
  }
  if (plan.path == Path::Blas) {
    plan.threads = blas_pool(machine);
  } else if (plan.path != Path::Common) {
    share_work(config, machine, element_equivalents(problem), plan);
    plan.decode = takes_decode_kernel(problem);
    const Index groups = std::max<Index>(bounded_volume(problem.batch, problem.kv_heads), 1);
    const Index rows = std::max<Index>(
        bounded_volume(problem.queries, problem.heads / std::max<Index>(problem.kv_heads, 1)), 1);
    plan.decode ? schedule_decode(problem, facts, groups, rows, machine, plan)
                : schedule_prefill(problem, facts, groups, rows, machine, plan);
    if (!plan.decode && !config.reproducible)
      loosen_prefill(problem, facts, groups, panel_width(machine.isa, sizeof(float)), plan);
    plan.tasks = bounded_volume(groups, plan.schedule.blocks, plan.schedule.chunks);
    plan.threads = static_cast<int>(std::min(
        volume(plan.threads), volume(groups, plan.schedule.blocks, plan.schedule.most_chunks)));
  }
  return plan;
}

}  // namespace detail

inline std::ostream& operator<<(std::ostream& out, const SdpaProblem& problem) {
  out << "sdpa batch=" << problem.batch << " heads=" << problem.heads
      << " kv_heads=" << problem.kv_heads << " queries=" << problem.queries
      << " keys=" << problem.keys << " head_dim=" << problem.head_dim
      << " value_dim=" << problem.value_dim << " causal=" << problem.causal;
  return problem.window > 0 ? out << " window=" << problem.window : out;
}

inline std::ostream& operator<<(std::ostream& out, const SdpaPlan& plan) {
  detail::print_choice(out, plan);
  if (plan.path == Path::Simd || plan.path == Path::Tiled) {
    out << " kernel=" << (plan.decode ? "decode" : "prefill")
        << " queries_at_once=" << plan.schedule.block_rows
        << (plan.schedule.decodes_short ? " decodes_short" : "")
        << (plan.schedule.prefetches ? " prefetches" : "");
    if (plan.schedule.chunks > 1)
      out << " key_chunks=" << plan.schedule.chunks
          << (plan.schedule.interleaved ? " interleaved" : "");
  }
  return detail::print_reason(out, plan);
}

constexpr SdpaPlan plan(const Config& config, const SdpaProblem& problem, const Machine& machine) {
  detail::check_config(config);
  detail::check_problem(problem);
  return detail::plan_op(config, problem, machine);
}

}  // namespace kdispatch
