// Whisper's sizes and weights, read from a Hugging Face folder.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <filesystem>
#include <string>
#include <vector>

#include "support/layers.hpp"
#include "support/model_config.hpp"

namespace examples::transcribe {

using kd::Index;

struct Conv {
  kd::PackedConvWeights weights;
  std::vector<float> bias;
};

struct SelfAttention {
  Norm norm;
  Linear query_key_value;
  Linear output;
};

struct CrossAttention {
  Norm norm;
  Linear query;
  Linear key_value;
  Linear output;
};

struct Mlp {
  Norm norm;
  Linear up;
  Linear down;
};

struct EncoderLayer {
  SelfAttention attention;
  Mlp mlp;
};

struct DecoderLayer {
  SelfAttention attention;
  CrossAttention cross_attention;
  Mlp mlp;
};

struct Weights {
  Index mels = 0;
  Index width = 0;
  Index heads = 0;
  Index inner_width = 0;
  Index vocabulary = 0;
  Index audio_positions = 0;  ///< one for every two frames
  Index text_positions = 0;

  Conv first_conv, second_conv;
  std::vector<float> audio_places;  ///< [audio_positions, width]
  std::vector<EncoderLayer> encoder;
  Norm encoder_norm;

  kd::Weights words;               ///< the output layer too
  std::vector<float> text_places;  ///< [text_positions, width]
  std::vector<DecoderLayer> decoder;
  Norm decoder_norm;
};

inline Conv read_conv(LayerReader& read, const std::string& name, Index inputs, Index outputs) {
  return {read.filter(name + ".weight", inputs, outputs, 3),
          read.tensor(name + ".bias", {outputs})};
}

inline SelfAttention read_attention(LayerReader& read, const std::string& layer, Index width) {
  const std::string at = layer + "self_attn";
  return {read.norm(at + "_layer_norm", width),
          read.joined({{at + ".q_proj"}, {at + ".k_proj", false}, {at + ".v_proj"}}, width, width),
          read.linear(at + ".out_proj", width, width)};
}

inline CrossAttention read_cross_attention(LayerReader& read, const std::string& layer,
                                           Index width) {
  const std::string at = layer + "encoder_attn";
  return {read.norm(at + "_layer_norm", width), read.linear(at + ".q_proj", width, width),
          read.joined({{at + ".k_proj", false}, {at + ".v_proj"}}, width, width),
          read.linear(at + ".out_proj", width, width)};
}

inline Mlp read_mlp(LayerReader& read, const std::string& layer, const Weights& model) {
  return {read.norm(layer + "final_layer_norm", model.width),
          read.linear(layer + "fc1", model.width, model.inner_width),
          read.linear(layer + "fc2", model.inner_width, model.width)};
}

/// Returns a model that lacks only its tensors.
inline Weights read_sizes(const ModelConfig& config) {
  config.require("model_type", "whisper");
  config.require("activation_function", "gelu");
  if (config.is_false("tie_word_embeddings")) config.require("tie_word_embeddings", true);
  Weights model;
  model.mels = config.size("num_mel_bins");
  model.width = config.size("d_model");
  model.heads = config.size("encoder_attention_heads");
  model.inner_width = config.size("encoder_ffn_dim");
  model.vocabulary = config.size("vocab_size");
  model.audio_positions = config.size("max_source_positions");
  model.text_positions = config.size("max_target_positions");
  config.require("decoder_attention_heads", model.heads);
  config.require("decoder_ffn_dim", model.inner_width);
  if (model.width % model.heads != 0) config.fail("encoder_attention_heads must divide d_model");
  return model;
}

/// Reads config.json and the safetensors in `folder`.
inline Weights read_weights(const std::filesystem::path& folder, WeightType type,
                            const kd::Config& dispatch) {
  const ModelConfig config(folder);
  Weights model = read_sizes(config);
  const Index width = model.width;
  LayerReader read(folder, /*epsilon=*/1e-5F, type, dispatch);

  const std::string encoder = "model.encoder.";
  model.first_conv = read_conv(read, encoder + "conv1", model.mels, width);
  model.second_conv = read_conv(read, encoder + "conv2", width, width);
  model.audio_places =
      read.tensor(encoder + "embed_positions.weight", {model.audio_positions, width});
  for (Index index = 0; index < config.size("encoder_layers"); ++index) {
    const std::string layer = encoder + "layers." + std::to_string(index) + ".";
    model.encoder.push_back({read_attention(read, layer, width), read_mlp(read, layer, model)});
  }
  model.encoder_norm = read.norm(encoder + "layer_norm", width);

  const std::string decoder = "model.decoder.";
  model.words = read.vocabulary(decoder + "embed_tokens.weight", width, model.vocabulary);
  model.text_places =
      read.tensor(decoder + "embed_positions.weight", {model.text_positions, width});
  for (Index index = 0; index < config.size("decoder_layers"); ++index) {
    const std::string layer = decoder + "layers." + std::to_string(index) + ".";
    model.decoder.push_back({read_attention(read, layer, width),
                             read_cross_attention(read, layer, width),
                             read_mlp(read, layer, model)});
  }
  model.decoder_norm = read.norm(decoder + "layer_norm", width);
  return model;
}

}  // namespace examples::transcribe
