#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/detail/base/fail.hpp"
#include "kdispatch/detail/base/names.hpp"

namespace kdispatch {

/// `Gelu` is the erf form and `GeluTanh` the tanh approximation.
enum class Activation : std::uint8_t { None, Relu, Gelu, GeluTanh, Silu };

namespace detail {

inline constexpr std::array<std::string_view, 5> activation_names{"none", "relu", "gelu",
                                                                  "gelu_tanh", "silu"};

inline void check_activation(const char* op, Activation activation) {
  if (!is_named(activation, activation_names)) {
    fail(op, ": activation ", static_cast<int>(activation), " is not an Activation");
  }
}

}  // namespace detail

inline std::ostream& operator<<(std::ostream& out, Activation activation) {
  return out << detail::name_of(activation, detail::activation_names);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
