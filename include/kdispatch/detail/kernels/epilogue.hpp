#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include "kdispatch/activation.hpp"

namespace kdispatch::detail::common {

template <class T>
T activated(T x, Activation activation) {
  if (activation == Activation::None) return x;
  if (x == -std::numeric_limits<T>::infinity()) return 0;  // the formulas would give -inf * 0
  constexpr T sqrt2 = std::numbers::sqrt2_v<T>;
  switch (activation) {
    case Activation::Relu: return x < 0 ? 0 : x;
    case Activation::Gelu: return x * (std::erfc(-x / sqrt2) / 2);
    case Activation::GeluTanh: {
      const T inner = sqrt2 * std::numbers::inv_sqrtpi_v<T> * x * (1 + T(0.044715) * x * x);
      return x / (1 + std::exp(-2 * inner));
    }
    default: return x / (1 + std::exp(-x));
  }
}

}  // namespace kdispatch::detail::common
