// How far an activation's result may be off.
#pragma once

#include <algorithm>
#include <cmath>
#include <kdispatch/kdispatch.hpp>
#include <limits>

#include "support/reference.hpp"

namespace support {

/// Each activation falls up to this point, if it falls at all, and never falls after it.
inline double trough_of(kdispatch::Activation activation) {
  using enum kdispatch::Activation;
  switch (activation) {
    case Gelu: return -0.7517915;
    case GeluTanh: return -0.7524614;
    case Silu: return -1.2784645;
    case HardSwish: return -1.5;
    default: return 0;
  }
}

/// The most that the result moves if `x` moves by up to `error`. So each activation counts with its
/// own slope around `x`, and where it is flat the error is gone.
inline double error_through(kdispatch::Activation activation, double negative_slope, double x,
                            double error) {
  if (activation == kdispatch::Activation::None) return error;
  if (!std::isfinite(x)) return 0;
  const auto at = [&](double point) {
    return reference::activate(point, activation, negative_slope);
  };
  const double result = at(x);
  const double trough = std::clamp(trough_of(activation), x - error, x + error);
  return std::max({std::abs(at(x - error) - result), std::abs(at(x + error) - result),
                   std::abs(at(trough) - result)});
}

/// That, and the activation's own arithmetic in `T`. This is 4 roundings of the argument, but of no
/// more than the activation can give, and for a sigmoid always of 1.
template <class T = float>
double activation_error(kdispatch::Activation activation, double negative_slope, double x,
                        double error = 0) {
  using enum kdispatch::Activation;
  using Limits = std::numeric_limits<T>;
  const double inherited = error_through(activation, negative_slope, x, error);
  if (activation == None || activation == Relu || activation == Relu6) return inherited;
  double size = std::abs(x) + error;
  if (activation == Tanh) size = std::min(1.0, size);
  if (activation == Sigmoid) size = 1;
  // These three are accurate relative to their result, however small that is.
  const double result = reference::activate(x + error, activation);
  if (activation == SquaredRelu) size = result;
  const double epsilon = Limits::epsilon();
  if (activation == Exp || activation == Softplus)
    size = result * (2 + std::min(size, 100.0) / 8) + Limits::min() / epsilon;
  return inherited + 4 * (epsilon * size + Limits::denorm_min());
}

}  // namespace support
