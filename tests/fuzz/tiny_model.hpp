// What the targets for the examples' readers share: a model to read, and what must hold of it.
#pragma once

#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "fuzz/target.hpp"
#include "generate/read_model.hpp"

namespace fuzz {

using Json = nlohmann::json;
using Shape = std::vector<std::int64_t>;
namespace generate = examples::generate;

/// Returns whether `read` took its files. A refusal must name one of them.
template <class Read>
bool is_taken(const Read& read) {
  try {
    read();
    return true;
  } catch (const std::runtime_error& error) {
    require(std::string_view(error.what()).starts_with(folder().string()), error.what());
    return false;
  }
}

inline void check_model(const generate::Model& model) {
  std::vector<float> numbers{model.epsilon, model.embedding_scale, model.logit_scale,
                             model.attention_scale.value_or(1)};
  for (const generate::Layer& layer : model.layers) {
    const auto* const attention = std::get_if<generate::AttentionLayer>(&layer.mixer);
    if (attention == nullptr) {
      require(model.recurrent.heads % model.recurrent.key_heads == 0,
              "the recurrence takes the settings");
      continue;
    }
    const generate::Rope& rope = attention->rope;
    numbers.insert(numbers.end(), rope.frequencies.begin(), rope.frequencies.end());
    numbers.push_back(rope.options.magnitude);
    require(model.head_width > 0 && model.heads % model.kv_heads == 0 &&
                2 * std::ssize(rope.frequencies) <= model.head_width,
            "attention takes the settings");
  }
  for (const float number : numbers) require(std::isfinite(number), "the settings are finite");
  require(model.epsilon >= 0, "norms take the epsilon");
}

/// Each architecture's settings as Python sends them, with another kind of rope.
inline std::vector<Json> tiny_configs() {
  const Json common = Json::parse(R"({"hidden_size": 32, "vocab_size": 3, "intermediate_size": 32,
    "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16, "num_hidden_layers": 1,
    "max_position_embeddings": 8, "rms_norm_eps": 1})");
  std::vector<Json> all;
  for (const Json& own : Json::parse(R"([
    {"model_type": "llama", "rope_parameters": {"rope_type": "llama3", "rope_theta": 500,
     "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
     "original_max_position_embeddings": 4}},
    {"model_type": "qwen2", "qkv_bias": true,
     "rope_parameters": {"rope_type": "linear", "rope_theta": 500, "factor": 2}},
    {"model_type": "qwen3", "rope_parameters": {"rope_type": "yarn", "rope_theta": 500, "factor": 8,
     "beta_fast": 32, "beta_slow": 1, "attention_factor": 1, "original_max_position_embeddings": 4}},
    {"model_type": "qwen3_5", "layer_types": ["gated_delta"], "linear_num_value_heads": 2,
     "linear_num_key_heads": 1, "linear_key_head_dim": 4, "linear_value_head_dim": 16,
     "linear_conv_kernel_dim": 2, "num_local_experts": 2, "num_experts_per_tok": 1,
     "shared_intermediate_size": 32},
    {"model_type": "granitemoehybrid", "layer_types": ["mamba"], "linear_num_value_heads": 2,
     "linear_num_key_heads": 1, "linear_key_head_dim": 4, "linear_value_head_dim": 16,
     "linear_conv_kernel_dim": 2},
    {"model_type": "gemma3", "layer_types": ["sliding_attention"], "sliding_window": 2,
     "rotary_dim": 8, "sliding_rope_parameters": {"rope_type": "default", "rope_theta": 500}},
    {"model_type": "granitemoe", "num_local_experts": 2, "num_experts_per_tok": 1,
     "tie_word_embeddings": true, "embedding_multiplier": 12, "residual_multiplier": 2,
     "attention_multiplier": 1, "logits_scaling": 6,
     "rope_parameters": {"rope_type": "default", "rope_theta": 500}}])")) {
    all.emplace_back(common).update(own);
  }
  return all;
}

inline std::int64_t elements_of(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

/// Notes what the reader asks for, so that the seeds can hold just that.
struct Wanted final : generate::Tensors {
  Wanted(const Json& config, bool gguf) : gguf_(gguf) {
    generate::read_model(examples::ModelConfig::from(config, "a seed"), *this);
  }

  [[nodiscard]] bool is_gguf() const override { return gguf_; }
  bool has(const generate::Name& /*name*/) override { return false; }
  std::vector<float> values(const generate::Name& name, const Shape& shape) override {
    shapes[gguf_ ? name.in_gguf : name.in_folder] = shape;
    return std::vector<float>(elements_of(shape));
  }
  std::vector<kdispatch::Weights> matrices(const generate::Name& name,
                                           const generate::Stack& stack) override {
    values(name, stack.shape());
    return std::vector<kdispatch::Weights>(stack.count());
  }
  std::optional<generate::Name> tied_table(const examples::ModelConfig& config,
                                           const generate::Settings& /*model*/) override {
    if (config.is_set("tie_word_embeddings")) return generate::words_name;
    return std::nullopt;
  }

  std::map<std::string, Shape> shapes;

 private:
  bool gguf_;
};

inline std::string with_size_before(const std::string& header) {
  const std::uint64_t size = header.size();
  return as_string(std::as_bytes(std::span(&size, 1))) + header;
}

/// Tensors of F32 or BF16, all of whose elements are about 0.75.
inline std::string safetensors_of(const std::map<std::string, Shape>& shapes,
                                  const std::string& type = "F32") {
  Json header{{"__metadata__", {{"format", "pt"}}}};
  std::int64_t end = 0;
  for (const auto& [name, shape] : shapes) {
    const std::int64_t begin = end;
    end += elements_of(shape) * (type == "F32" ? 4 : 2);
    header[name] = {{"dtype", type}, {"shape", shape}, {"data_offsets", {begin, end}}};
  }
  return with_size_before(header.dump()) + std::string(end, '\x3F');
}

}  // namespace fuzz
