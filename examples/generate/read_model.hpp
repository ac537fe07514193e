// Reads a model's layers, by the kinds that its settings list.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "generate/model.hpp"
#include "generate/read_feed_forward.hpp"
#include "generate/tensors.hpp"

namespace examples::generate {

inline Mixer read_mixer(const ModelConfig& config, Tensors& tensors, const Name& prefix,
                        const std::string& kind, Model& model) {
  if (kind == "gated_delta" || kind == "mamba") {
    if (model.recurrent.heads == 0) config.fail("the sizes of the recurrent layers are missing");
    if (kind == "mamba") return read_mamba(tensors, prefix, model, model.counts.recurrent++);
    return read_gated_delta(tensors, prefix, model, model.counts.recurrent++);
  }
  if (kind != "full_attention" && kind != "sliding_attention")
    config.fail("a layer is of the type " + brief(kind) + ", which is not supported");
  AttentionLayer layer = read_attention(tensors, prefix, model, model.counts.attention++);
  if (kind == "sliding_attention") layer.window = config.size("sliding_window");
  return layer;
}

inline Layer read_layer(const ModelConfig& config, Tensors& tensors, std::int64_t index,
                        Model& model) {
  const std::string number = std::to_string(index) + ".";
  const Name prefix{"model.layers." + number, "blk." + number};
  const auto gamma = [&](const std::string& in_folder, const std::string& in_gguf) {
    return tensors.gamma(prefix + Name{in_folder + "_layernorm.weight", in_gguf + "_norm.weight"},
                         model.width, model);
  };
  const std::string type = config.text("model_type");
  const std::string kind =
      config.is_set("layer_types") ? config.text("layer_types", index) : "full_attention";
  // Not in braces: after a throw inside them, GCC 12 destroys a nested aggregate twice.
  Layer layer;
  layer.mixer_norms.input = gamma("input", "attn");
  layer.mixer = read_mixer(config, tensors, prefix, kind, model);
  if (model.has_output_norms) {
    layer.mixer_norms.output = gamma("post_attention", "post_attention");
    layer.feed_forward_norms = {gamma("pre_feedforward", "ffn"),
                                gamma("post_feedforward", "post_ffw")};
  } else {
    layer.feed_forward_norms.input =
        gamma("post_attention", type == "qwen3_5" ? "post_attention" : "ffn");
  }
  layer.feed_forward = read_feed_forward(tensors, prefix, model, type.starts_with("granite"));
  return layer;
}

/// It comes after the layers, whose tensors confirm the width of a head, which a rope allocates.
inline void read_ropes(const ModelConfig& config, Tensors& tensors, Model& model) {
  if (model.counts.attention == 0 || config.is_false("has_rope")) return;
  std::vector<float> divisors;
  if (const Name name{"", "rope_freqs.weight"}; tensors.is_gguf() && tensors.has(name))
    divisors = tensors.values(name, {model.head_width / 2});
  std::map<std::string, Rope> ropes;
  for (Layer& layer : model.layers) {
    if (auto* const attention = std::get_if<AttentionLayer>(&layer.mixer)) {
      const char* const key = attention->window > 0 ? "sliding_rope_parameters" : "rope_parameters";
      if (!ropes.contains(key)) ropes[key] = read_rope(config, key, model, divisors);
      attention->rope = ropes.at(key);
    }
  }
}

inline Model read_model(const ModelConfig& config, Tensors& tensors) {
  Model model{read_settings(config)};

  // A tensor is in memory twice while it is read, so the largest go first.
  const auto table = [&](const Name& name) {
    return tensors.matrix(name, {model.vocabulary, model.width});
  };
  const std::optional<Name> tied = tensors.tied_table(config, model);
  model.words = table(tied.value_or(words_name));
  model.output = tied ? model.words : table(output_name);
  model.output_norm =
      tensors.gamma({"model.norm.weight", "output_norm.weight"}, model.width, model);
  for (std::int64_t index = 0; index < config.size("num_hidden_layers"); ++index)
    model.layers.push_back(read_layer(config, tensors, index, model));
  read_ropes(config, tensors, model);
  return model;
}

}  // namespace examples::generate
