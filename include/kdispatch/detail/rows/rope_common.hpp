// The kernels of the rotary embedding in scalar C++, for `Path::Common`. `RopeKernels` in
// kernels/rows.hpp is their contract.
#pragma once

#include <cmath>
#include <numbers>

#include "kdispatch/base/arithmetic.hpp"

namespace kdispatch::detail::common {

template <class T>
void sin_cos(T* sines, T* cosines, Index count) {
  for (Index i = 0; i < count; ++i) {
    const double angle = 2 * std::numbers::pi * sines[i];
    sines[i] = static_cast<T>(std::sin(angle));
    cosines[i] = static_cast<T>(std::cos(angle));
  }
}

template <class T>
void rotate_halves(const T* x, T* y, const T* sines, const T* cosines, Index count) {
  const Index half = count / 2;
  for (Index i = 0; i < half; ++i) {
    const T first = x[i];
    const T second = x[half + i];
    y[i] = first * cosines[i] - second * sines[i];
    y[half + i] = second * cosines[i] + first * sines[i];
  }
}

template <class T>
void rotate_interleaved(const T* x, T* y, const T* sines, const T* cosines, Index count) {
  for (Index i = 0; i < count; i += 2) {
    const T first = x[i];
    const T second = x[i + 1];
    y[i] = first * cosines[i] + second * sines[i];
    y[i + 1] = second * cosines[i + 1] + first * sines[i + 1];
  }
}

}  // namespace kdispatch::detail::common
