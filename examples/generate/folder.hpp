// Reads a model from a Hugging Face folder, in a precision that is chosen at run time.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "generate/read_model.hpp"
#include "support/checkpoint.hpp"

namespace examples::generate {

enum class Precision : std::uint8_t { F32, Bf16, F16, Int8, Int4 };

inline Precision precision_named(const std::string& name) {
  if (name == "f32") return Precision::F32;
  if (name == "bf16") return Precision::Bf16;
  if (name == "f16") return Precision::F16;
  if (name == "int8") return Precision::Int8;
  if (name == "int4") return Precision::Int4;
  throw std::invalid_argument("weights is '" + name + "', expected f32, bf16, f16, int8 or int4");
}

class FolderTensors final : public Tensors {
 public:
  FolderTensors(const std::filesystem::path& folder, Precision precision, const kd::Config& config)
      : files_(folder), precision_(precision), dispatcher_{config} {}

  std::vector<float> vector(const Name& name, std::int64_t size) override {
    return files_.read(name.in_folder, {size});
  }

  kd::Weights matrix(const Name& name, std::int64_t outputs, std::int64_t inputs) override {
    const std::vector<float> rows = files_.read(name.in_folder, {outputs, inputs});
    return prepare(kd::view(rows, {outputs, inputs}));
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
      layer.mlps.push_back({.gate = prepare(gate_and_up.slice(0, 0, inner)),
                            .up = prepare(gate_and_up.slice(0, inner, inner)),
                            .down = prepare(down)});
    }
  }

 private:
  using Rows = kd::View<const float, 2>;  // [outputs, inputs], as files hold them

  template <class Half>
  [[nodiscard]] kd::Weights pack_as(const Rows& rows) const {
    std::vector<Half> halves(rows.size());
    const auto narrow = kd::view(halves.data(), rows.extents());
    kd::convert(dispatcher_, rows, narrow);
    return kd::pack_weights(dispatcher_, narrow.transposed());
  }

  [[nodiscard]] kd::Weights prepare(const Rows& rows) const {
    const auto matrix = rows.transposed();
    switch (precision_) {
      case Precision::Bf16: return pack_as<kd::bfloat16>(rows);
      case Precision::F16: return pack_as<kd::float16>(rows);
      case Precision::Int8: return kd::quantize_weights(dispatcher_, matrix, {.bits = 8});
      case Precision::Int4: return kd::quantize_weights(dispatcher_, matrix, {.bits = 4});
      case Precision::F32: break;
    }
    return kd::pack_weights(dispatcher_, matrix);
  }

  Checkpoint files_;
  Precision precision_;
  kd::RuntimeDispatcher dispatcher_;
};

/// Reads config.json and the safetensors in `folder`.
inline Model read_folder(const std::filesystem::path& folder, Precision precision,
                         const kd::Config& config = {}) {
  FolderTensors tensors(folder, precision, config);
  Model model = read_model(ModelConfig(folder), tensors);
  model.quantize_activations = precision == Precision::Int8 || precision == Precision::Int4;
  return model;
}

}  // namespace examples::generate
