// What a model's settings mean for its forward pass. Python has filled in their defaults.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "support/model_config.hpp"

namespace examples::generate {

namespace kd = kdispatch;

/// The sizes of a recurrent layer, whose state has `heads` of [key_width, value_width].
struct RecurrentSizes {
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;  ///< of the keys and of the queries
  std::int64_t key_width = 0;
  std::int64_t value_width = 0;
  std::int64_t taps = 1;  ///< of the convolution over the queries, keys and values
  bool needs_filter_bias = false;

  [[nodiscard]] std::int64_t keys() const { return key_heads * key_width; }
  [[nodiscard]] std::int64_t values() const { return heads * value_width; }
  [[nodiscard]] std::int64_t channels() const { return 2 * keys() + values(); }
};

struct Settings {
  std::int64_t width = 0;
  std::int64_t vocabulary = 0;
  std::int64_t max_tokens = 0;
  bool quantize_activations = false;

  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_width = 0;
  std::optional<float> attention_scale;
  bool has_bias = false;
  bool has_head_norms = false;
  bool has_output_gate = false;
  RecurrentSizes recurrent;

  std::int64_t inner_width = 0;
  std::int64_t shared_inner_width = 0;  ///< of an MLP beside the experts, if there is one
  std::int64_t experts = 0;
  std::int64_t experts_per_token = 0;
  kd::Activation activation = kd::Activation::Silu;

  bool has_offset_norms = false;  ///< true if a folder holds gamma - 1
  bool has_output_norms = false;  ///< true if each half of a layer ends in a norm too
  float epsilon = 0;              ///< of the norms of the hidden state
  float inner_epsilon = 0;        ///< of the norms inside a layer
  float embedding_scale = 1;
  float logit_scale = 1;
};

/// Granite adds each block's output times `residual`. We keep the hidden state divided by that
/// instead, so that blocks add to it as they are. Only norms read it, and they undo any scale that
/// their epsilon shares.
inline void read_multipliers(const ModelConfig& config, Settings& model) {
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

inline RecurrentSizes read_recurrent_sizes(const ModelConfig& config) {
  const RecurrentSizes sizes{
      config.size("linear_num_value_heads"), config.size("linear_num_key_heads"),
      config.size("linear_key_head_dim"),    config.size("linear_value_head_dim"),
      config.size("linear_conv_kernel_dim"), config.is_set("conv_bias")};
  if (sizes.heads % sizes.key_heads != 0)
    config.fail("the key heads of a recurrent layer must divide its value heads");
  if (std::max(sizes.keys(), sizes.values()) > std::numeric_limits<int>::max())
    config.fail("the heads of a recurrent layer are too wide");
  return sizes;
}

inline Settings read_settings(const ModelConfig& config) {
  Settings model;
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
  if (config.is_set("shared_intermediate_size"))
    model.shared_inner_width = config.size("shared_intermediate_size");
  if (config.is_set("linear_num_value_heads")) model.recurrent = read_recurrent_sizes(config);
  const std::string type = config.text("model_type");
  model.has_output_gate = type == "qwen3_5";
  model.has_output_norms = type == "gemma3";
  model.has_offset_norms = type == "qwen3_5" || type == "gemma3";
  model.has_head_norms = type == "qwen3" || model.has_offset_norms;
  if (type == "gemma3") model.activation = kd::Activation::GeluTanh;
  model.epsilon = model.inner_epsilon = config.not_negative("rms_norm_eps");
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
