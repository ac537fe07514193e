// A layer of Gated DeltaNet, as in Qwen 3.5.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstdint>
#include <vector>

#include "generate/recurrence.hpp"

namespace examples::generate {

struct GatedDeltaLayer {
  /// out = layer(in) + beta * out
  void run(const Step& step, Rows in, Rows out, float beta) const {
    const auto& on = step.dispatcher;
    const RecurrentSizes& sizes = step.model.recurrent;
    const Rows projected = rows_in(step.workspace.floats[0], in.extent(1), input.extent(1));
    const Rows mixed = rows_in(step.workspace.floats[1], in.extent(1), sizes.values());
    step.project(in, input, projected);
    ColumnCutter next{projected};
    const Rows q = next(sizes.keys()), k = next(sizes.keys()), v = next(sizes.values());
    const Rows gate = next(sizes.values()), betas = next(sizes.heads),
               time_steps = next(sizes.heads);

    recurrence.convolve(step, projected.slice(2, 0, sizes.channels()));
    recurrence.make_time_steps(step, time_steps);
    kd::activate(on, betas, betas, kd::Activation::Sigmoid);
    recurrence.attend(
        step, q, k, v, time_steps, mixed,
        {.beta = betas.transposed(), .normalize = true, .interleaved_heads = interleaved_heads});

    const auto each_head = mixed.reshaped({in.extent(1), sizes.heads, sizes.value_width});
    kd::rms_norm(on, each_head, all_of(norm), each_head, {.epsilon = step.model.inner_epsilon});
    Recurrence::apply_gate(step, gate, mixed);
    step.project(mixed, output, out, beta);
  }

  kd::Weights input;  ///< to the queries, keys, values, gate, betas and time steps
  Recurrence recurrence;
  bool interleaved_heads = false;  ///< as GGUF files order the heads of the values
  std::vector<float> norm;
  kd::Weights output;
};

inline GatedDeltaLayer read_gated_delta(Tensors& tensors, const Name& layer, const Settings& model,
                                        std::int64_t index) {
  const RecurrentSizes& sizes = model.recurrent;
  const Name prefix = layer + Name{"linear_attn.", ""};
  const auto read = [&](const Name& name, const Stack& stack) {
    return tensors.matrix(prefix + name + Name{".weight", ".weight"}, stack);
  };
  // Newer GGUF files join each of these two pairs.
  const auto read_pair = [&](const char* joined, const Name& first, const Name& second, Stack one,
                             Stack other) {
    if (tensors.is_gguf() && tensors.has(prefix + Name{"", joined} + Name{"", ".weight"}))
      return read({"", joined}, {one.outputs + other.outputs, one.inputs});
    const kd::Weights left = read(first, one);
    return kd::join_outputs({left, read(second, other)});
  };
  const Stack for_heads{.outputs = sizes.heads, .inputs = model.width, .is_exact = true};
  return {kd::join_outputs(
              {read_pair("attn_qkv_gate", {"in_proj_qkv", "attn_qkv"}, {"in_proj_z", "attn_gate"},
                         {sizes.channels(), model.width}, {sizes.values(), model.width}),
               read_pair("ssm_beta_alpha", {"in_proj_b", "ssm_beta"}, {"in_proj_a", "ssm_alpha"},
                         for_heads, for_heads)}),
          read_recurrence(tensors, prefix, sizes, index), tensors.is_gguf(),
          tensors.values(prefix + Name{"norm.weight", "ssm_norm.weight"}, {sizes.value_width}),
          read({"out_proj", "ssm_out"}, {model.width, sizes.values()})};
}

}  // namespace examples::generate
