#pragma once

#include <cstdint>

#include "kdispatch/types/activation.hpp"
#include "kdispatch/types/optional_view.hpp"

namespace kdispatch {

/// The options of `matmul` into `float` or `double`, unless B holds plain 8-bit integers.
template <class T>
struct MatmulOptions {
  /// Multiplies A * B.
  T alpha = 1;
  /// Multiplies what C held. With 0, C is not read.
  T beta = 0;
  /// One value for each column of C.
  OptionalView<const T, 1, detail::named::bias> bias{};
  /// Applied last, after the bias.
  Activation activation = Activation::None;
  /// Lets the product round A, to run faster. Against quantized weights, A is rounded to 8 bits and
  /// integers are multiplied. A then has a scale for each 32 elements of a row, or for each 16 if
  /// the weights' blocks are that short, or for each block under
  /// `QuantizeOptions::coarse_activations`. Against bfloat16 weights, a float A is rounded to
  /// bfloat16. Other weights leave A as it is.
  bool quantize_activations = false;
  /// The slope of `LeakyRelu` below 0.
  T negative_slope = detail::usual_negative_slope<T>;
};

/// The options of `matmul` with `QuantizedWeights` or `Weights`.
using QuantizedMatmulOptions = MatmulOptions<float>;

/// For 8-bit integers into int32: the exact product of A - a_zero_point and B - b_zero_points.
struct ZeroPointOptions {
  /// Subtracted from each element of A.
  int a_zero_point = 0;
  /// One value for each column of B, which is subtracted from that column.
  OptionalView<const std::int8_t, 1, detail::named::b_zero_points> b_zero_points{};
};

/// For 8-bit integers into float. The product is that of A - a_zero_point and
/// (B - b_zero_points) * scales; A's own scale goes in `alpha`.
struct IntegerMatmulOptions {
  /// Multiplies the product.
  float alpha = 1;
  /// Multiplies what C held. With 0, C is not read.
  float beta = 0;
  /// One value for each column of C.
  OptionalView<const float, 1, detail::named::bias> bias{};
  /// Applied last, after the bias.
  Activation activation = Activation::None;
  /// Subtracted from each element of A.
  int a_zero_point = 0;
  /// One value for each column of B, which is subtracted from that column.
  OptionalView<const std::int8_t, 1, detail::named::b_zero_points> b_zero_points{};
  /// One value for each column of B, which multiplies that column.
  OptionalView<const float, 1, detail::named::scales> scales{};
  /// The slope of `LeakyRelu` below 0.
  float negative_slope = detail::usual_negative_slope<float>;
};

}  // namespace kdispatch
