// The row kernels in plain C++.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "kdispatch/detail/base/arithmetic.hpp"
#include "kdispatch/detail/kernels/epilogue.hpp"

namespace kdispatch::detail::common {

/// Stands in for a pointer to a row.
template <class T>
struct Strided {
  T* data;
  Index step;

  T& operator[](Index i) const { return data[i * step]; }
};

template <class T>
void softmax(const T* x, T* y, Index count) {
  T max = std::numeric_limits<T>::lowest();  // finite, so that a row of -inf makes no NaN
  for (Index i = 0; i < count; ++i) max = std::max(max, x[i]);
  double sum = 0;
  for (Index i = 0; i < count; ++i) {
    y[i] = std::exp(x[i] - max);
    sum += y[i];
  }
  for (Index i = 0; i < count && sum != 0; ++i) y[i] = static_cast<T>(y[i] / sum);
}

template <class T, class In = const T*, class Out = T*>
bool layer_norm(In x, In gamma, In beta, Out y, Index count, T epsilon) {
  const auto size = static_cast<double>(count);
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += x[i];
  const double rough_mean = sum / size;
  double drift = 0;  // the rounding error of the mean, which matters when it dwarfs the spread
  for (Index i = 0; i < count; ++i) drift += x[i] - rough_mean;
  const auto deviation = [&](Index i) { return x[i] - rough_mean - drift / size; };
  double squares = 0;
  for (Index i = 0; i < count; ++i) squares += deviation(i) * deviation(i);
  const double scale = 1 / std::sqrt(squares / size + epsilon);
  for (Index i = 0; i < count; ++i)
    y[i] = static_cast<T>(deviation(i) * scale * gamma[i] + beta[i]);
  return true;
}

template <class T, class In = const T*, class Out = T*>
bool rms_norm(In x, In gamma, Out y, Index count, T epsilon) {
  double squares = 0;
  for (Index i = 0; i < count; ++i) squares += static_cast<double>(x[i]) * x[i];
  const double scale = 1 / std::sqrt(squares / static_cast<double>(count) + epsilon);
  for (Index i = 0; i < count; ++i) y[i] = static_cast<T>(x[i] * scale * gamma[i]);
  return true;
}

template <class T>
void activate(const T* x, T* y, Index count, Activation activation) {
  for (Index i = 0; i < count; ++i) y[i] = activated(x[i], activation);
}

template <class T>
void add(const T* a, const T* b, T* y, Index count) {
  for (Index i = 0; i < count; ++i) y[i] = a[i] + b[i];
}

template <class T>
void multiply(const T* a, const T* b, T* y, Index count) {
  for (Index i = 0; i < count; ++i) y[i] = a[i] * b[i];
}

}  // namespace kdispatch::detail::common
