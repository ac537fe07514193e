// The second half of a layer: an MLP, or experts with perhaps a shared MLP beside them.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstdint>
#include <optional>
#include <vector>

#include "generate/step.hpp"

namespace examples::generate {

struct FeedForward {
  /// out = feed_forward(in) + beta * out
  void run(const Step& step, Rows in, Rows out, float beta) const {
    const auto& on = step.dispatcher;
    kd::GatedMlpOptions options{.beta = beta,
                                .activation = step.model.activation,
                                .quantize_activations = step.model.quantize_activations};
    if (!experts.empty()) {
      run_experts(step, in.select(0, 0), out.select(0, 0), options);
      options.beta = 1;
    }
    if (!mlp) return;
    if (!mlp_share) return kd::gated_mlp(on, in, *mlp, out, options);
    const Rows share = rows_in(step.workspace.floats[0], in.extent(1), 1);
    const Rows shared = rows_in(step.workspace.floats[1], in.extent(1), out.extent(2));
    options.beta = 0;
    kd::gated_mlp(on, in, *mlp, shared, options);
    kd::matmul(on, in, *mlp_share, share, {.activation = kd::Activation::Sigmoid});
    kd::multiply(on, shared, share, shared);
    kd::add(on, out, shared, out);
  }

  /// Each token goes to the experts that score highest, and their shares add up to 1.
  void run_experts(const Step& step, kd::View<float, 2> in, kd::View<float, 2> out,
                   const kd::GatedMlpOptions& options) const {
    const auto scores = matrix(step.workspace.floats[0], in.extent(0), step.model.experts);
    const auto shares =
        matrix(step.workspace.floats[1], in.extent(0), step.model.experts_per_token);
    step.workspace.integers.resize(shares.size());
    const auto chosen = kd::view(step.workspace.integers, shares.extents());
    kd::matmul(step.dispatcher, in, router, scores);
    kd::top_k(step.dispatcher, scores, shares, chosen);
    kd::softmax(step.dispatcher, shares, shares);
    kd::mixture_of_experts(step.dispatcher, in, experts, chosen, shares, out, options);
  }

  std::vector<kd::GatedMlp> experts;
  kd::Weights router;
  std::optional<kd::GatedMlp> mlp;       ///< which every token goes through
  std::optional<kd::Weights> mlp_share;  ///< beside experts: its sigmoid multiplies that MLP
};

}  // namespace examples::generate
