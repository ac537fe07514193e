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
  std::vector<float> numbers = model.frequencies;
  numbers.insert(numbers.end(), {model.epsilon, model.embedding_scale, model.logit_scale,
                                 model.attention_scale.value_or(1), model.rope.magnitude});
  for (const float number : numbers) require(std::isfinite(number), "the settings are finite");
  require(model.epsilon >= 0 && model.head_width > 0 && model.heads % model.kv_heads == 0 &&
              2 * std::ssize(model.frequencies) == model.head_width,
          "attention takes the settings");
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
    {"model_type": "granitemoe", "num_local_experts": 2, "num_experts_per_tok": 1,
     "tie_word_embeddings": true, "embedding_multiplier": 12, "residual_multiplier": 2,
     "attention_multiplier": 1, "logits_scaling": 6,
     "rope_parameters": {"rope_type": "default", "rope_theta": 500}}])")) {
    all.emplace_back(common).update(own);
  }
  return all;
}

/// Notes what the reader asks for, so that the seeds can hold just that.
struct Wanted final : generate::Tensors {
  explicit Wanted(const Json& config) {
    generate::read_model(examples::ModelConfig::from(config, "a seed"), *this);
  }

  std::vector<float> vector(const generate::Name& name, std::int64_t size) override {
    in_folder[name.in_folder] = in_gguf[name.in_gguf] = {size};
    return {};
  }
  kdispatch::Weights matrix(const generate::Name& name, std::int64_t outputs,
                            std::int64_t inputs) override {
    in_folder[name.in_folder] = in_gguf[name.in_gguf] = {outputs, inputs};
    return {};
  }
  void read_experts(const generate::Name& prefix, const generate::Model& model,
                    generate::Layer& /*layer*/) override {
    const auto [experts, inner, width] = std::array{model.experts, model.inner_width, model.width};
    const std::string block = prefix.in_folder + "block_sparse_moe.";
    matrix({block + "router.layer.weight", prefix.in_gguf + "ffn_gate_inp.weight"}, experts, width);
    in_folder[block + "input_linear.weight"] = {experts, 2 * inner, width};
    in_folder[block + "output_linear.weight"] = {experts, width, inner};
    in_gguf[prefix.in_gguf + "ffn_gate_exps.weight"] = {experts, inner, width};
    in_gguf[prefix.in_gguf + "ffn_up_exps.weight"] = {experts, inner, width};
    in_gguf[prefix.in_gguf + "ffn_down_exps.weight"] = {experts, width, inner};
  }
  std::optional<generate::Name> tied_table(const examples::ModelConfig& config,
                                           const generate::Model& /*model*/) override {
    if (config.is_set("tie_word_embeddings")) return generate::words_name;
    return std::nullopt;
  }

  std::map<std::string, Shape> in_folder;
  std::map<std::string, Shape> in_gguf;
};

inline std::int64_t elements_of(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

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
