// Plans a matmul. It picks the path, then whether to compute the transpose or to cut K among the
// threads, and leaves the rest to one of two schedulers: `BlockScheduler` for blocks that are
// reused from the caches, and `StreamScheduler` for operands that are read once.
#pragma once

#include <ostream>
#include <utility>

#include "kdispatch/plan/block_scheduler.hpp"
#include "kdispatch/plan/choice.hpp"
#include "kdispatch/plan/matmul_problem.hpp"
#include "kdispatch/plan/stream_scheduler.hpp"
#include "kdispatch/plan/tile_model.hpp"

namespace kdispatch {

/// How `matmul` runs.
struct MatmulPlan : Plan {
  /// The tiling. Like `load` and `roles`, it is set only where `Path::Tiled` takes a tiling.
  TileConfig tile{};
  /// Who packs each side.
  LoadSpecializationConfig load{};
  /// How many workers compute, and how many only pack.
  PlaneRoles roles{};
  /// Whether it runs as C' = B' * A', with no tiling: for very few columns, or for some dozens of
  /// rows against a column-major B.
  bool transposed = false;
  /// For the drivers, on `Simd` and `Tiled`. It prints, but its fields may change in any release.
  detail::MatmulSchedule schedule{};
};

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const MatmulPlan& plan) {
  detail::print_choice(out, plan);
  if (plan.transposed) out << " transposed";
  if (plan.path == Path::Simd || plan.path == Path::Tiled) out << ' ' << plan.schedule;
  if (plan.tile != TileConfig{}) out << ' ' << plan.tile;
  if (plan.roles.load_only > 0) {
    out << ' ' << plan.roles << " loading=" << SpecializedLoadingSides(plan.load).load_only;
  }
  return detail::print_reason(out, plan);
}

namespace detail {

constexpr PathSet paths_of(const MatmulProblem& problem) {
  return is_low_precision(problem.type) ? low_precision_paths : all_paths;
}

constexpr double operand_elements(const MatmulProblem& problem) {
  return volume(problem.m, problem.k) + volume(problem.k, problem.n) + volume(problem.m, problem.n);
}

constexpr bool fits_l1(const MatmulProblem& problem, const Machine& machine) {
  return operand_elements(problem) * volume(accumulator_bytes(problem.type)) <=
         volume(machine.l1_bytes);
}

/// Narrower vectors take longer over the same product, so a second thread pays sooner.
constexpr Index multiply_adds_per_element(Isa isa) { return isa == Isa::Avx512 ? 16 : 12; }

/// Matmul's work against `par_threshold`, where 4 elements of its operands count as one.
constexpr double element_equivalents(const MatmulProblem& problem, Isa isa) {
  return volume(problem.batch) *
         (volume(problem.m, problem.n, problem.k) / volume(multiply_adds_per_element(isa)) +
          operand_elements(problem) / 4);
}

/// True if C has so few columns that a register tile would be mostly idle, and dot products are
/// faster. On AVX2, half a tile takes as long as a whole one, since it waits on its broadcasts. On
/// AVX-512 the tile wins from 6 columns on.
constexpr bool is_narrow(const MatmulProblem& problem, const Machine& machine) {
  const Index lanes = lanes_of(machine.isa, accumulator_bytes(problem.type));
  Index limit = machine.isa == Isa::Avx512 ? 6 : lanes;
  if (machine.isa == Isa::Avx2 && problem.k >= 256 && !fits_l1(problem, machine)) limit = 2 * lanes;
  return problem.n < limit && problem.k >= 32 && problem.m > problem.n &&
         !is_low_precision(problem.type);
}

/// True if B is column-major, and A has too many rows for dot products but too few to repay
/// transposing B. Then A is transposed instead. Without AVX-512 that pays only if A's rows nearly
/// fill their panels.
constexpr bool is_flat(const MatmulProblem& problem, const Machine& machine) {
  if (problem.b != Layout::ColumnMajor || is_low_precision(problem.type) ||
      machine.isa == Isa::Scalar || problem.m < 9 || problem.m > 64)
    return false;
  const Index padded = round_up(problem.m, tile_width(machine.isa, problem.type));
  return (machine.isa == Isa::Avx512 || 4 * padded <= 5 * problem.m) &&
         problem.n >= 4 * problem.m && problem.k >= 64 && !fits_l1(problem, machine);
}

/// True if C is too small to share among the threads, and K is long enough to share.
constexpr bool is_deep(const MatmulProblem& problem, int threads) {
  return threads > 1 && problem.batch == 1 && !is_low_precision(problem.type) &&
         problem.a == Layout::RowMajor && problem.b == Layout::RowMajor &&
         std::min(problem.m, problem.n) > 0 && std::max(problem.m, problem.n) <= 64 &&
         problem.k / 2048 >= threads;
}

/// Unless the CPU has no vector kernels, packed weights stay with ours. The BLAS would have to
/// unpack them in each call.
constexpr bool may_prefer_blas(const Machine& machine, bool packed) {
  return machine.cpu->matmul.blas_is_faster && (!packed || machine.cpu->blas_for_all_ops);
}

/// The problem that runs. Where `Precision::Fast` has floats rounded, B's type becomes `Q16`, and
/// floats that were packed count as any other B that has yet to be rounded.
constexpr MatmulProblem as_rounded(const Config& config, MatmulProblem problem,
                                   const Machine& machine) {
  if (config.precision != Precision::Fast || problem.type != ElementType::F32 ||
      config.path == Path::Blas || std::min({problem.m, problem.n, problem.k}) < 1)
    return problem;
  const auto pays = [&] {
    const Index rows = std::min(problem.m, most_q16_rows(problem.k));
    return q16_pays(machine, q16_time_ratio(machine, {volume(problem.n), volume(rows),
                                                      volume(problem.k), volume(problem.n)})) &&
           !is_deep(problem, thread_limit(config, machine));
  };
  // Weights that were packed under `Fast` are always rounded, so `reproducible` rounds all others.
  if (!config.reproducible && (fits_l1(problem, machine) || !pays())) return problem;
  problem.type = ElementType::Q16;
  if (problem.b == Layout::Packed) problem.b = Layout::Strided;
  return problem;
}

/// For floats that were packed under `config`: the problem of the call, whose B may then be codes.
constexpr MatmulProblem as_packed(const Config& config, MatmulProblem problem,
                                  const Machine& machine) {
  if (config.precision == Precision::Fast && problem.type == ElementType::F32 &&
      problem.b == Layout::Packed &&
      (!keeps_floats_beside_codes(problem.k, problem.n) ||
       as_rounded(config, problem, machine).type == ElementType::Q16))
    problem.type = ElementType::Q16;
  return problem;
}

/// A quick test that implies the plan `Simd` on one thread, not transposed, with B in L1.
[[gnu::always_inline]] constexpr bool is_small(const Config& config, Index m, Index n, Index k,
                                               ElementType type, const Machine& machine,
                                               bool packed = false) {
  if (((m - 1) | (n - 1) | (k - 1)) >> 12 != 0) return false;  // each is 1 to 4096
  if (config.precision == Precision::Fast && config.reproducible && type == ElementType::F32)
    return false;
  const Path path = settled_plan(config, OpKind::Matmul, all_paths).path;
  const Index elements = m * k + k * n + m * n;
  const Index each = multiply_adds_per_element(machine.isa);
  const bool stays = m < config.kernel.neon_seq_threshold || !may_prefer_blas(machine, packed) ||
                     !has_blas || config.reproducible;
  return ((path == Path::Auto && stays) || path == Path::Simd) &&
         elements * accumulator_bytes(type) <= machine.l1_bytes &&
         (config.max_threads == 1 || volume(4 * m * n * k + each * elements) <
                                         volume(4 * each, config.kernel.par_threshold)) &&
         (k < 32 || n >= lanes_of(machine.isa, accumulator_bytes(type)));
}

/// The most compute workers that leave room for their loaders.
constexpr PlaneRoles roles_within(int threads, LoadSpecializationConfig load,
                                  LoadTaskCounts tasks) {
  for (int main_flow = threads - 1; main_flow > 0; --main_flow) {
    const PlaneRoles roles = load.to_plane_roles(main_flow, tasks);
    if (roles.load_only > 0 && main_flow + roles.load_only <= threads) return roles;
  }
  return {threads, 0};
}

constexpr void plan_tiles(const Config& config, const MatmulProblem& problem, Machine machine,
                          MatmulPlan& plan) {
  const bool forced = config.tile != TileConfig{};
  machine.threads = plan.threads;
  const bool loaders = plan.threads > 1 && config.load.has_specialization();
  plan.tile = forced ? config.tile : best_tiles(problem, machine, loaders);
  plan.roles = {plan.threads, 0};
  if (plan.threads == 1) return;

  LoadSpecializationConfig load = config.load;
  if (problem.b == Layout::Packed && !expands_weights(problem, config.reproducible))
    load.rhs = SpecializationTensorConfig::MainFlowOnly;
  if (load.has_specialization()) {
    plan.roles = roles_within(plan.threads, load,
                              blocking_for(plan.tile, problem, machine, load).load_tasks());
    machine.threads = plan.roles.main_flow;
    if (!forced) {  // the loaders' threads own no site
      const TileConfig blocks = std::exchange(plan.tile, best_grid(problem, machine));
      plan.tile.in0_block_w = blocks.in0_block_w;
      plan.tile.out_subblock_h = blocks.out_subblock_h;
      plan.tile.out_subblock_w = blocks.out_subblock_w;
    }
  }
  const double sites = volume(plan.tile.num_cores(), std::max<Index>(problem.batch, 1));
  if (sites < plan.roles.main_flow) plan.roles.main_flow = static_cast<int>(sites);
  if (plan.roles.load_only > 0) plan.load = load;
  plan.threads = plan.roles.main_flow + plan.roles.load_only;
}

constexpr Plan pick_path(const Config& config, const MatmulProblem& problem,
                         const Machine& machine) {
  Plan plan = settled_plan(config, OpKind::Matmul, paths_of(problem));
  if (problem.type == ElementType::Q16) plan.precision = Precision::Fast;
  const auto pick = [&](Path path, const char* reason) {
    plan.path = path;
    plan.reason = reason;
  };
  if (plan.path == Path::Auto) {
    if (volume(problem.m, problem.shared_b ? problem.batch : 1) <
        volume(config.kernel.neon_seq_threshold)) {
      pick(Path::Simd, "fewer rows than neon_seq_threshold");
    } else if (paths_of(problem).blas && may_prefer_blas(machine, problem.b == Layout::Packed) &&
               allows_blas(config, machine)) {
      pick(Path::Blas, "this CPU's BLAS is faster");
    } else if (fits_l1(problem, machine)) {
      pick(Path::Simd, "it fits in L1");
    } else {
      pick(Path::Tiled, "enough rows to reuse blocks of B");
    }
  }
  if (plan.path == Path::Blas) {
    plan.threads = blas_pool(machine);
  } else if (plan.path != Path::Common) {
    share_work(config, machine, element_equivalents(problem, machine.isa), plan);
  }
  return plan;
}

[[gnu::noinline]] constexpr void plan_schedule(const Config& config, MatmulProblem problem,
                                               MatmulFacts facts, const Machine& machine,
                                               MatmulPlan& plan) {
  const bool wants_tiles =
      config.path == Path::Tiled || config.tile != TileConfig{} || config.load.has_specialization();
  const bool is_free = !facts.in_composite && (plan.path == Path::Simd || !wants_tiles);
  const bool flat = is_free && is_flat(problem, machine);
  const bool reorders = is_free && !flat && !config.reproducible;
  plan.transposed = flat || (reorders && is_narrow(problem, machine));
  const bool deep =
      reorders && !plan.transposed && plan.path == Path::Tiled && is_deep(problem, plan.threads);
  for (Index* extent : {&problem.m, &problem.n, &problem.k}) *extent = bounded_volume(*extent);
  if (plan.transposed) {
    std::swap(problem.m, problem.n);
    problem.b = Layout::Strided;  // not packed; the facts have its strides
    facts = {{facts.b_strides[1], facts.b_strides[0]},
             {facts.a_strides[1], facts.a_strides[0]},
             false,
             false};
  }
  if (plan.path == Path::Tiled && !plan.transposed && !deep) {
    Plan shares = plan;
    plan_tiles(config, problem, machine, plan);
    shares.tasks = std::min(shares.tasks, tasks_per_thread * plan.roles.main_flow);
    shares.threads = plan.roles.main_flow;
    BlockScheduler(problem, facts, config.reproducible, machine, shares, plan.schedule)
        .block(blocking_for(plan.tile, problem, machine, plan.load), plan.load);
    plan.tasks = plan.schedule.tasks();
  } else {
    StreamScheduler scheduler(problem, facts, config.reproducible, machine, plan, plan.schedule);
    flat ? scheduler.stream_rows() : deep ? scheduler.stream_depth() : scheduler.stream();
    set_tasks(plan.schedule.tasks(), plan);
  }
}

constexpr MatmulPlan plan_op(const Config& config, const MatmulProblem& asked,
                             const Machine& machine, const MatmulFacts& facts) {
  const MatmulProblem problem = as_rounded(config, asked, machine);
  MatmulPlan plan{pick_path(config, problem, machine)};
  if (plan.path == Path::Simd || plan.path == Path::Tiled)
    plan_schedule(config, problem, facts, machine, plan);
  return plan;
}

constexpr MatmulPlan plan_op(const Config& config, const MatmulProblem& problem,
                             const Machine& machine) {
  return plan_op(config, as_packed(config, problem, machine), machine, usual_facts(problem));
}

}  // namespace detail

}  // namespace kdispatch
