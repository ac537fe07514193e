// The weights of a Llama decoder, read from a model folder and packed for matmul.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "generate/linear.hpp"
#include "support/model_config.hpp"
#include "support/safetensors.hpp"

namespace examples::generate {

struct Layer {
  std::vector<float> attention_norm;
  Linear query_key_value;
  Linear attention_output;
  std::vector<float> feed_forward_norm;
  Linear gate;
  Linear up;
  Linear down;
};

struct Weights {
  Precision precision = Precision::F32;
  std::int64_t width = 0;
  std::int64_t inner_width = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_width = 0;
  std::int64_t vocabulary = 0;
  std::int64_t max_tokens = 0;
  float epsilon = 0;

  std::vector<float> frequencies;
  Linear words;
  std::vector<Layer> layers;
  std::vector<float> output_norm;
  Linear output;
};

inline Layer read_layer(Safetensors& file, const std::string& prefix, const Weights& model) {
  const auto read = [&](const std::string& name, const Safetensors::Shape& shape) {
    return file.read(prefix + name + ".weight", shape);
  };
  const auto pack = [&](const std::vector<float>& rows, std::int64_t inputs) {
    return Linear(rows, inputs, model.precision);
  };
  const std::int64_t width = model.width;
  const std::int64_t inner_width = model.inner_width;
  std::vector<float> query_key_value = read("self_attn.q_proj", {width, width});
  for (const char* name : {"self_attn.k_proj", "self_attn.v_proj"}) {
    const std::vector<float> more = read(name, {model.kv_heads * model.head_width, width});
    query_key_value.insert(query_key_value.end(), more.begin(), more.end());
  }
  return {read("input_layernorm", {width}),
          pack(query_key_value, width),
          pack(read("self_attn.o_proj", {width, width}), width),
          read("post_attention_layernorm", {width}),
          pack(read("mlp.gate_proj", {inner_width, width}), width),
          pack(read("mlp.up_proj", {inner_width, width}), width),
          pack(read("mlp.down_proj", {width, inner_width}), inner_width)};
}

/// Reads config.json and model.safetensors in `folder`.
inline Weights read_weights(const std::filesystem::path& folder, Precision precision) {
  const ModelConfig config(folder);
  config.require("model_type", "llama");
  config.require("hidden_act", "silu");
  for (const char* feature : {"attention_bias", "mlp_bias", "rope_scaling", "rope_interleaved"}) {
    if (config.is_set(feature)) config.fail(std::string(feature) + " is set, and is not supported");
  }

  Weights model;
  model.precision = precision;
  model.width = config.size("hidden_size");
  model.inner_width = config.size("intermediate_size");
  model.heads = config.size("num_attention_heads");
  model.kv_heads = config.size("num_key_value_heads");
  model.head_width = model.width / model.heads;
  model.vocabulary = config.size("vocab_size");
  model.max_tokens = config.size("max_position_embeddings");
  model.epsilon = config.number("rms_norm_eps");
  if (model.width % model.heads != 0) config.fail("num_attention_heads must divide hidden_size");
  model.frequencies = kd::rope_frequencies(model.head_width, config.number("rope_theta"));

  Safetensors file(folder / "model.safetensors");
  const Safetensors::Shape table{model.vocabulary, model.width};
  model.words = Linear(file.read("model.embed_tokens.weight", table), model.width, precision);
  for (std::int64_t layer = 0; layer < config.size("num_hidden_layers"); ++layer) {
    model.layers.push_back(read_layer(file, "model.layers." + std::to_string(layer) + ".", model));
  }
  model.output_norm = file.read("model.norm.weight", {model.width});
  model.output = config.is_set("tie_word_embeddings")
                     ? model.words
                     : Linear(file.read("lm_head.weight", table), model.width, precision);
  return model;
}

}  // namespace examples::generate
