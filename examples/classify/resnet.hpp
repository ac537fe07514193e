// ResNet-18's forward pass, channels-last.
#pragma once

#include <array>
#include <span>
#include <utility>
#include <variant>

#include "classify/weights.hpp"
#include "support/buffer.hpp"

namespace examples::classify {

/// Keeps its buffers between calls, so give each thread a ResNet of its own.
class ResNet {
 public:
  static constexpr Index side = 224;
  static constexpr Index input_size = side * side * 3;

  explicit ResNet(const std::filesystem::path& folder, const kd::Config& config = {},
                  WeightType type = WeightType::F32)
      : dispatcher_{config},
        weights_(read_weights(folder, type, config.precision)),
        logits_(weights_.head_bias.size()) {}

  /// Takes a normalised image, [side, side, 3]. The logits last until the next call.
  std::span<const float> classify(std::span<const float> pixels) {
    const auto image = kd::view(pixels, {1, side, side, 3}).permuted({0, 3, 1, 2});
    const Image stem = convolve(weights_.stem, image, inner_, relu);
    const kd::PoolOptions pool{.window = 3, .stride = 2, .padding = 1};
    Image x = channels_last(main_, kd::pool2d_output_extents(stem.extents(), pool));
    kd::max_pool2d(dispatcher_, stem, x, pool);

    for (const Block& block : weights_.blocks) {
      const Image inner = convolve(block.first, x, inner_, relu);
      if (block.shortcut) {
        std::swap(main_, spare_);
        x = convolve(*block.shortcut, x, main_, kd::Activation::None);
      }
      x = convolve(block.second, inner, main_, relu, x);  // adds to x in place
    }

    kd::average_pool2d(dispatcher_, x, channels_last(inner_, {1, x.extent(1), 1, 1}));
    kd::matmul(dispatcher_, kd::view(inner_.data(), {1, x.extent(1)}), weights_.head,
               kd::view(logits_, {1, logits_.size()}),
               {.bias = kd::view(weights_.head_bias, {logits_.size()})});
    return logits_;
  }

 private:
  using Image = kd::View<float, 4>;
  using Input = kd::View<const float, 4>;
  static constexpr kd::Activation relu = kd::Activation::Relu;

  static Image channels_last(Buffer& buffer, const std::array<Index, 4>& extents) {
    const auto [batch, channels, height, width] = extents;
    return kd::view(buffer, {batch, height, width, channels}).permuted({0, 3, 1, 2});
  }

  Image convolve(const Conv& conv, const Input& x, Buffer& out, kd::Activation activation,
                 const std::optional<Input>& residual = {}) const {
    kd::ConvOptions options = conv.options;
    options.bias = kd::view(conv.bias, {conv.bias.size()});
    options.residual = residual;
    options.activation = activation;
    const auto with = [&](const auto& weights) {
      const Image y =
          channels_last(out, kd::conv2d_output_extents(x.extents(), weights.extents(), options));
      kd::conv2d(dispatcher_, x, weights, y, options);
      return y;
    };
    return std::visit(with, conv.weights);
  }

  kd::RuntimeDispatcher dispatcher_;
  Weights weights_;
  std::vector<float> logits_;
  Buffer inner_ = Buffer(64 * (side / 2) * (side / 2));
  Buffer main_ = Buffer(64 * (side / 4) * (side / 4));
  Buffer spare_ = Buffer(main_.size());
};

}  // namespace examples::classify
