// The epilogue of every matmul and convolution: the scaling, residual, bias and activation that are
// applied to a sum before it is stored. Fusing them saves a pass over the output. The scalar code
// here defines the results, and simd/epilogue-inl.hpp is the vector form.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "kdispatch/base/matrix.hpp"
#include "kdispatch/types/activation.hpp"

namespace kdispatch::detail {

/// Exponentiates only values that are not positive, so it cannot overflow.
template <class T>
T sigmoid(T z) {
  const T small = std::exp(-std::abs(z));
  return (z < 0 ? small : 1) / (1 + small);
}

/// From this magnitude on, `GeluTanh` is x or 0 in any precision. Far beyond it the cube overflows.
inline constexpr int gelu_tanh_reach = 32;

template <class T>
T activated(T x, Activator<T> activation) {
  constexpr T sqrt2 = std::numbers::sqrt2_v<T>;
  // At -inf the formulas would give -inf * 0.
  const T bounded = x == -std::numeric_limits<T>::infinity() ? 0 : x;
  switch (activation.kind) {
    case Activation::None: break;
    case Activation::Relu: return x < 0 ? 0 : x;
    case Activation::Gelu: return bounded * (std::erfc(-x / sqrt2) / 2);
    case Activation::GeluTanh: {
      const T z = std::clamp<T>(x, -gelu_tanh_reach, gelu_tanh_reach);
      const T inner = sqrt2 * std::numbers::inv_sqrtpi_v<T> * z * (1 + T(0.044715) * z * z);
      return bounded * sigmoid(2 * inner);
    }
    case Activation::Silu: return bounded * sigmoid(x);
    case Activation::Sigmoid: return sigmoid(x);
    case Activation::Tanh: return std::tanh(x);
    case Activation::Relu6: return std::clamp<T>(x, 0, 6);
    case Activation::HardSwish: return bounded * (std::clamp<T>(x + 3, 0, 6) / 6);
    case Activation::LeakyRelu:
      return std::max<T>(x, 0) + std::min<T>(x, 0) * activation.negative_slope;
    case Activation::Softplus: return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
    case Activation::Exp: return std::exp(x);
    case Activation::SquaredRelu: return std::max<T>(x, 0) * std::max<T>(x, 0);
  }
  return x;
}

/// Turns a sum into activation(alpha * sum + beta * residual + bias).
template <class T>
struct Epilogue {
  T alpha = 1;
  T beta = 0;
  /// The residual is read unless beta is 0, and may be the output. A kernel requires it to have the
  /// output's strides.
  Matrix<const T> residual{};
  /// The bias is optional. A kernel requires a column stride of 1, or of 0 for one value in each
  /// row.
  Matrix<const T> bias{};
  Activator<T> activation{};

  /// True if the epilogue leaves the sums unchanged.
  bool is_plain() const {
    return alpha == 1 && beta == 0 && bias.data == nullptr && activation.kind == Activation::None;
  }

  Epilogue from(Index row, Index col) const {
    return {alpha, beta, residual.from(row, col), bias.from(row, col), activation};
  }

  T operator()(T sum, Index row, Index col) const {
    T value = alpha * sum;
    if (beta != 0) value += beta * residual(row, col);
    if (bias.data != nullptr) value += bias(row, col);
    return activated(value, activation);
  }
};

}  // namespace kdispatch::detail
