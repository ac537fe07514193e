#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <ostream>

#include "kdispatch/plan/register_tile.hpp"
#include "kdispatch/plan/sdpa_schedule.hpp"

namespace kdispatch {

/// How `sdpa` runs.
struct SdpaPlan : Plan {
  /// On `Simd` and `Tiled`: whether a sequence with the problem's queries takes the decode kernel,
  /// or the prefill kernel.
  bool decode = false;
  /// For the drivers. It prints, but its fields may change in any release.
  detail::SdpaSchedule schedule{};
};

namespace detail {

inline constexpr Index most_decode_rows = 128;
/// Beyond it, 32-bit sums would leave the queries too few bits.
inline constexpr Index widest_rounded_head = 1024;

constexpr void check_problem(const SdpaProblem& problem) {
  check_not_negative(problem, {problem.batch, problem.heads, problem.kv_heads, problem.queries,
                               problem.keys, problem.head_dim, problem.value_dim, problem.window});
}

constexpr Index keys_in_window(const SdpaProblem& problem) {
  return problem.window > 0 ? std::min(problem.keys, problem.window) : problem.keys;
}

constexpr double element_equivalents(const SdpaProblem& problem) {
  const Index keys = keys_in_window(problem);
  return volume(problem.batch) * sequence_work(problem, problem.queries, keys, keys);
}

/// One product of a block prefetches the other's operand, and both must fit in L1.
constexpr void schedule_decode(const SdpaProblem& problem, const SdpaFacts& facts, Index rows,
                               SdpaSchedule& schedule) {
  schedule.decode_rows = std::min(rows, most_decode_rows);
  schedule.band_rows =
      std::min(bounded_volume(rows, facts.interleaved ? problem.kv_heads : 1), most_decode_rows);
  const Index row_bytes = bounded_volume(problem.head_dim, bits_of(facts.cache) / 8);
  const Index keys = std::clamp<Index>((16 << 10) / std::max<Index>(row_bytes, 1), 16, 256);
  schedule.decode_keys = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(keys)));
  const Index shorts = 2 * schedule.lanes;
  schedule.rounds_decode = facts.may_round && facts.cache == ElementType::I8 &&
                           problem.head_dim % shorts == 0 && problem.value_dim % shorts == 0;
}

/// `Tiled` shares each block of K and V among several panels of queries, which stay in L2 with
/// their outputs. `Simd` takes one panel, unless that would copy a block again for each.
constexpr void schedule_prefill(const SdpaProblem& problem, const SdpaFacts& facts, Index rows,
                                const Machine& machine, Path path, SdpaSchedule& schedule) {
  const double panel_bytes = volume(schedule.width, sizeof(float)) *
                             (volume(problem.head_dim) + volume(problem.value_dim));
  const auto fitting =
      static_cast<Index>(volume(machine.l2_bytes / 2) / std::max(panel_bytes, 1.0));
  const bool copies = facts.cache != ElementType::F32 || facts.paged || facts.may_round;
  const Index panels = path == Path::Simd && !copies ? 1 : std::clamp<Index>(fitting, 1, 64);
  schedule.prefill_rows = std::min(ceil_div(rows, schedule.width), panels) * schedule.width;
  schedule.rounds_prefill = facts.may_round;
  // Whole register tiles, few enough for their scores to stay in L1, and if rounded at most 128.
  schedule.prefill_keys = schedule.width > 16 ? 96 : facts.may_round ? 120 : 132;
}

/// The sums of chunks take at most 16 MB and 1 MB a thread. Sequences without room are not cut.
constexpr Index room_for_chunks(const SdpaProblem& problem, const SdpaSchedule& schedule,
                                Index units, int threads) {
  const bool few_panels = units < bounded_volume(problem.batch, least_pieces, threads);
  const bool may_cut = threads > 1 && (schedule.decode_rows > 0 || few_panels);
  units = may_cut ? std::min(units, tasks_per_thread * threads) : 0;
  const Index rows = std::max(schedule.band_rows, schedule.cuts_prefill ? schedule.width : 0);
  const Index chunks = chunks_in(problem.keys);
  return std::min(
      bounded_volume(units, chunks > 1 ? chunks : 0, partial_elements(rows, problem.value_dim)),
      Index{16 + threads} << 18);
}

/// All that sizes the scratch follows from the shapes alone, and not from the real lengths.
constexpr void schedule_sdpa(const Config& config, const SdpaProblem& problem, SdpaFacts facts,
                             const Machine& machine, SdpaPlan& plan) {
  SdpaSchedule& schedule = plan.schedule;
  facts.may_round &= multiplies_pairs(machine.isa) && problem.head_dim > 0 &&
                     problem.head_dim <= widest_rounded_head;
  schedule.width = panel_width(machine.isa, sizeof(float));
  schedule.lanes = lanes_of(machine.isa, sizeof(float));
  const bool ragged = facts.most_queries >= 0;
  const Index queries = ragged ? facts.most_queries : problem.queries;
  const Index rows = std::max<Index>(bounded_volume(queries, group_size(problem)), 1);
  const bool all_decode = schedule.decodes(problem, queries);
  if (all_decode || ragged) {
    const Index most = std::max(schedule.most_decoded_rows(0), group_size(problem));
    schedule_decode(problem, facts, std::min(rows, most), schedule);
  }
  if (!all_decode) schedule_prefill(problem, facts, rows, machine, plan.path, schedule);
  schedule.cuts_prefill = !all_decode && !config.reproducible;

  const Index groups = std::max<Index>(bounded_volume(problem.batch, problem.kv_heads), 1);
  const Index keys = std::min(keys_in_window(problem), facts.longest);
  const double bytes = volume(groups) * (volume(problem.head_dim) + volume(problem.value_dim)) *
                       (volume(problem.queries, group_size(problem), sizeof(float)) +
                        volume(keys, bits_of(facts.cache) / 8));
  schedule.prefetches = bytes > volume(machine.l2_bytes, plan.threads) / (all_decode ? 4 : 1);

  const Index units =
      bounded_volume(groups, ceil_div(rows, all_decode ? most_decode_rows : schedule.width));
  const Index chunks = all_decode || ragged || schedule.cuts_prefill ? chunks_in(problem.keys) : 1;
  plan.threads = static_cast<int>(std::min(volume(plan.threads), volume(units, chunks)));
  schedule.partial_elements = room_for_chunks(problem, schedule, units, plan.threads);

  Plan real = plan;
  if (facts.work >= 0) share_work(config, machine, facts.work, real);
  schedule.threads = std::min(real.threads, plan.threads);
  schedule.wanted = schedule.threads > 1 ? std::min(real.tasks, plan.tasks) : 1;
  schedule.usual =
      schedule.cut(problem, problem.queries, keys, 1 / volume(std::max<Index>(problem.batch, 1)));
  plan.decode = schedule.usual.decodes;
  plan.tasks = std::max<Index>(
      bounded_volume(problem.batch, schedule.usual.units(problem), schedule.usual.chunks), 1);
}

constexpr SdpaPlan plan_op(const Config& config, const SdpaProblem& problem, const Machine& machine,
                           const SdpaFacts& facts = {}) {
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
    schedule_sdpa(config, problem, facts, machine, plan);
  }
  return plan;
}

}  // namespace detail

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const SdpaPlan& plan) {
  detail::print_choice(out, plan);
  if (plan.path == Path::Simd || plan.path == Path::Tiled) {
    const detail::SdpaSchedule& schedule = plan.schedule;
    const bool both = schedule.decode_rows > 0 && schedule.prefill_rows > 0;
    const bool rounds = plan.decode ? schedule.rounds_decode : schedule.rounds_prefill;
    out << " kernel=" << (plan.decode ? "decode" : "prefill")
        << " queries_at_once=" << schedule.usual.block_rows << (both ? " kernel_by_sequence" : "")
        << (rounds ? " integers" : "") << (schedule.prefetches ? " prefetches" : "");
    if (schedule.usual.band > 1) out << " heads_at_once=" << schedule.usual.band;
    if (schedule.usual.chunks > 1) out << " key_chunks=" << schedule.usual.chunks;
  }
  return detail::print_reason(out, plan);
}

/// Plans the problem for `machine`, and runs nothing. Throws `Error` for a bad config or problem.
constexpr SdpaPlan plan(const Config& config, const SdpaProblem& problem, const Machine& machine) {
  detail::check_config(config);
  detail::check_problem(problem);
  return detail::plan_op(config, problem, machine);
}

}  // namespace kdispatch
