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

  std::vector<float> vector(const Name& name, std::int64_t size) override {
    return files_.read(name.in_folder, {size});
  }

  kd::Weights matrix(const Name& name, std::int64_t outputs, std::int64_t inputs) override {
    const std::vector<float> rows = files_.read(name.in_folder, {outputs, inputs});
    return pack_(kd::view(rows, {outputs, inputs}));
  }

  void read_experts(const Name& prefix, const Model& model, Layer& layer) override {
    const auto read = [&](const std::string& name, const Safetensors::Shape& shape) {
      return files_.read(prefix.in_folder + "block_sparse_moe." + name + ".weight", shape);
    };
    const std::int64_t inner = model.inner_width;
    const auto router = read("router.layer", {model.experts, model.width});
    const auto first = read("input_linear", {model.experts, 2 * inner, model.width});
    const auto second = read("output_linear", {model.experts, model.width, inner});

    // The router is small, and its errors change which experts run: it stays in f32.
    layer.router = kd::pack_weights(kd::view(router, {model.experts, model.width}).transposed());
    for (std::int64_t expert = 0; expert < model.experts; ++expert) {
      const Rows gate_and_up =
          kd::view(first, {model.experts, 2 * inner, model.width}).select(0, expert);
      const Rows down = kd::view(second, {model.experts, model.width, inner}).select(0, expert);
      layer.mlps.push_back({.gate = pack_(gate_and_up.slice(0, 0, inner)),
                            .up = pack_(gate_and_up.slice(0, inner, inner)),
                            .down = pack_(down)});
    }
  }

  /// As in transformers, either name may hold a tied table, and two that differ are not tied.
  std::optional<Name> tied_table(const ModelConfig& config, const Model& model) override {
    if (!config.is_set("tie_word_embeddings")) return std::nullopt;
    if (!files_.has(output_name.in_folder)) return words_name;
    if (!files_.has(words_name.in_folder)) return output_name;
    const Safetensors::Shape shape{model.vocabulary, model.width};
    if (files_.read(words_name.in_folder, shape) != files_.read(output_name.in_folder, shape)) {
      return std::nullopt;
    }
    return words_name;
  }

 private:
  using Rows = Packer::Rows;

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
