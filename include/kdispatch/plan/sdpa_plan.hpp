// Plans `sdpa`: its path, its threads and, for the native paths, the limits in its `SdpaSchedule`.
// sdpa_schedule.hpp defines the terms.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <ostream>

#include "kdispatch/plan/q16_model.hpp"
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

/// The most rows in a query block of the decode kernel, which share one reading of K and V.
inline constexpr Index most_decode_rows = 128;
/// Wider heads stay in floats, since 32-bit sums would leave the rounded queries too few bits.
inline constexpr Index widest_rounded_head = 1024;

constexpr void check_problem(const SdpaProblem& problem) {
  check_not_negative(problem, {problem.batch, problem.heads, problem.kv_heads, problem.queries,
                               problem.keys, problem.head_dim, problem.value_dim, problem.window});
}

constexpr Index keys_in_window(const SdpaProblem& problem) {
  const Index sides = problem.causal == Causal::None ? 2 : 1;
  return problem.window > 0 ? std::min(problem.keys, bounded_volume(sides, problem.window))
                            : problem.keys;
}

constexpr double element_equivalents(const SdpaProblem& problem) {
  const Index keys = keys_in_window(problem);
  return volume(problem.batch) * sequence_work(problem, problem.queries, keys, keys);
}

/// Sizes the decode kernel's blocks, for up to `rows` rows of each KV head.
constexpr void schedule_decode(const SdpaProblem& problem, const SdpaFacts& facts, Index rows,
                               SdpaSchedule& schedule) {
  schedule.decode_rows = std::min(rows, most_decode_rows);
  schedule.decode_total_rows =
      std::min(bounded_volume(rows, facts.interleaved ? problem.kv_heads : 1), most_decode_rows);
  const Index row_bytes = bounded_volume(problem.head_dim, bits_of(facts.cache) / 8);
  const AttentionTuning& tuning = *schedule.tuning;
  const Index keys = std::clamp(tuning.decode_block_bytes / std::max<Index>(row_bytes, 1),
                                tuning.least_decode_keys, tuning.most_decode_keys);
  schedule.decode_keys = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(keys)));
  // The integer kernels take only whole vectors of 16-bit integers.
  const Index shorts = 2 * schedule.lanes;
  schedule.rounds_decode = facts.may_round && facts.cache == ElementType::I8 &&
                           problem.head_dim % shorts == 0 && problem.value_dim % shorts == 0;
}

/// True if `Precision::Fast` has the prefill kernel round its operands. Each key and value is
/// rounded once for all the `rows` of its head, and each query and softmax weight once. The factors
/// fit the times on a Zen 5. With `reproducible` the choice must not depend on the other sequences
/// of the batch.
constexpr bool prefill_is_fast(const Config& config, const SdpaProblem& problem, Index rows,
                               const Machine& machine) {
  if (config.precision != Precision::Fast || !multiplies_pairs(machine.isa) || problem.head_dim < 1)
    return false;
  const double keys = volume(std::max<Index>(keys_in_window(problem), 1));
  const Q16Reuse reuse{2 * volume(rows), 2 * keys, both_dims(problem) / 2, volume(rows)};
  const bool fills_panel = rows >= panel_width(machine.isa, sizeof(float));
  return config.reproducible || (fills_panel && q16_pays(machine, q16_time_ratio(machine, reuse)));
}

/// Sizes the prefill kernel's blocks. `Tiled` shares each key block among several panels of
/// queries, which stay in L2 with their outputs. `Simd` takes one panel at a time, unless it would
/// then copy each key block again for every panel.
constexpr void schedule_prefill(const SdpaProblem& problem, const SdpaFacts& facts, Index rows,
                                const Machine& machine, Path path, SdpaSchedule& schedule) {
  const AttentionTuning& tuning = *schedule.tuning;
  const Index room = bounded_volume(volume(machine.l2_bytes, tuning.prefill_l2_percent) / 100);
  const double panel_bytes = volume(schedule.width, sizeof(float)) * both_dims(problem);
  const auto fitting = static_cast<Index>(volume(room) / std::max(panel_bytes, 1.0));
  const bool copies = facts.cache != ElementType::F32 || facts.paged || schedule.rounds_prefill;
  const Index panels =
      path == Path::Simd && !copies ? 1 : std::clamp<Index>(fitting, 1, tuning.most_prefill_panels);
  schedule.prefill_rows = std::min(ceil_div(rows, schedule.width), panels) * schedule.width;
  schedule.prefill_keys = schedule.rounds_prefill ? tuning.integer_prefill_keys
                          : schedule.width > 16   ? tuning.wide_prefill_keys
                                                  : tuning.narrow_prefill_keys;
}

/// The floats of scratch for the results of KV splits: at most 16 MB, plus 1 MB for each thread. A
/// sequence that finds no room left is not split.
constexpr Index room_for_splits(const SdpaProblem& problem, const SdpaSchedule& schedule,
                                Index query_blocks, int threads) {
  const bool few_panels = query_blocks < bounded_volume(problem.batch, least_pieces, threads);
  const bool may_split = threads > 1 && (schedule.decode_rows > 0 || few_panels);
  query_blocks = may_split ? std::min(query_blocks, tasks_per_thread * threads) : 0;
  const Index rows =
      std::max(schedule.decode_total_rows, schedule.splits_prefill ? schedule.width : 0);
  const Index kv_splits = kv_splits_for(problem.keys);
  constexpr Index floats_per_megabyte = Index{1} << 18;
  return std::min(bounded_volume(query_blocks, kv_splits > 1 ? kv_splits : 0,
                                 partial_elements(rows, problem.value_dim)),
                  (16 + threads) * floats_per_megabyte);
}

/// Every field that sizes the scratch follows from the shapes alone, and not from the real lengths.
constexpr void schedule_sdpa(const Config& config, const SdpaProblem& problem, SdpaFacts facts,
                             const Machine& machine, SdpaPlan& plan) {
  SdpaSchedule& schedule = plan.schedule;
  schedule.tuning = &machine.cpu->attention;
  facts.may_round &= multiplies_pairs(machine.isa) && problem.head_dim > 0 &&
                     problem.head_dim <= widest_rounded_head;
  schedule.integers = integer_kernel(machine.isa, machine.features);
  schedule.q16 = q16_kernel(machine);
  schedule.width = panel_width(machine.isa, sizeof(float));
  schedule.lanes = lanes_of(machine.isa, sizeof(float));
  const bool ragged = facts.most_queries >= 0;
  const Index queries = ragged ? facts.most_queries : problem.queries;
  const Index rows = rows_per_kv_head(problem, queries);
  const bool all_decode = schedule.decodes(problem, queries);
  if (all_decode || ragged) {
    const Index most = std::max(schedule.most_decoded_rows(0), group_size(problem));
    schedule_decode(problem, facts, std::min(rows, most), schedule);
  }
  if (!all_decode) {
    if (prefill_is_fast(config, problem, rows, machine)) plan.precision = Precision::Fast;
    schedule.rounds_prefill = facts.may_round || plan.precision == Precision::Fast;
    schedule.scores_in_bytes = facts.may_round && machine.features.byte_dot;
    schedule_prefill(problem, facts, rows, machine, plan.path, schedule);
  }
  schedule.splits_prefill = !all_decode && !config.reproducible;

  const Index groups = std::max<Index>(bounded_volume(problem.batch, problem.kv_heads), 1);
  const Index keys = std::min(keys_in_window(problem), facts.longest);
  const double bytes = volume(groups) * both_dims(problem) *
                       (volume(problem.queries, group_size(problem), sizeof(float)) +
                        volume(keys, bits_of(facts.cache) / 8));
  const Index percent = all_decode ? schedule.tuning->decode_prefetch_l2_percent
                                   : schedule.tuning->prefill_prefetch_l2_percent;
  schedule.prefetches = bytes > volume(machine.l2_bytes, plan.threads, percent) / 100;

  const Index query_blocks =
      bounded_volume(groups, ceil_div(rows, all_decode ? most_decode_rows : schedule.width));
  const Index kv_splits =
      all_decode || ragged || schedule.splits_prefill ? kv_splits_for(problem.keys) : 1;
  plan.threads = static_cast<int>(std::min(volume(plan.threads), volume(query_blocks, kv_splits)));
  schedule.partial_elements = room_for_splits(problem, schedule, query_blocks, plan.threads);

  // The real lengths may be worth fewer threads and tasks than the shapes are.
  Plan real = plan;
  if (facts.work >= 0) share_work(config, machine, facts.work, real);
  schedule.threads = std::min(real.threads, plan.threads);
  schedule.wanted_items = schedule.threads > 1 ? std::min(real.tasks, plan.tasks) : 1;
  schedule.usual = schedule.plan_sequence(problem, problem.queries, keys,
                                          1 / volume(std::max<Index>(problem.batch, 1)));
  plan.decode = schedule.usual.decodes;
  plan.tasks = std::max<Index>(
      bounded_volume(problem.batch, schedule.usual.query_blocks(problem), schedule.usual.kv_splits),
      1);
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
                  : blas ? "this CPU's BLAS is faster"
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
    if (rounds)
      out << " on=" << (plan.decode || schedule.scores_in_bytes ? schedule.integers : schedule.q16);
    if (schedule.usual.heads_at_once > 1) out << " heads_at_once=" << schedule.usual.heads_at_once;
    if (schedule.usual.kv_splits > 1) out << " key_chunks=" << schedule.usual.kv_splits;
  }
  return detail::print_reason(out, plan);
}

}  // namespace kdispatch
