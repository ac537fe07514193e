// What a model's settings mean for its forward pass. They have the names of config.json.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>

#include "generate/model.hpp"
#include "support/model_config.hpp"

namespace examples::generate {

inline void read_yarn(const ModelConfig& rope, float base, Model& model) {
  for (const char* key : {"mscale", "mscale_all_dim"}) {
    if (rope.is_set(key)) rope.fail(std::string(key) + " is set, and is not supported");
  }
  kd::YarnScaling yarn{rope.positive("factor"), rope.positive("original_max_position_embeddings")};
  if (rope.is_set("beta_fast")) yarn.beta_fast = rope.positive("beta_fast");
  if (rope.is_set("beta_slow")) yarn.beta_slow = rope.positive("beta_slow");
  yarn.truncate = !rope.is_false("truncate");
  model.frequencies = kd::rope_frequencies(model.head_width, base, yarn);
  model.rope.magnitude =
      rope.is_set("attention_factor") ? rope.positive("attention_factor") : yarn.magnitude();
}

/// transformers 5 writes `rope_parameters`; before it, `rope_theta` stood beside `rope_scaling`.
inline void read_rope(const ModelConfig& config, Model& model) try {
  const char* const key = config.is_set("rope_parameters") ? "rope_parameters" : "rope_scaling";
  const ModelConfig rope = config.is_set(key) ? config.section(key) : config;
  const float base = (rope.is_set("rope_theta") ? rope : config).positive("rope_theta");
  model.frequencies = kd::rope_frequencies(model.head_width, base);
  if (!config.is_set(key)) return;

  const std::string type = rope.text(rope.is_set("type") ? "type" : "rope_type");
  if (type == "llama3") {
    const kd::Llama3Scaling llama3{
        rope.positive("factor"), rope.positive("original_max_position_embeddings"),
        rope.positive("low_freq_factor"), rope.positive("high_freq_factor")};
    model.frequencies = kd::rope_frequencies(model.head_width, base, llama3);
  } else if (type == "yarn") {
    read_yarn(rope, base, model);
  } else if (type == "linear") {
    for (float& frequency : model.frequencies) frequency /= rope.positive("factor");
  } else if (type != "default") {
    rope.fail("the type is \"" + type + "\", expected default, linear, llama3 or yarn");
  }
} catch (const kd::Error& error) {
  config.fail(error.what());
}

/// Granite adds each block's output times `residual`. We keep the hidden state divided by that
/// instead, so that blocks add to it as they are. Only norms read it, and they undo any scale that
/// their epsilon shares.
inline void read_multipliers(const ModelConfig& config, Model& model) {
  const auto multiplier = [&](const char* key) {
    return config.is_set(key) ? config.positive(key) : 1;
  };
  const float residual = multiplier("residual_multiplier");
  model.embedding_scale = multiplier("embedding_multiplier") / residual;
  model.epsilon /= residual * residual;
  model.attention_scale = multiplier("attention_multiplier");
  model.logit_scale = 1 / multiplier("logits_scaling");
  if (!std::isnormal(model.embedding_scale) || !std::isfinite(model.epsilon)) {
    config.fail("residual_multiplier is out of range, beside embedding_multiplier and the epsilon");
  }
}

/// Returns a model that lacks only its frequencies and tensors.
inline Model read_settings(const ModelConfig& config) {
  const std::string type = config.text("model_type");
  if (type != "llama" && type != "granitemoe" && type != "qwen2" && type != "qwen3") {
    config.fail("model_type is \"" + type + "\", expected llama, granitemoe, qwen2 or qwen3");
  }
  config.require("hidden_act", "silu");
  for (const char* feature :
       {"attention_bias", "mlp_bias", "rope_interleaved", "use_sliding_window"}) {
    if (config.is_set(feature)) config.fail(std::string(feature) + " is set, and is not supported");
  }
  const auto size_or = [&](const char* key, std::int64_t usual) {
    return config.is_set(key) ? config.size(key) : usual;
  };

  Model model;
  model.width = config.size("hidden_size");
  model.inner_width = config.size("intermediate_size");
  model.heads = config.size("num_attention_heads");
  model.kv_heads = size_or("num_key_value_heads", model.heads);
  model.head_width = size_or("head_dim", model.width / model.heads);
  model.vocabulary = config.size("vocab_size");
  model.max_tokens = config.size("max_position_embeddings");
  model.experts = size_or("num_local_experts", 0);
  model.experts_per_token = model.experts > 0 ? config.size("num_experts_per_tok") : 0;
  model.has_bias = type == "qwen2";
  model.has_head_norms = type == "qwen3";
  model.epsilon = config.not_negative("rms_norm_eps");
  if (type == "granitemoe") read_multipliers(config, model);

  if (!config.is_set("head_dim") && model.width % model.heads != 0) {
    config.fail("num_attention_heads must divide hidden_size");
  }
  if (model.head_width > model.width) config.fail("head_dim must not exceed hidden_size");
  if (config.is_set("rotary_dim")) config.require("rotary_dim", model.head_width);
  if (model.heads % model.kv_heads != 0) {
    config.fail("num_key_value_heads must divide num_attention_heads");
  }
  if (model.experts_per_token > model.experts) {
    config.fail("num_experts_per_tok must not exceed num_local_experts");
  }
  return model;
}

}  // namespace examples::generate
