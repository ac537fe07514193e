// The mixture of experts.
//
// Each slot of each token becomes a row, and the rows are sorted by expert, so that an expert's
// weights are read once for all of its tokens. The gates and ups of all experts are one grouped
// GEMM, and their downs another. The results wait in scratch, and each token then adds up its own
// in the order of its slots. Slots that are skipped sort last, as if for one more expert.
#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "kdispatch/base/prefetch.hpp"
#include "kdispatch/detail/blocks/gated_mlp.hpp"
#include "kdispatch/detail/matmul/grouped.hpp"

namespace kdispatch::detail {

/// A second overload with a `std::span` would make `{}` and `{pointer, count}` ambiguous.
template <class Experts, class Mlp>
concept ConstFitsSpanOf = std::convertible_to<const Experts&, std::span<const Mlp>>;

template <class D, class Mlp>
class ExpertSteps {
 public:
  /// `problem` has the tokens of one slice.
  ExpertSteps(Carver& carver, const ExpertsProblem& problem, bool paired,
              std::span<const Mlp> experts, const GatedMlpOptions& options)
      : problem_(problem),
        experts_(experts),
        options_(options),
        rows_(problem.tokens * problem.slots),
        starts_(carver.take<Index>(problem.experts + 3)),
        tokens_(carver.take<Index>(rows_)),
        places_(carver.take<Index>(rows_)),
        members_(carver.take<GroupMember>(std::min(rows_, problem.experts))),
        gates_(carver.take<Gate<float>>(std::min(rows_, problem.experts))),
        between_(carve_matrix(carver, rows_, paired ? problem.inner : problem.inputs)),
        results_(carve_matrix(carver, std::max(rows_, problem.tokens), problem.outputs)) {}

  void sort(Matrix<const std::int64_t> chosen) const {
    const auto expert = [&](Index row) {
      const Index given = chosen(row / problem_.slots, row % problem_.slots);
      return given < 0 ? problem_.experts : given;
    };
    // Each count lies two places on. Their sums lie one place on, until the rows have moved them.
    std::fill_n(starts_, problem_.experts + 3, 0);
    for (Index row = 0; row < rows_; ++row) ++starts_[expert(row) + 2];
    std::partial_sum(starts_, starts_ + problem_.experts + 3, starts_);
    for (Index row = 0; row < rows_; ++row) {
      places_[row] = starts_[expert(row) + 1]++;
      tokens_[places_[row]] = row / problem_.slots;
    }
  }

  void multiply_in_groups(const Call<D>& call, const Plan& plan, Matrix<const float> x) const {
    Index count = 0;
    for_each_chosen([&](const MlpLayers& mlp, Range rows) {
      const auto product = [&](const MlpLayer& layer) {
        Product<float> one =
            single_product(layer, rows.size(), x, between_.from(rows.begin, 0), options_);
        one.a_rows = tokens_ + rows.begin;
        return one;
      };
      Product<float> up = product(mlp.up);
      if (mlp.has_gate) {
        const Gate<float> gate{product(mlp.gate), gate_kernel<FloatFor<D>>(call.machine.isa),
                               &options_};
        up.gate = std::construct_at(gates_ + count, gate);
      } else {
        up = with_activation(up, options_);
      }
      std::construct_at(members_ + count, GroupMember{up});
      ++count;
    });
    matmul_group(call, std::span(members_, count), plan);
    GroupMember* member = members_;
    for_each_chosen([&](const MlpLayers& mlp, Range rows) {
      member++->product = single_product(mlp.down, rows.size(), between_.from(rows.begin, 0),
                                         results_.from(rows.begin, 0), options_);
    });
    matmul_group(call, std::span(members_, count), plan);
  }

  void multiply_in_turn(const Call<D>& call, Matrix<const float> x) const {
    GatedMlpOptions options = options_;
    options.beta = 0;
    for_each_chosen([&](const MlpLayers& mlp, Range rows) {
      call.caller().for_each(rows.size(), [&](Index row, int /*worker*/) {
        for (Index col = 0; col < problem_.inputs; ++col)
          between_(row, col) = x(tokens_[rows.begin + row], col);
      });
      apply_mlp(call, mlp, rows.size(), between_, results_.from(rows.begin, 0), options);
    });
  }

  void add_up(const Call<D>& call, const ExpertsPlan& plan, Matrix<const float> shares,
              Matrix<float> y) const {
    const Index cols = problem_.outputs;
    const auto finish =
        plan.native ? output_kernels<FloatFor<D>>(call.machine.isa).finish : finish_plainly;
    const Workers workers = call.workers(volume(rows_, cols)).at_most(plan.threads);
    workers.for_each(problem_.tokens, [&](Index token, int /*worker*/) {
      const Index* const places = places_ + token * problem_.slots;
      const Matrix<float> sum = results_.from(problem_.slots > 0 ? places[0] : token, 0);
      bool started = false;
      for (Index slot = 0; slot < problem_.slots; ++slot) {
        if (places[slot] >= starts_[problem_.experts]) continue;  // it is skipped
        // The rows lie far apart, and are too short for the hardware's prefetcher.
        if (places + slot + 1 < places_ + rows_) prefetch_run(&results_(places[slot + 1], 0), cols);
        const float beta = std::exchange(started, true) ? 1 : 0;
        finish(results_.from(places[slot], 0), {shares(token, slot), beta, sum}, sum, 1, cols);
      }
      if (!started) set_to_zero(sum, 1, cols);
      const Matrix<float> to = y.from(token, 0);
      (y.col == 1 ? finish : finish_plainly)(sum, {1, options_.beta, to}, to, 1, cols);
    });
  }

 private:
  static void finish_plainly(Matrix<const float> sums, const Epilogue<float>& epilogue,
                             Matrix<float> c, Index /*one row*/, Index cols) {
    for (Index col = 0; col < cols; ++col) c(0, col) = epilogue(sums(0, col), 0, col);
  }

  template <class Body>
  void for_each_chosen(const Body& body) const {
    for (Index expert = 0; expert < problem_.experts; ++expert) {
      const Range rows{starts_[expert], starts_[expert + 1]};
      if (!rows.empty()) body(MlpLayers(experts_[expert]), rows);
    }
  }

  ExpertsProblem problem_;
  std::span<const Mlp> experts_;
  const GatedMlpOptions& options_;
  Index rows_;
  Index* starts_;  ///< each expert's first row
  Index* tokens_;  ///< each row's token
  Index* places_;  ///< the row of each slot of each token
  GroupMember* members_;
  Gate<float>* gates_;
  Matrix<float> between_;  ///< the gated rows, or a copy of an expert's rows of x
  Matrix<float> results_;
};

template <class D, class Mlp>
void run_experts(const Call<D>& call, const View<const float, 2>& x, std::span<const Mlp> experts,
                 const Routing& routing, const View<float, 2>& y, const GatedMlpOptions& options) {
  const CallLog log(call);
  const char* const op = "mixture_of_experts";
  ExpertsProblem problem{x.extent(0), routing.chosen.extent(1), std::ssize(experts), x.extent(1), 0,
                         y.extent(1)};
  MlpFacts facts;
  for (Index expert = 0; expert < problem.experts; ++expert) {
    const MlpLayers mlp(experts[expert]);
    if (expert == 0) {
      problem.inner = mlp.inner();
      problem.outputs = mlp.down.weights.n;
      problem.type = mlp.type();
    }
    check_layers(op, call.config(), mlp, {problem.inputs, problem.inner, problem.outputs}, y,
                 "expert ", expert, "'s ");
    facts.alike &= mlp.are_alike() && mlp.down.weights.parts.size() == 1;
  }
  check_mlp_call<Mlp>(op, x, y, problem.outputs, options);
  check_routing(op, routing, problem.experts, y);

  const ExpertsPlan plan = call.plan(problem, facts);
  if (!y.empty()) {
    using Steps = ExpertSteps<D, Mlp>;
    const auto carve = [&](Carver& carver, Index tokens) {
      ExpertsProblem slice = problem;
      slice.tokens = tokens;
      return Steps(carver, slice, plan.paired, experts, options);
    };
    run_steps(call, plan, problem.tokens, 1, carve,
              [&](const Call<D>& for_steps, const Steps& steps, Range tokens) {
                const Matrix<const float> from = matrix_of(x).from(tokens.begin, 0);
                steps.sort(matrix_of(routing.chosen).from(tokens.begin, 0));
                constexpr PathSet paths = Call<D>::paths(OpKind::Matmul, low_precision_paths);
                if constexpr (paths.simd || paths.tiled) {
                  if (plan.paired) steps.multiply_in_groups(for_steps, plan, from);
                }
                if (!plan.paired) steps.multiply_in_turn(for_steps, from);
                steps.add_up(for_steps, plan, matrix_of(routing.shares).from(tokens.begin, 0),
                             matrix_of(y).from(tokens.begin, 0));
              });
  }
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
