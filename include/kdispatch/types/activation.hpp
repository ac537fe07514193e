#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "kdispatch/base/fail.hpp"
#include "kdispatch/base/names.hpp"

namespace kdispatch {

/// A function that an op applies to each element of its result.
enum class Activation : std::uint8_t {
  None,         ///< x
  Relu,         ///< max(x, 0)
  Gelu,         ///< the erf form
  GeluTanh,     ///< its approximation by tanh
  Silu,         ///< x * sigmoid(x)
  Sigmoid,      ///< 1 / (1 + exp(-x))
  Tanh,         ///< tanh(x)
  Relu6,        ///< min(max(x, 0), 6)
  HardSwish,    ///< x * relu6(x + 3) / 6
  LeakyRelu,    ///< below 0, x times the options' `negative_slope`
  Softplus,     ///< log(1 + exp(x))
  Exp,          ///< exp(x)
  SquaredRelu,  ///< the square of max(x, 0)
};

namespace detail {

inline constexpr auto activation_names = std::to_array<std::string_view>(
    {"none", "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "relu6", "hard_swish",
     "leaky_relu", "softplus", "exp", "squared_relu"});

template <class T>
inline constexpr T usual_negative_slope = static_cast<T>(0.01);

/// An activation with its parameter.
template <class T>
struct Activator {
  Activation kind = Activation::None;
  T negative_slope = 0;

  bool is_valid() const {
    return kind == Activation::LeakyRelu ? std::isfinite(negative_slope)
                                         : is_named(kind, activation_names);
  }
};

/// From any options that take an activation.
template <class T, class Options>
Activator<T> activator_of(const Options& options) {
  return {options.activation, options.negative_slope};
}

template <class T>
Activator<T> checked_activator(const char* op, Activator<T> activator) {
  if (activator.is_valid()) return activator;
  if (activator.kind == Activation::LeakyRelu)
    fail(op, ": negative_slope is ", activator.negative_slope, ", expected a finite number");
  fail(op, ": activation ", static_cast<int>(activator.kind), " is not an Activation");
}

}  // namespace detail

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, Activation activation) {
  return out << detail::name_of(activation, detail::activation_names);
}

}  // namespace kdispatch
