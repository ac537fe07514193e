// Which tensors a model has, under their names in a folder and in a GGUF file.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "generate/model.hpp"
#include "generate/settings.hpp"
#include "support/model_config.hpp"

namespace examples::generate {

struct Name {
  std::string in_folder;
  std::string in_gguf;

  Name operator+(const Name& rest) const {
    return {in_folder + rest.in_folder, in_gguf + rest.in_gguf};
  }
};

inline const Name words_name{"model.embed_tokens.weight", "token_embd.weight"};
inline const Name output_name{"lm_head.weight", "output.weight"};

/// Each call checks that the tensor has the shape that is asked for.
class Tensors {
 public:
  virtual ~Tensors() = default;
  virtual std::vector<float> vector(const Name& name, std::int64_t size) = 0;
  virtual kd::Weights matrix(const Name& name, std::int64_t outputs, std::int64_t inputs) = 0;
  /// Reads the layer's router and experts, which the two kinds of file stack in different ways.
  virtual void read_experts(const Name& prefix, const Model& model, Layer& layer) = 0;
  /// Names the one matrix that is both the embedding and the output layer, if they are tied.
  virtual std::optional<Name> tied_table(const ModelConfig& config, const Model& model) = 0;
};

inline void read_attention(Tensors& tensors, const Name& prefix, const Model& model, Layer& layer) {
  layer.attention_norm =
      tensors.vector(prefix + Name{"input_layernorm.weight", "attn_norm.weight"}, model.width);

  // A file may hold each of the three in another format.
  std::vector<kd::Weights> projections;
  for (const std::string part : {"q", "k", "v"}) {
    const Name name = prefix + Name{"self_attn." + part + "_proj", "attn_" + part};
    const std::int64_t outputs = (part == "q" ? model.heads : model.kv_heads) * model.head_width;
    projections.push_back(tensors.matrix(name + Name{".weight", ".weight"}, outputs, model.width));
    if (!model.has_bias) continue;
    const std::vector<float> bias = tensors.vector(name + Name{".bias", ".bias"}, outputs);
    layer.query_key_value_bias.insert(layer.query_key_value_bias.end(), bias.begin(), bias.end());
  }
  layer.query_key_value = kd::join_outputs(projections);

  if (model.has_head_norms) {
    layer.query_norm = tensors.vector(
        prefix + Name{"self_attn.q_norm.weight", "attn_q_norm.weight"}, model.head_width);
    layer.key_norm = tensors.vector(prefix + Name{"self_attn.k_norm.weight", "attn_k_norm.weight"},
                                    model.head_width);
  }
  layer.attention_output =
      tensors.matrix(prefix + Name{"self_attn.o_proj.weight", "attn_output.weight"}, model.width,
                     model.heads * model.head_width);
}

inline void read_feed_forward(Tensors& tensors, const Name& prefix, const Model& model,
                              Layer& layer) {
  layer.feed_forward_norm = tensors.vector(
      prefix + Name{"post_attention_layernorm.weight", "ffn_norm.weight"}, model.width);
  if (model.experts > 0) return tensors.read_experts(prefix, model, layer);

  const auto name = [&](const std::string& part) {
    return prefix + Name{"mlp." + part + "_proj.weight", "ffn_" + part + ".weight"};
  };
  layer.mlps.push_back({.gate = tensors.matrix(name("gate"), model.inner_width, model.width),
                        .up = tensors.matrix(name("up"), model.inner_width, model.width),
                        .down = tensors.matrix(name("down"), model.width, model.inner_width)});
}

inline void check_frequencies(const ModelConfig& config, const Model& model) {
  for (const float frequency : model.frequencies) {
    if (!std::isfinite(frequency)) config.fail("a frequency of the rope is not finite");
  }
}

inline Model read_model(const ModelConfig& config, Tensors& tensors) {
  Model model = read_settings(config);

  // A tensor is in memory twice while it is read, so the largest go first.
  const auto table = [&](const Name& name) {
    return tensors.matrix(name, model.vocabulary, model.width);
  };
  const std::optional<Name> tied = tensors.tied_table(config, model);
  model.words = table(tied.value_or(words_name));
  model.output = tied ? model.words : table(output_name);
  model.output_norm = tensors.vector({"model.norm.weight", "output_norm.weight"}, model.width);

  for (std::int64_t index = 0; index < config.size("num_hidden_layers"); ++index) {
    const std::string number = std::to_string(index) + ".";
    const Name prefix{"model.layers." + number, "blk." + number};
    Layer& layer = model.layers.emplace_back();
    read_attention(tensors, prefix, model, layer);
    read_feed_forward(tensors, prefix, model, layer);
  }

  // Only now have the tensors confirmed the width of a head, which is what the rope allocates.
  read_rope(config, model);
  check_frequencies(config, model);
  return model;
}

}  // namespace examples::generate
