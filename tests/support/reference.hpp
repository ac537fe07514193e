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
inline constexpr auto activations = [] {
  using enum kdispatch::Activation;
  return std::array{None, Relu,  Gelu,      GeluTanh,  Silu,    Sigmoid,
                    Tanh, Relu6, HardSwish, LeakyRelu, Softplus};
}();
/// These may overflow, so random products do not end in them.
inline constexpr std::array steep_activations{kdispatch::Activation::Exp,
                                              kdispatch::Activation::SquaredRelu};

namespace reference {

/// At -inf, where some formulas give NaN, an activation gives its limit.
inline double activate(double x, kdispatch::Activation activation, double negative_slope = 0.01) {
  using enum kdispatch::Activation;
  using std::numbers::pi;
  if (x == -infinity && activation != None && activation != LeakyRelu)
    return activation == Tanh ? -1 : 0;
  switch (activation) {
    case Relu: return x < 0 ? 0 : x;
    case Gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case GeluTanh: return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
    case Silu: return x / (1 + std::exp(-x));
    case Sigmoid: return 1 / (1 + std::exp(-x));
    case Tanh: return std::tanh(x);
    case Relu6: return x < 0 ? 0 : x > 6 ? 6 : x;
    case HardSwish: return x < -3 ? 0 : x > 3 ? x : x * (x + 3) / 6;
    case LeakyRelu: return x < 0 ? negative_slope * x : x;
    case Softplus: return x > 40 ? x : std::log1p(std::exp(x));
    case Exp: return std::exp(x);
    case SquaredRelu: return x < 0 ? 0 : x * x;
    default: return x;
  }
}

inline Values activate(Values x, kdispatch::Activation activation, double negative_slope = 0.01) {
  for (double& value : x) value = activate(value, activation, negative_slope);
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

/// In a type that holds the squares of all doubles.
inline Values normalised(Values x, const Values& gamma, double epsilon, bool centres) {
  const Index cols = std::ssize(gamma);
  for (auto row = x.begin(); row != x.end(); row += cols) {
    long double mean = 0;
    for (Index j = 0; j < cols && centres; ++j) mean += row[j];
    mean /= cols;
    long double squares = 0;
    for (Index j = 0; j < cols; ++j) squares += (row[j] - mean) * (row[j] - mean);
    const long double root = std::sqrt(squares / cols + epsilon);
    for (Index j = 0; j < cols; ++j)
      row[j] = static_cast<double>((row[j] - mean) / root * gamma[j]);
  }
  return x;
}

inline Values rms_norm(const Values& x, const Values& gamma, double epsilon) {
  return normalised(x, gamma, epsilon, false);
}

inline Values layer_norm(Values x, const Values& gamma, const Values& beta, double epsilon) {
  x = normalised(x, gamma, epsilon, true);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += beta[i % beta.size()];
  return x;
}

using Heads = kdispatch::View<const float, 4>;

template <class T>
T broadcast_element(const kdispatch::View<const T, 4>& view, const Extents<4>& at) {
  const Extents<4>& extents = view.extents();
  return view(at[0] % extents[0], at[1] % extents[1], at[2] % extents[2], at[3] % extents[3]);
}

/// 1 where there are no scales.
inline double scale_at(const std::optional<kdispatch::View<const float, 3>>& scales,
                       const Extents<3>& at) {
  if (!scales) return 1;
  const Extents<3>& extents = scales->extents();
  return (*scales)(at[0] % extents[0], at[1] % extents[1], at[2] % extents[2]);
}

inline double log_sum_exp(const Values& x) {
  if (std::any_of(x.begin(), x.end(), [](double each) { return std::isnan(each); }))
    return not_a_number;
  const double max = *std::max_element(x.begin(), x.end());
  if (max == -infinity) return max;
  double sum = 0;
  for (const double each : x) sum += std::exp(each - max);
  return max + std::log(sum);
}

/// One item of a batch. Q and K have `tokens` and `slots` on their third axes.
struct Sequence {
  Sequence(const kdispatch::SdpaOptions& given, Index index, Index tokens, Index slots)
      : options(given),
        item(index),
        first(given.q_offsets ? (*given.q_offsets)(index) : 0),
        queries(given.q_offsets   ? (*given.q_offsets)(index + 1) - first
                : given.q_lengths ? (*given.q_lengths)(index)
                                  : tokens),
        keys(given.kv_lengths ? (*given.kv_lengths)(index) : slots) {}

  /// Under `causal` and `window`.
  bool reaches(Index query, Index key) const {
    using kdispatch::Causal;
    const Index position = query + (options.causal == Causal::BottomRight ? keys - queries : 0);
    return (options.causal == Causal::None || key <= position) &&
           (options.window == 0 || std::abs(position - key) < options.window);
  }

  double bias(Index head, Index query, Index key) const {
    return options.bias ? broadcast_element(*options.bias, {item, head, first + query, key}) : 0;
  }

  /// Under all of the options.
  bool sees(Index head, Index query, Index key) const {
    return query < queries && reaches(query, key) && bias(head, query, key) != -infinity &&
           (!options.mask || broadcast_element(*options.mask, {item, head, first + query, key}));
  }

  /// A key's indices on the first and the third axis of K or V.
  template <class Cached>
  Extents<2> place_of(Index key, const Cached& cached) const {
    if (!options.page_table) return {item % cached.extent(0), key};
    return {(*options.page_table)(item, key / cached.extent(2)), key % cached.extent(2)};
  }

  const kdispatch::SdpaOptions& options;
  Index item;
  Index first;
  Index queries;
  Index keys;
};

/// Those of a query's keys, and then of its sink.
template <class K>
Values scores_of(const Heads& q, const K& k, const Sequence& sequence, Index head, Index query) {
  const kdispatch::SdpaOptions& options = sequence.options;
  const Index dim = q.extent(3);
  const Index kv_head = head / (q.extent(1) / k.extent(1));
  const double scale = options.scale ? *options.scale : 1 / std::sqrt(std::max<Index>(dim, 1));
  Values scores(sequence.keys + 1, -infinity);
  if (query >= sequence.queries) return scores;
  if (options.sinks) scores.back() = (*options.sinks)(head);
  for (Index key = 0; key < sequence.keys; ++key) {
    if (!sequence.sees(head, query, key)) continue;
    const auto [page, slot] = sequence.place_of(key, k);
    double score = 0;
    for (Index i = 0; i < dim; ++i)
      score += scale * q(sequence.item % q.extent(0), head, sequence.first + query, i) *
               k(page, kv_head, slot, i);
    score *= scale_at(options.k_scales, {page, kv_head, slot});
    if (options.softcap > 0) score = options.softcap * std::tanh(score / options.softcap);
    scores[key] = score + sequence.bias(head, query, key);
  }
  return scores;
}

/// The output of one query.
template <class K, class V>
Values attend(const Heads& q, const K& k, const V& v, const kdispatch::SdpaOptions& options,
              Index item, Index head, Index query) {
  const Sequence sequence(options, item, q.extent(2), k.extent(2));
  const Index kv_head = head / (q.extent(1) / k.extent(1));
  const Values scores = scores_of(q, k, sequence, head, query);
  const Values weights = softmax(scores, std::ssize(scores));
  Values out(v.extent(3), 0);
  for (Index key = 0; key < sequence.keys; ++key) {
    if (!sequence.sees(head, query, key)) continue;
    const auto [page, slot] = sequence.place_of(key, v);
    const double weight = weights[key] * scale_at(options.v_scales, {page, kv_head, slot});
    for (Index i = 0; i < std::ssize(out); ++i) out[i] += weight * v(page, kv_head, slot, i);
  }
  return out;
}

/// Calls `body(item, head, query)` in the order of Q.
template <class Body>
void for_each_query(const Heads& q, const kdispatch::SdpaOptions& options, const Body& body) {
  for (Index at = 0; at < q.extent(0) * q.extent(1) * q.extent(2); ++at) {
    const Index token = at % q.extent(2);
    Index item = at / q.extent(2) / q.extent(1);
    while (options.q_offsets && (*options.q_offsets)(item + 1) <= token) ++item;
    body(item, at / q.extent(2) % q.extent(1), token - Sequence(options, item, 0, 0).first);
  }
}

template <class K, class V>
Values sdpa(const Heads& q, const K& k, const V& v, const kdispatch::SdpaOptions& options = {}) {
  Values out;
  for_each_query(q, options, [&](Index item, Index head, Index query) {
    const Values row = attend(q, k, v, options, item, head, query);
    out.insert(out.end(), row.begin(), row.end());
  });
  return out;
}

template <class K>
Values log_sum_exp(const Heads& q, const K& k, const kdispatch::SdpaOptions& options = {}) {
  Values sums;
  for_each_query(q, options, [&](Index item, Index head, Index query) {
    const Sequence sequence(options, item, q.extent(2), k.extent(2));
    sums.push_back(log_sum_exp(scores_of(q, k, sequence, head, query)));
  });
  return sums;
}

/// One head at `position`. Each pair is a complex number, turned about the origin.
inline Values rotate(Values head, std::int64_t position, const Values& frequencies,
                     kdispatch::RopeStyle style, double magnitude = 1) {
  const bool interleaved = style == kdispatch::RopeStyle::Interleaved;
  for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
    double& first = head[interleaved ? 2 * pair : pair];
    double& second = head[interleaved ? 2 * pair + 1 : frequencies.size() + pair];
    const std::complex<double> turned =
        std::complex(first, second) *
        std::polar(magnitude, static_cast<double>(position) * frequencies[pair]);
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
                   kdispatch::RopeStyle style, double magnitude = 1) {
  Values out;
  for (Index item = 0; item < x.extent(0); ++item) {
    for (Index head = 0; head < x.extent(1); ++head) {
      for (Index token = 0; token < x.extent(2); ++token) {
        const Values row =
            rotate(values_of(x.select(0, item).select(0, head).select(0, token)),
                   position_of(positions, item, token), frequencies, style, magnitude);
        out.insert(out.end(), row.begin(), row.end());
      }
    }
  }
  return out;
}

}  // namespace reference
}  // namespace support
