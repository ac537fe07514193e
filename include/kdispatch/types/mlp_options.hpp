#pragma once

#include <optional>

#include "kdispatch/types/activation.hpp"

namespace kdispatch {

/// The gating of gpt-oss: g * sigmoid(alpha * g) * (u + 1), where g is the gate but at most
/// `limit`, and u is up, clamped to within `limit` of 0.
struct ClampedSwiglu {
  float limit = 7;
  float alpha = 1.702F;
};

struct GatedMlpOptions {
  /// Adds beta times what `y` held: 1 makes it a residual connection.
  float beta = 0;
  Activation activation = Activation::Silu;
  /// As for `matmul`, in each of the three products.
  bool quantize_activations = false;
  /// In place of the activation, which must be left at `Silu`.
  std::optional<ClampedSwiglu> clamped{};
  float negative_slope = detail::usual_negative_slope<float>;
};

}  // namespace kdispatch
