// A layer of softmax attention, over the whole sequence or over a sliding window.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstdint>
#include <string>
#include <vector>

#include "generate/rope.hpp"
#include "generate/step.hpp"
#include "generate/tensors.hpp"

namespace examples::generate {

struct AttentionLayer {
  /// out = attention(in) + beta * out
  void run(const Step& step, Rows in, Rows out, float beta) const {
    const Settings& model = step.model;
    const kd::AttentionBlockOptions options{
        .heads = model.heads,
        .kv_heads = model.kv_heads,
        .qkv_bias = if_any(query_key_value_bias),
        .frequencies = if_any(rope.frequencies),
        .rope = rope.options,
        .sdpa = {.scale = model.attention_scale,
                 .causal = kd::Causal::BottomRight,
                 .window = window,
                 .q_offsets = step.offsets,
                 .quantize_activations = step.cache.has_8_bits()},
        .beta = beta,
        .quantize_activations = model.quantize_activations,
        .q_norm = if_any(query_norm),
        .k_norm = if_any(key_norm),
        .norm_epsilon = model.inner_epsilon,
        .output_gate = model.has_output_gate ? kd::OutputGate::AfterEachQ : kd::OutputGate::None};
    step.cache.with_layer(index, step.lengths, step.page_table, [&](const auto& cache) {
      kd::attention_block(step.dispatcher, in, query_key_value, output, cache, out, options);
    });
  }

  std::int64_t index = 0;   ///< among the layers of attention
  std::int64_t window = 0;  ///< 0 for the whole sequence
  Rope rope{};
  kd::Weights query_key_value{};
  std::vector<float> query_key_value_bias{};    ///< may be empty
  std::vector<float> query_norm{}, key_norm{};  ///< for each head; may be empty
  kd::Weights output{};
};

/// Leaves the window and the rope to the caller.
inline AttentionLayer read_attention(Tensors& tensors, const Name& prefix, const Settings& model,
                                     std::int64_t index) {
  AttentionLayer layer{.index = index};
  // A file may hold each of the three in another format.
  std::vector<kd::Weights> projections;
  for (const std::string part : {"q", "k", "v"}) {
    const Name name = prefix + Name{"self_attn." + part + "_proj", "attn_" + part};
    const std::int64_t heads =
        part == "q" ? model.heads * (model.has_output_gate ? 2 : 1) : model.kv_heads;
    const std::int64_t outputs = heads * model.head_width;
    projections.push_back(
        tensors.matrix(name + Name{".weight", ".weight"}, {outputs, model.width}));
    if (!model.has_bias) continue;
    const std::vector<float> bias = tensors.values(name + Name{".bias", ".bias"}, {outputs});
    layer.query_key_value_bias.insert(layer.query_key_value_bias.end(), bias.begin(), bias.end());
  }
  layer.query_key_value = kd::join_outputs(projections);

  const auto norm = [&](const std::string& part) {
    const Name name{"self_attn." + part + "_norm.weight", "attn_" + part + "_norm.weight"};
    return tensors.gamma(prefix + name, model.head_width, model);
  };
  if (model.has_head_norms) {
    layer.query_norm = norm("q");
    layer.key_norm = norm("k");
  }
  layer.output = tensors.matrix(prefix + Name{"self_attn.o_proj.weight", "attn_output.weight"},
                                {model.width, model.heads * model.head_width});
  return layer;
}

}  // namespace examples::generate
