// The sizes and weights of a decoder of the Llama family, wherever they were read from.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstdint>
#include <optional>
#include <vector>

namespace examples::generate {

namespace kd = kdispatch;

struct Layer {
  std::vector<float> attention_norm;
  kd::Weights query_key_value;
  std::vector<float> query_key_value_bias;  ///< Qwen2's; else empty
  std::vector<float> query_norm, key_norm;  ///< Qwen3's, for each head; else empty
  kd::Weights attention_output;

  std::vector<float> feed_forward_norm;
  std::vector<kd::GatedMlp> mlps;  ///< one, or the experts
  std::optional<kd::Weights> router;
};

/// Copies share the weights.
struct Model {
  std::int64_t width = 0;
  std::int64_t inner_width = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_width = 0;
  std::int64_t vocabulary = 0;
  std::int64_t max_tokens = 0;
  std::int64_t experts = 0;
  std::int64_t experts_per_token = 0;
  bool has_bias = false;
  bool has_head_norms = false;
  bool quantize_activations = false;

  float epsilon = 0;
  float embedding_scale = 1;
  std::optional<float> attention_scale;
  float logit_scale = 1;
  std::vector<float> frequencies;
  kd::RopeOptions rope;

  kd::Weights words;
  std::vector<Layer> layers;
  std::vector<float> output_norm;
  kd::Weights output;
};

}  // namespace examples::generate
