// Runs the problems of tests/differential at the shapes that a test picks.
#pragma once

#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>

#include "differential/mlp.hpp"
#include "differential/top_k.hpp"
#include "pools/pools.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"
#include "support/configs.hpp"

namespace differential {

/// Under each config, and cut finely for a pool with more threads than most machines have. A
/// problem whose bound would often accept a zero fails too.
inline testing::AssertionResult is_right(const Problem& problem,
                                         const Configs& configs = path_configs()) {
  const auto failure = [&](const std::string& fault, const auto& where) {
    return testing::AssertionFailure()
           << text(problem.name, ": ", fault, '\n', problem.description, '\n', where);
  };
  if (const double share = problem.share_passing_zero(); share > 0.2)
    return failure("its bound is too loose",
                   text("A zero passes in ", 100 * share, "% of places."));
  for (const kd::Config& config : configs) {
    const std::string fault = problem.run(config).fault;
    if (!fault.empty()) return failure(fault, config);
  }
  const pools::Busy pool;
  const std::string fault =
      problem.run_on(kd::RuntimeDispatcher{{.kernel = finely_cut}}.on(pool)).fault;
  return fault.empty() ? testing::AssertionSuccess() : failure(fault, "on a pool");
}

/// The ways in which the dispatch policy can treat an op and the matmuls within it.
inline Configs policy_configs(kd::OpKind kind) {
  using enum kd::KernelDispatchPolicy;
  return {{.dispatch = {.policy = ForceCommon}},
          {.dispatch = {.policy = ForceNative}},
          {.kernel = eager, .dispatch = {.force_common_kinds = {kind}}},
          {.kernel = eager, .dispatch = {.force_common_kinds = {kd::OpKind::Matmul}}},
          {.dispatch = {.policy = ForceCommon, .force_native_kinds = {kind}}}};
}

/// `problem` must be planned in its common form where the policy asks for that.
template <class PlanProblem>
void expect_plans_by_policy(kd::OpKind kind, const PlanProblem& problem) {
  const Configs configs = policy_configs(kind);
  const auto path = [&](int config) {
    return kd::RuntimeDispatcher{configs[config]}.plan(problem).path;
  };
  EXPECT_EQ(path(0), kd::Path::Common);
  EXPECT_NE(path(1), kd::Path::Common);
  EXPECT_EQ(path(2), kd::Path::Common);
  EXPECT_NE(kd::RuntimeDispatcher{}.plan(problem).path, kd::Path::Common);
  if constexpr (requires { kd::RuntimeDispatcher{}.plan(problem).native; }) {
    for (const int config : {0, 1, 2, 3, 4}) {
      EXPECT_EQ(kd::RuntimeDispatcher{configs[config]}.plan(problem).native,
                config != 0 && config != 2);
    }
  }
}

/// How often a call forks and joins on a pool.
inline int forks_of(const Problem& problem, const kd::Config& config) {
  pools::Busy busy;
  pools::Watched<pools::Busy> pool{busy};
  EXPECT_EQ(problem.run_on(kd::RuntimeDispatcher{config}.on(pool)).fault, "");
  return pool.runs;
}

/// Whether `call(dispatcher, first, rows)` fills `y` with the same bits for any config, and however
/// its rows are shared out among calls.
inline testing::AssertionResult is_reproducible(
    Random& random, const Tensor<float, 2>& y,
    const std::function<void(const kd::RuntimeDispatcher&, Index, Index)>& call) {
  const Index m = y.view().extent(0);
  const Values before = y.values();
  call(kd::RuntimeDispatcher{{.reproducible = true}}, 0, m);
  const Values expected = y.values();
  const pools::Busy pool;
  for (const kd::Config& config : reproducible_configs()) {
    assign(y.view(), before);
    const kd::RuntimeDispatcher on{config};
    for (Index first = 0, rows = 0; first < m; first += rows) {
      rows = std::min(random.among<Index>({1, 2, 5, m}), m - first);
      call(random.one_in(3) ? on.on(pool) : on, first, rows);
    }
    testing::AssertionResult same = same_bits(y.values(), expected);
    if (!same) return same << '\n' << config;
  }
  assign(y.view(), before);
  return testing::AssertionSuccess();
}

/// Seeded, so each test draws the same problems on every run.
class WithProblems : public testing::Test {
 protected:
  testing::AssertionResult multiplies_right(Index m, const KnownWeights& b, Activations kind,
                                            const Configs& configs = path_configs()) {
    Draw draw(random, Flavour::Plain);
    return is_right(weights_matmul(draw, 1, m, b, kind), configs);
  }

  /// Looks up every row, and multiplies few rows and many, with and without rounding.
  testing::AssertionResult serves(const KnownWeights& b) {
    testing::AssertionResult result = near(read_back(b.weights), b.matrix(), 0);
    if (result) result = multiplies_right(random.between(1, 3), b, Activations::Unrounded);
    if (result) result = multiplies_right(random.between(1, 3), b, Activations::OnTheGrid);
    if (result) result = multiplies_right(9, b, random.among(all_activations));
    return result << '\n' << b.name;
  }

  Random random{1};
};

class WithEachGgufType : public WithProblems, public testing::WithParamInterface<GgufLayout> {
 protected:
  const GgufLayout& layout = GetParam();
  /// The shortest depth that the tests use. For the types without blocks it is a ragged one.
  const Index block = layout.has_codes() ? layout.weights : 37;
};

}  // namespace differential
