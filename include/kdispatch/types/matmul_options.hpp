#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

#include "kdispatch/types/activation.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// For `QuantizedWeights` and `Weights`.
struct QuantizedMatmulOptions {
  float alpha = 1;
  float beta = 0;
  std::optional<View<const float, 1>> bias{};
  Activation activation = Activation::None;
  /// Rounds A to 8 bits, with a scale for each 32 elements of a row, and multiplies integers.
  /// Against GGUF's blocks of 256 there is one for each 256, and likewise with
  /// `coarse_activations`. Any `Weights` that are not quantized
  /// treat it as `MatmulOptions` says.
  bool quantize_activations = false;
  float negative_slope = detail::usual_negative_slope<float>;
};

template <class T>
struct MatmulOptions {
  T alpha = 1;
  T beta = 0;
  /// One value for each column of C.
  std::optional<View<const T, 1>> bias{};
  Activation activation = Activation::None;
  /// Against bfloat16 weights, rounds a float A to bfloat16. Against `QuantizedWeights` it means
  /// what it does in their options. Other weights leave A as it is.
  bool quantize_activations = false;
  T negative_slope = detail::usual_negative_slope<T>;

  /// Quantized weights take the options of float weights too, so that one layer can serve both.
  constexpr operator QuantizedMatmulOptions() const  // NOLINT(google-explicit-constructor)
      requires std::same_as<T, float> {
    return {alpha, beta, bias, activation, quantize_activations, negative_slope};
  }
};

/// For 8-bit integers into int32: the exact product of A - a_zero_point and B - b_zero_points.
struct ZeroPointOptions {
  int a_zero_point = 0;
  /// One value for each column.
  std::optional<View<const std::int8_t, 1>> b_zero_points{};
};

/// For 8-bit integers into float. The product is that of A - a_zero_point and
/// (B - b_zero_points) * scales; A's own scale goes in `alpha`.
struct IntegerMatmulOptions {
  float alpha = 1;
  float beta = 0;
  std::optional<View<const float, 1>> bias{};
  Activation activation = Activation::None;
  int a_zero_point = 0;
  /// These two have one value for each column.
  std::optional<View<const std::int8_t, 1>> b_zero_points{};
  std::optional<View<const float, 1>> scales{};
  float negative_slope = detail::usual_negative_slope<float>;
};

}  // namespace kdispatch
