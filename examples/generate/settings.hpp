// What a model's settings mean for its forward pass. Python has filled in their defaults.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>

#include "generate/model.hpp"
#include "support/model_config.hpp"

namespace examples::generate {

inline void read_yarn(const ModelConfig& rope, float base, Model& model) {
  kd::YarnScaling yarn{rope.positive("factor"), rope.positive("original_max_position_embeddings")};
  if (rope.is_set("beta_fast")) yarn.beta_fast = rope.positive("beta_fast");
  if (rope.is_set("beta_slow")) yarn.beta_slow = rope.positive("beta_slow");
  yarn.truncate = !rope.is_false("truncate");
  model.frequencies = kd::rope_frequencies(model.head_width, base, yarn);
  model.rope.magnitude =
      rope.is_set("attention_factor") ? rope.positive("attention_factor") : yarn.magnitude();
}

inline void read_rope(const ModelConfig& config, Model& model) try {
  const ModelConfig rope = config.section("rope_parameters");
  const float base = rope.positive("rope_theta");
  model.frequencies = kd::rope_frequencies(model.head_width, base);

  const std::string type = rope.text("rope_type");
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
  if (config.is_set("attention_multiplier")) {
    model.attention_scale = config.positive("attention_multiplier");
  }
  model.logit_scale = 1 / multiplier("logits_scaling");
  if (!std::isnormal(model.embedding_scale) || !std::isfinite(model.epsilon)) {
    config.fail("residual_multiplier is out of range, beside embedding_multiplier and the epsilon");
  }
}

/// Returns a model that lacks only its frequencies and tensors.
inline Model read_settings(const ModelConfig& config) {
  Model model;
  model.width = config.size("hidden_size");
  model.inner_width = config.size("intermediate_size");
  model.heads = config.size("num_attention_heads");
  model.kv_heads = config.size("num_key_value_heads");
  model.head_width = config.size("head_dim");
  model.vocabulary = config.size("vocab_size");
  model.max_tokens = config.size("max_position_embeddings");
  if (config.is_set("num_local_experts")) {
    model.experts = config.size("num_local_experts");
    model.experts_per_token = config.size("num_experts_per_tok");
  }
  model.has_bias = config.is_set("qkv_bias");
  model.has_head_norms = config.text("model_type") == "qwen3";
  model.epsilon = config.not_negative("rms_norm_eps");
  read_multipliers(config, model);

  if (model.heads % model.kv_heads != 0) {
    config.fail("num_key_value_heads must divide num_attention_heads");
  }
  if (model.experts_per_token > model.experts) {
    config.fail("num_experts_per_tok must not exceed num_local_experts");
  }
  return model;
}

}  // namespace examples::generate
