// The layers with a bias that BERT and Whisper are made of, and their reader.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "support/buffer.hpp"
#include "support/checkpoint.hpp"
#include "support/weight_type.hpp"

namespace examples {

using Matrix = kd::View<float, 2>;

struct Linear {
  /// With beta = 1, the result is added to `out`: a residual connection.
  void operator()(const kd::RuntimeDispatcher& dispatcher, Matrix in, Matrix out,
                  kd::MatmulOptions<float> options = {}) const {
    options.bias = all_of(bias);
    options.quantize_activations = quantized;
    kd::matmul(dispatcher, in, weights, out, options);
  }

  kd::Weights weights;
  std::vector<float> bias;
  bool quantized = false;
};

/// out += down(gelu(up(in))). `out` may be `in`.
inline void add_gelu_mlp(const kd::RuntimeDispatcher& dispatcher, const Linear& up,
                         const Linear& down, Matrix in, Matrix out) {
  kd::ungated_mlp(
      dispatcher, in, {up.weights, down.weights, all_of(up.bias), all_of(down.bias)}, out,
      {.beta = 1, .activation = kd::Activation::Gelu, .quantize_activations = up.quantized});
}

struct Norm {
  void operator()(const kd::RuntimeDispatcher& dispatcher, Matrix in, Matrix out) const {
    kd::layer_norm(dispatcher, in, all_of(gamma), all_of(beta), out, {.epsilon = epsilon});
  }

  std::vector<float> gamma;
  std::vector<float> beta;
  float epsilon = 0;
};

class LayerReader {
 public:
  struct Part {
    std::string name;
    bool has_bias = true;
  };

  LayerReader(const std::filesystem::path& folder, float epsilon, WeightType type,
              const kd::Config& config)
      : files_(folder),
        epsilon_(epsilon),
        type_(type),
        pack_(type, config, {.block = 128, .coarse_activations = true}) {}

  std::vector<float> tensor(const std::string& name, const Safetensors::Shape& shape) {
    return files_.read(name, shape);
  }

  /// An embedding that is the output layer too, so that each token reads all of it. In a file of
  /// f32 it may hold only values of f16, as Whisper's does; then half the bytes lose nothing.
  kd::Weights vocabulary(const std::string& name, std::int64_t width, std::int64_t words) {
    return pack_.compactly(tensor(name, {words, width}), width);
  }

  /// The filter of a convolution along time, for images of one row.
  kd::PackedConvWeights filter(const std::string& name, std::int64_t inputs, std::int64_t outputs,
                               std::int64_t taps) {
    const auto values = tensor(name, {outputs, inputs, taps});
    return pack_.filter(kd::view(values, {outputs, inputs, 1, taps}));
  }

  /// Joins the parts, which share an input, into one layer with all their outputs.
  Linear joined(std::initializer_list<Part> parts, std::int64_t inputs, std::int64_t outputs) {
    std::vector<float> rows;
    std::vector<float> bias;
    for (const auto& [name, has_bias] : parts) {
      const auto more_rows = tensor(name + ".weight", {outputs, inputs});
      const auto more_bias =
          has_bias ? tensor(name + ".bias", {outputs}) : std::vector<float>(outputs);
      rows.insert(rows.end(), more_rows.begin(), more_rows.end());
      bias.insert(bias.end(), more_bias.begin(), more_bias.end());
    }
    kd::Weights weights = pack_(kd::view(std::as_const(rows), {bias.size(), inputs}));
    return {std::move(weights), std::move(bias), is_quantized(type_)};
  }

  Linear linear(const std::string& name, std::int64_t inputs, std::int64_t outputs) {
    return joined({{name}}, inputs, outputs);
  }

  Norm norm(const std::string& name, std::int64_t width) {
    return {tensor(name + ".weight", {width}), tensor(name + ".bias", {width}), epsilon_};
  }

 private:
  Checkpoint files_;
  float epsilon_;
  WeightType type_;
  Packer pack_;
};

}  // namespace examples
