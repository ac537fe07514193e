// The weights of a BERT encoder, read from a model folder and packed for matmul.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "support/layers.hpp"
#include "support/model_config.hpp"

namespace examples::minilm {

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

  std::vector<float> words;      // [vocabulary, width]
  std::vector<float> positions;  // [max_tokens, width]
  std::vector<float> segments;   // [segments, width]; a lone sentence is all of the first
  Norm embedding_norm;
  std::vector<Layer> layers;
};

inline Layer read_layer(LayerReader& read, const std::string& prefix, std::int64_t width,
                        std::int64_t inner_width) {
  const std::string self = prefix + "attention.self.";
  return {read.joined({{self + "query"}, {self + "key"}, {self + "value"}}, width, width),
          read.linear(prefix + "attention.output.dense", width, width),
          read.norm(prefix + "attention.output.LayerNorm", width),
          read.linear(prefix + "intermediate.dense", width, inner_width),
          read.linear(prefix + "output.dense", inner_width, width),
          read.norm(prefix + "output.LayerNorm", width)};
}

/// Reads config.json and model.safetensors in `folder`, for a dispatcher of that `precision`.
inline Weights read_weights(const std::filesystem::path& folder,
                            kd::Precision precision = kd::Precision::Full) {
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
  if (model.width % model.heads != 0) config.fail("num_attention_heads must divide hidden_size");

  LayerReader read(folder, config.not_negative("layer_norm_eps"), WeightType::F32,
                   {.max_threads = 1, .precision = precision});
  const auto read_table = [&](const std::string& name, std::int64_t rows) {
    return read.tensor("embeddings." + name + "_embeddings.weight", {rows, model.width});
  };
  model.words = read_table("word", model.vocabulary);
  model.positions = read_table("position", model.max_tokens);
  model.segments = read_table("token_type", config.size("type_vocab_size"));
  model.embedding_norm = read.norm("embeddings.LayerNorm", model.width);
  for (std::int64_t layer = 0; layer < config.size("num_hidden_layers"); ++layer) {
    const std::string prefix = "encoder.layer." + std::to_string(layer) + ".";
    model.layers.push_back(read_layer(read, prefix, model.width, model.inner_width));
  }
  return model;
}

}  // namespace examples::minilm
