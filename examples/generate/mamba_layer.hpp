// A layer of Mamba-2, as in Granite 4. It is linear attention whose keys are Mamba's B, whose
// queries are its C, and whose values are x times the time step.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstdint>
#include <vector>

#include "generate/recurrence.hpp"

namespace examples::generate {

struct MambaLayer {
  /// out = layer(in) + beta * out
  void run(const Step& step, Rows in, Rows out, float beta) const {
    const auto& on = step.dispatcher;
    const RecurrentSizes& sizes = step.model.recurrent;
    const std::int64_t tokens = in.extent(1);
    const Rows projected = rows_in(step.workspace.floats[0], tokens, input.extent(1));
    const Rows v = rows_in(step.workspace.floats[1], tokens, sizes.values());
    const Rows mixed = rows_in(step.workspace.floats[2], tokens, sizes.values());
    step.project(in, input, projected);
    ColumnCutter next{projected};
    const Rows gate = next(sizes.values()), x = next(sizes.values());
    const Rows k = next(sizes.keys()), q = next(sizes.keys()), time_steps = next(sizes.heads);

    recurrence.convolve(step, projected.slice(2, sizes.values(), sizes.channels()));
    recurrence.make_time_steps(step, time_steps);
    const auto x_heads = heads_of(x, sizes.heads);
    kd::multiply(on, x_heads, heads_of(time_steps, sizes.heads), heads_of(v, sizes.heads));
    recurrence.attend(step, q, k, v, time_steps, mixed, {.scale = 1});
    kd::multiply(on, x_heads, kd::view(skips, {sizes.heads, 1, 1}), x_heads);
    kd::add(on, mixed, x, mixed);

    Recurrence::apply_gate(step, gate, mixed);
    const std::int64_t group_width = sizes.values() / sizes.key_heads;
    const auto groups = mixed.reshaped({tokens, sizes.key_heads, group_width});
    kd::rms_norm(on, groups, kd::view(norm, {sizes.key_heads, group_width}), groups,
                 {.epsilon = step.model.inner_epsilon});
    step.project(mixed, output, out, beta);
  }

  kd::Weights input;  ///< to the gate, x, the keys, the queries and the time steps
  Recurrence recurrence;
  std::vector<float> skips;  ///< Mamba's D: how much of x each head passes on directly
  std::vector<float> norm;
  kd::Weights output;
};

inline MambaLayer read_mamba(Tensors& tensors, const Name& layer, const Settings& model,
                             std::int64_t index) {
  const RecurrentSizes& sizes = model.recurrent;
  const Name prefix = layer + Name{"mamba.", ""};
  const Shape norm = tensors.is_gguf() ? Shape{sizes.key_heads, sizes.values() / sizes.key_heads}
                                       : Shape{sizes.values()};
  return {tensors.matrix(prefix + Name{"in_proj.weight", "ssm_in.weight"},
                         {sizes.values() + sizes.channels() + sizes.heads, model.width}),
          read_recurrence(tensors, prefix, sizes, index),
          tensors.values(prefix + Name{"D", "ssm_d"}, {sizes.heads}),
          tensors.values(prefix + Name{"norm.weight", "ssm_norm.weight"}, norm),
          tensors.matrix(prefix + Name{"out_proj.weight", "ssm_out.weight"},
                         {model.width, sizes.values()})};
}

}  // namespace examples::generate
