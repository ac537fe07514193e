// The ops as their definitions read, in double precision. They share no code with the library.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <limits>
#include <numbers>

#include "support/tensor.hpp"

namespace support {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array activations{
    kdispatch::Activation::None, kdispatch::Activation::Relu, kdispatch::Activation::Gelu,
    kdispatch::Activation::GeluTanh, kdispatch::Activation::Silu};

namespace reference {

inline double activate(double x, kdispatch::Activation activation) {
  using enum kdispatch::Activation;
  using std::numbers::pi;
  switch (activation) {
    case Relu: return x < 0 ? 0 : x;
    case Gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case GeluTanh: return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
    case Silu: return x / (1 + std::exp(-x));
    default: return x;
  }
}

inline Values activate(Values x, kdispatch::Activation activation) {
  for (double& value : x) value = activate(value, activation);
  return x;
}

/// An operand with a batch of 1 broadcasts. `c` holds the output's old values.
template <class T>
Values matmul(const kdispatch::View<T, 3>& a, const kdispatch::View<T, 3>& b,
              const kdispatch::View<T, 3>& c, const kdispatch::MatmulOptions<T>& options = {}) {
  const auto [batch, m, n] = c.extents();
  const Index k = a.extent(2);
  const Values lhs = values_of(a);
  const Values rhs_columns = values_of(b.transposed());
  Values out = values_of(c);
  for (Index item = 0; item < batch; ++item) {
    for (Index i = 0; i < m; ++i) {
      for (Index j = 0; j < n; ++j) {
        const double* const row = lhs.data() + (item % a.extent(0) * m + i) * k;
        const double* const column = rhs_columns.data() + (item % b.extent(0) * n + j) * k;
        double sum = 0;
        for (Index step = 0; step < k; ++step) sum += row[step] * column[step];
        double& value = out[(item * m + i) * n + j];
        value = options.alpha * sum + (options.beta != 0 ? options.beta * value : 0) +
                (options.bias ? (*options.bias)(j) : 0);
      }
    }
  }
  return activate(out, options.activation);
}

inline Values softmax(Values x, Index cols) {
  for (auto row = x.begin(); row != x.end(); row += cols) {
    if (std::all_of(row, row + cols, [](double value) { return value == -infinity; })) {
      std::fill_n(row, cols, 0);
      continue;
    }
    const double largest = *std::max_element(row, row + cols);
    double total = 0;
    for (Index j = 0; j < cols; ++j) total += row[j] = std::exp(row[j] - largest);
    for (Index j = 0; j < cols; ++j) row[j] /= total;
  }
  return x;
}

inline Values rms_norm(Values x, const Values& gamma, double epsilon) {
  const Index cols = std::ssize(gamma);
  for (auto row = x.begin(); row != x.end(); row += cols) {
    double squares = 0;
    for (Index j = 0; j < cols; ++j) squares += row[j] * row[j];
    const double root = std::sqrt(squares / static_cast<double>(cols) + epsilon);
    for (Index j = 0; j < cols; ++j) row[j] *= gamma[j] / root;
  }
  return x;
}

inline Values layer_norm(Values x, const Values& gamma, const Values& beta, double epsilon) {
  const Index cols = std::ssize(gamma);
  for (auto row = x.begin(); row != x.end(); row += cols) {
    double total = 0;
    for (Index j = 0; j < cols; ++j) total += row[j];
    for (Index j = 0; j < cols; ++j) row[j] -= total / static_cast<double>(cols);
  }
  x = rms_norm(x, gamma, epsilon);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += beta[i % beta.size()];
  return x;
}

using Heads = kdispatch::View<const float, 4>;

template <class T>
T broadcast_element(const kdispatch::View<const T, 4>& view, const Extents<4>& at) {
  const Extents<4>& extents = view.extents();
  return view(at[0] % extents[0], at[1] % extents[1], at[2] % extents[2], at[3] % extents[3]);
}

/// The output of one query.
template <class K, class V>
Values attend(const Heads& q, const K& k, const V& v, const kdispatch::SdpaOptions& options,
              Index item, Index head, Index query) {
  using kdispatch::Causal;
  const Index dim = q.extent(3);
  const Index kv_head = head / (q.extent(1) / k.extent(1));
  const Index queries = options.q_lengths ? (*options.q_lengths)(item) : q.extent(2);
  const Index keys = options.kv_lengths ? (*options.kv_lengths)(item) : k.extent(2);
  const Index position = query + (options.causal == Causal::BottomRight ? keys - queries : 0);
  const double scale = options.scale ? *options.scale : 1 / std::sqrt(std::max<Index>(dim, 1));
  Values out(v.extent(3), 0);
  if (query >= queries) return out;

  Values scores(keys, -infinity);
  for (Index key = 0; key < keys; ++key) {
    if (options.causal != Causal::None && key > position) continue;
    if (options.window > 0 && position - key >= options.window) continue;
    if (options.mask && !broadcast_element(*options.mask, {item, head, query, key})) continue;
    const double bias =
        options.bias ? broadcast_element(*options.bias, {item, head, query, key}) : 0;
    if (bias == -infinity) continue;
    double score = 0;
    for (Index i = 0; i < dim; ++i) {
      score += scale * q(item, head, query, i) * k(item, kv_head, key, i);
    }
    if (options.softcap > 0) score = options.softcap * std::tanh(score / options.softcap);
    scores[key] = score + bias;
  }
  const Values weights = softmax(scores, keys);
  for (Index key = 0; key < keys; ++key) {
    if (weights[key] == 0) continue;
    for (Index i = 0; i < std::ssize(out); ++i) out[i] += weights[key] * v(item, kv_head, key, i);
  }
  return out;
}

template <class K, class V>
Values sdpa(const Heads& q, const K& k, const V& v, const kdispatch::SdpaOptions& options = {}) {
  Values out;
  for (Index item = 0; item < q.extent(0); ++item) {
    for (Index head = 0; head < q.extent(1); ++head) {
      for (Index query = 0; query < q.extent(2); ++query) {
        const Values row = attend(q, k, v, options, item, head, query);
        out.insert(out.end(), row.begin(), row.end());
      }
    }
  }
  return out;
}

/// One head at `position`. Each pair is a complex number, turned about the origin.
inline Values rotate(Values head, std::int64_t position, const Values& frequencies,
                     kdispatch::RopeStyle style) {
  const bool interleaved = style == kdispatch::RopeStyle::Interleaved;
  for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
    double& first = head[interleaved ? 2 * pair : pair];
    double& second = head[interleaved ? 2 * pair + 1 : frequencies.size() + pair];
    const std::complex<double> turned =
        std::complex(first, second) *
        std::polar(1.0, static_cast<double>(position) * frequencies[pair]);
    first = turned.real();
    second = turned.imag();
  }
  return head;
}

using Positions = kdispatch::View<const std::int64_t, 2>;

inline std::int64_t position_of(const Positions& positions, Index item, Index token) {
  return positions(item % positions.extent(0), token % positions.extent(1));
}

inline Values rope(const Heads& x, const Positions& positions, const Values& frequencies,
                   kdispatch::RopeStyle style) {
  Values out;
  for (Index item = 0; item < x.extent(0); ++item) {
    for (Index head = 0; head < x.extent(1); ++head) {
      for (Index token = 0; token < x.extent(2); ++token) {
        const Values row = rotate(values_of(x.select(0, item).select(0, head).select(0, token)),
                                  position_of(positions, item, token), frequencies, style);
        out.insert(out.end(), row.begin(), row.end());
      }
    }
  }
  return out;
}

}  // namespace reference
}  // namespace support
