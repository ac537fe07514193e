#pragma once

#include <optional>

#include "kdispatch/types/activation.hpp"

namespace kdispatch {

/// The gating of gpt-oss: g * sigmoid(alpha * g) * (u + 1), where g is the gate but at most
/// `limit`, and u is up, clamped to within `limit` of 0.
struct ClampedSwiglu {
  float limit = 7;       ///< the bound of the gate and of up
  float alpha = 1.702F;  ///< multiplies the gate inside the sigmoid
};

/// The options of `gated_mlp`, `ungated_mlp` and `mixture_of_experts`.
struct GatedMlpOptions {
  /// Adds beta times what `y` held: 1 makes it a residual connection.
  float beta = 0;
  /// Applied to the gate, or without one to up.
  Activation activation = Activation::Silu;
  /// As for `matmul`, in each of the products.
  bool quantize_activations = false;
  /// In place of the activation, which must be left at `Silu`.
  std::optional<ClampedSwiglu> clamped{};
  /// The slope of `LeakyRelu` below 0.
  float negative_slope = detail::usual_negative_slope<float>;
};

}  // namespace kdispatch
