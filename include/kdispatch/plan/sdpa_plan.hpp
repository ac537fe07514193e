#pragma once

#include <algorithm>
#include <ostream>

#include "kdispatch/config/causal.hpp"
#include "kdispatch/plan/choice.hpp"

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

struct SdpaPlan : Plan {
  /// On `Simd` and `Tiled`: whether the decode kernel runs, or the prefill kernel.
  bool decode = false;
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

constexpr SdpaPlan plan_op(const Config& config, const SdpaProblem& problem,
                           const Machine& machine) {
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
    plan.threads = threads_for(config, machine, element_equivalents(problem));
    plan.decode = takes_decode_kernel(problem);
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
    out << " kernel=" << (plan.decode ? "decode" : "prefill");
  }
  return detail::print_reason(out, plan);
}

constexpr SdpaPlan plan(const Config& config, const SdpaProblem& problem, const Machine& machine) {
  detail::check_config(config);
  detail::check_problem(problem);
  return detail::plan_op(config, problem, machine);
}

}  // namespace kdispatch
