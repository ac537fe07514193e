// Reads timm's ResNet-18, folding each batch norm into the convolution before it.
#pragma once

#include <cmath>
#include <filesystem>
#include <kdispatch/kdispatch.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "support/model_config.hpp"
#include "support/safetensors.hpp"
#include "support/weight_type.hpp"

namespace examples::classify {

using kd::Index;

struct Conv {
  std::variant<kd::PackedConvWeights, kd::QuantizedConvWeights> weights;
  std::vector<float> bias;
  kd::ConvOptions options;
};

struct Block {
  Conv first;
  Conv second;
  std::optional<Conv> shortcut{};  ///< where the block halves the image
};

struct Weights {
  Conv stem;
  std::vector<Block> blocks{};
  kd::PackedWeights<float> head{};
  std::vector<float> head_bias{};
};

inline Conv read_conv(Safetensors& file, const kd::RuntimeDispatcher& packer, WeightType type,
                      const std::string& name, const std::string& norm, Index inputs, Index outputs,
                      Index size, Index stride) {
  constexpr double epsilon = 1e-5;
  auto filter = file.read(name + ".weight", {outputs, inputs, size, size});
  auto bias = file.read(norm + ".bias", {outputs});
  const auto gamma = file.read(norm + ".weight", {outputs});
  const auto mean = file.read(norm + ".running_mean", {outputs});
  const auto variance = file.read(norm + ".running_var", {outputs});
  auto weight = filter.begin();
  for (Index out = 0; out < outputs; ++out) {
    const auto scale = static_cast<float>(gamma[out] / std::sqrt(variance[out] + epsilon));
    bias[out] -= mean[out] * scale;
    for (Index i = 0; i < inputs * size * size; ++i) *weight++ *= scale;
  }
  const kd::ConvOptions options{
      .stride = stride, .padding = size / 2, .quantize_activations = true};
  const auto weights = kd::view(filter, {outputs, inputs, size, size});
  if (is_quantized(type)) return {kd::quantize_conv_weights(weights), bias, options};
  return {kd::pack_conv_weights(packer, weights), bias, options};
}

/// Packs the weights for a dispatcher of that `precision`.
inline Weights read_weights(const std::filesystem::path& folder, WeightType type,
                            kd::Precision precision) {
  if (type != WeightType::F32 && type != WeightType::Int8) {
    throw std::invalid_argument("the weights must be f32 or int8");
  }
  const ModelConfig config(folder);
  config.require("architecture", "resnet18");
  Safetensors file(folder / "model.safetensors");
  const kd::RuntimeDispatcher packer{{.max_threads = 1, .precision = precision}};
  Index inputs = 64;
  // Three channels are too few for the integer kernel.
  Weights weights{read_conv(file, packer, WeightType::F32, "conv1", "bn1", 3, inputs, 7, 2)};
  for (int i = 0; i < 8; ++i) {
    const std::string at = "layer" + std::to_string(i / 2 + 1) + "." + std::to_string(i % 2) + ".";
    const Index outputs = Index{64} << (i / 2);
    const Index stride = outputs / inputs;
    Block block{read_conv(file, packer, type, at + "conv1", at + "bn1", inputs, outputs, 3, stride),
                read_conv(file, packer, type, at + "conv2", at + "bn2", outputs, outputs, 3, 1)};
    if (stride > 1) {
      block.shortcut = read_conv(file, packer, type, at + "downsample.0", at + "downsample.1",
                                 inputs, outputs, 1, stride);
    }
    weights.blocks.push_back(block);
    inputs = outputs;
  }
  const Index classes = config.size("num_classes");
  const auto head = file.read("fc.weight", {classes, inputs});
  weights.head = kd::pack_weights(packer, kd::view(head, {classes, inputs}).transposed());
  weights.head_bias = file.read("fc.bias", {classes});
  return weights;
}

}  // namespace examples::classify
