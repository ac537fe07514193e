// The row kernels in scalar C++, with sums in double precision. They are the whole of
// `Path::Common`. The norms are also the fallback for rows that the SIMD kernels decline, so they
// must be accurate for values of any magnitude.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/detail/kernels/epilogue.hpp"
#include "kdispatch/detail/kernels/rows.hpp"

namespace kdispatch::detail::common {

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

/// Reads a row multiplied by a power of two, so that its squares neither overflow nor underflow in
/// a double. The squares of floats always fit, so only doubles are scaled.
template <class T, class In>
class ScaledRow {
 public:
  ScaledRow(In x, Index count, double epsilon) : x_(x), epsilon_(epsilon) {
    if constexpr (sizeof(T) == sizeof(double)) {
      double largest = std::sqrt(epsilon);
      for (Index i = 0; i < count; ++i) largest = std::max(largest, std::abs(x[i]));
      int exponent = 0;
      std::frexp(largest, &exponent);
      unit_ = std::ldexp(1.0, -std::clamp(exponent, -1000, 1000));
      // Epsilon must not underflow to 0, because a constant row has a variance of 0.
      if (epsilon > 0)
        epsilon_ = std::max(epsilon * unit_ * unit_, std::numeric_limits<double>::min());
    }
  }

  double operator[](Index i) const { return x_[i] * unit_; }
  double inverse_root(double mean_square) const { return 1 / std::sqrt(mean_square + epsilon_); }

 private:
  In x_;
  double epsilon_;
  double unit_ = 1;
};

template <class T, class In = const T*, class Out = T*>
bool layer_norm(In row, Operand<T> gamma, Operand<T> beta, Out y, Index count, double epsilon) {
  const ScaledRow<T, In> x(row, count, epsilon);
  const auto size = static_cast<double>(count);
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += x[i];
  const double rough_mean = sum / size;
  double drift = 0;  // the mean's rounding error, which matters if the variance is tiny
  for (Index i = 0; i < count; ++i) drift += x[i] - rough_mean;
  const auto deviation = [&](Index i) { return x[i] - rough_mean - drift / size; };
  double squares = 0;
  for (Index i = 0; i < count; ++i) squares += deviation(i) * deviation(i);
  const double scale = x.inverse_root(squares / size);
  for (Index i = 0; i < count; ++i)
    y[i] = static_cast<T>(deviation(i) * scale * gamma[i] + beta[i]);
  return true;
}

template <class T, class In = const T*, class Out = T*>
bool rms_norm(In row, Operand<T> gamma, Out y, Index count, double epsilon) {
  const ScaledRow<T, In> x(row, count, epsilon);
  double squares = 0;
  for (Index i = 0; i < count; ++i) squares += x[i] * x[i];
  const double scale = x.inverse_root(squares / static_cast<double>(count));
  for (Index i = 0; i < count; ++i) y[i] = static_cast<T>(x[i] * scale * gamma[i]);
  return true;
}

template <class T>
void activate(const T* x, T* y, Index count, Activator<T> activation) {
  for (Index i = 0; i < count; ++i) y[i] = activated(x[i], activation);
}

template <OpKind Kind, class T>
void combine(Operand<T> a, Operand<T> b, T* y, Index count) {
  for (Index i = 0; i < count; ++i) y[i] = combined<Kind>(a[i], b[i]);
}

template <class T>
void reduce(Reduction reduction, Matrix<const T> x, Index rows, Index length, Strided<T> y) {
  for (Index row = 0; row < rows; ++row) {
    double result = reduction == Reduction::Max ? x(row, 0) : 0;
    for (Index i = 0; i < length; ++i) {
      const double value = x(row, i);
      if (reduction != Reduction::Max) {
        result += value;
      } else if (std::isgreater(value, result) || std::isnan(value)) {
        result = value;
      }
    }
    y[row] = static_cast<T>(reduction == Reduction::Mean ? result / volume(length) : result);
  }
}

// The kernels of the rotary embedding. `RopeKernels` in kernels/rows.hpp is their contract.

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
