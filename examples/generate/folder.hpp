// Reads a model from a Hugging Face folder, with weights of a type that is chosen at run time.
#pragma once

#include <kdispatch/kdispatch.hpp>
#include <nlohmann/json.hpp>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "generate/read_model.hpp"
#include "support/checkpoint.hpp"
#include "support/weight_type.hpp"

namespace examples::generate {

class FolderTensors final : public Tensors {
 public:
  FolderTensors(const std::filesystem::path& folder, WeightType type, const kd::Config& config)
      : files_(folder), pack_(type, config) {}

  [[nodiscard]] bool is_gguf() const override { return false; }
  bool has(const Name& name) override { return files_.has(stored(name)); }

  std::vector<float> values(const Name& name, const Shape& shape) override {
    return files_.read(stored(name), shape);
  }

  std::vector<kd::Weights> matrices(const Name& name, const Stack& stack) override {
    const std::vector<float> all = values(name, stack.shape());
    std::vector<kd::Weights> each;
    for (std::int64_t index = 0; index < stack.count(); ++index) {
      const auto rows =
          kd::view(all, {stack.count(), stack.outputs, stack.inputs}).select(0, index);
      each.push_back(stack.is_exact ? kd::pack_weights(rows.transposed()) : pack_(rows));
    }
    return each;
  }

  /// As in transformers, either name may hold a tied table, and two that differ are not tied.
  std::optional<Name> tied_table(const ModelConfig& config, const Settings& model) override {
    if (!config.is_set("tie_word_embeddings")) return std::nullopt;
    if (!has(output_name)) return words_name;
    if (!has(words_name)) return output_name;
    const Shape shape{model.vocabulary, model.width};
    if (values(words_name, shape) != values(output_name, shape)) return std::nullopt;
    return words_name;
  }

 private:
  /// A model that also takes images keeps its decoder under one of two other prefixes.
  std::string stored(const Name& name) {
    const std::string& own = name.in_folder;
    const std::string inner = "model.language_model." + own.substr(own.find('.') + 1);
    for (const std::string& other :
         {"language_model." + own, own.starts_with("model.") ? inner : own}) {
      if (files_.has(other)) return other;
    }
    return own;
  }

  Checkpoint files_;
  Packer pack_;
};

/// Reads the safetensors in `folder`. The `settings` are what folder.py makes of its config.json.
inline Model read_folder(const std::filesystem::path& folder, const nlohmann::json& settings,
                         WeightType type, const kd::Config& config = {}) {
  FolderTensors tensors(folder, type, config);
  Model model = read_model(ModelConfig::from(settings, folder / "config.json"), tensors);
  model.quantize_activations = is_quantized(type);
  return model;
}

}  // namespace examples::generate
