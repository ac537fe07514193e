// The weights of a BERT encoder, read from a model folder and packed for matmul.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "support/model_config.hpp"
#include "support/safetensors.hpp"

namespace examples::minilm {

namespace kd = kdispatch;

struct Linear {
  kd::PackedWeights<float> weights;
  std::vector<float> bias;
};

struct Norm {
  std::vector<float> gamma;
  std::vector<float> beta;
};

struct Layer {
  Linear query_key_value;
  Linear attention_output;
  Norm attention_norm;
  Linear up;
  Linear down;
  Norm output_norm;
};

struct Weights {
  std::int64_t width = 0;
  std::int64_t inner_width = 0;
  std::int64_t heads = 0;
  std::int64_t vocabulary = 0;
  std::int64_t max_tokens = 0;
  float epsilon = 0;

  std::vector<float> words;      // [vocabulary, width]
  std::vector<float> positions;  // [max_tokens, width]
  std::vector<float> segments;   // [segments, width]; a lone sentence is all of the first
  Norm embedding_norm;
  std::vector<Layer> layers;
};

/// Joins the named layers, which share an input, into one with all their outputs.
inline Linear read_linear(Safetensors& file, std::initializer_list<std::string> names,
                          std::int64_t inputs, std::int64_t outputs) {
  std::vector<float> weights;
  std::vector<float> bias;
  for (const std::string& name : names) {
    const auto more_weights = file.read(name + ".weight", {outputs, inputs});
    const auto more_bias = file.read(name + ".bias", {outputs});
    weights.insert(weights.end(), more_weights.begin(), more_weights.end());
    bias.insert(bias.end(), more_bias.begin(), more_bias.end());
  }
  auto packed =
      kd::pack_weights(kd::view(std::as_const(weights), {bias.size(), inputs}).transposed());
  return {std::move(packed), std::move(bias)};
}

inline Norm read_norm(Safetensors& file, const std::string& name, std::int64_t width) {
  return {file.read(name + ".weight", {width}), file.read(name + ".bias", {width})};
}

inline Layer read_layer(Safetensors& file, const std::string& prefix, std::int64_t width,
                        std::int64_t inner_width) {
  const std::string self = prefix + "attention.self.";
  return {read_linear(file, {self + "query", self + "key", self + "value"}, width, width),
          read_linear(file, {prefix + "attention.output.dense"}, width, width),
          read_norm(file, prefix + "attention.output.LayerNorm", width),
          read_linear(file, {prefix + "intermediate.dense"}, width, inner_width),
          read_linear(file, {prefix + "output.dense"}, inner_width, width),
          read_norm(file, prefix + "output.LayerNorm", width)};
}

/// Reads config.json and model.safetensors in `folder`.
inline Weights read_weights(const std::filesystem::path& folder) {
  const ModelConfig config(folder);
  config.require("model_type", "bert");
  config.require("hidden_act", "gelu");
  if (config.is_set("position_embedding_type")) {
    config.require("position_embedding_type", "absolute");
  }

  Weights model;
  model.width = config.size("hidden_size");
  model.inner_width = config.size("intermediate_size");
  model.heads = config.size("num_attention_heads");
  model.vocabulary = config.size("vocab_size");
  model.max_tokens = config.size("max_position_embeddings");
  model.epsilon = config.not_negative("layer_norm_eps");
  if (model.width % model.heads != 0) config.fail("num_attention_heads must divide hidden_size");

  Safetensors file(folder / "model.safetensors");
  const auto read_table = [&](const std::string& name, std::int64_t rows) {
    return file.read("embeddings." + name + "_embeddings.weight", {rows, model.width});
  };
  model.words = read_table("word", model.vocabulary);
  model.positions = read_table("position", model.max_tokens);
  model.segments = read_table("token_type", config.size("type_vocab_size"));
  model.embedding_norm = read_norm(file, "embeddings.LayerNorm", model.width);
  for (std::int64_t layer = 0; layer < config.size("num_hidden_layers"); ++layer) {
    const std::string prefix = "encoder.layer." + std::to_string(layer) + ".";
    model.layers.push_back(read_layer(file, prefix, model.width, model.inner_width));
  }
  return model;
}

}  // namespace examples::minilm
