// Small products with exact results, for programs that are built in unusual ways.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstddef>
#include <vector>

namespace neighbours {

namespace kd = kdispatch;

template <class T>
std::vector<T> small_integers(int count, int period) {
  std::vector<T> values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<T>(i % period - 3);
  return values;
}

/// Whether A [m, k] times B [k, n] is right, with each operand stored by rows or by columns.
template <class T, class D>
bool multiplies(const D& dispatcher, int m, int n, int k, bool a_by_columns, bool b_by_columns) {
  const std::vector<T> a = small_integers<T>(m * k, 7);
  const std::vector<T> b = small_integers<T>(k * n, 11);
  std::vector<T> c(m * n, 1);
  kd::matmul(dispatcher, a_by_columns ? kd::view(a, {k, m}).transposed() : kd::view(a, {m, k}),
             b_by_columns ? kd::view(b, {n, k}).transposed() : kd::view(b, {k, n}),
             kd::view(c, {m, n}), {.alpha = 2, .beta = 3, .activation = kd::Activation{}});
  for (int at = 0; at < m * n; ++at) {
    const int i = at / n;
    const int j = at % n;
    T sum = 0;
    for (int p = 0; p < k; ++p)
      sum += a[a_by_columns ? p * m + i : i * k + p] * b[b_by_columns ? j * k + p : p * n + j];
    if (c[at] != 2 * sum + 3) return false;
  }
  return true;
}

template <class T = float>
bool multiplies(const kd::Config& config) {
  for (int layout = 0; layout < 4; ++layout) {
    if (!multiplies<T>(kd::RuntimeDispatcher{config}, 70, 90, 110, layout / 2, layout % 2))
      return false;
  }
  return true;
}

/// The BLAS's path, if the build has it.
inline constexpr kd::Config on_blas{.path = KDISPATCH_WITH_BLAS ? kd::Path::Blas : kd::Path::Auto};

}  // namespace neighbours
