// Arithmetic in double precision that carries along how far a float result may be from it.
#pragma once

#include <map>
#include <vector>

#include "differential/draw.hpp"
#include "support/known_weights.hpp"

namespace differential {

struct Bounded {
  double value = 0;
  double error = 0;

  double most() const { return std::abs(value) + error; }

  friend Bounded operator+(const Bounded& a, const Bounded& b) {
    return {a.value + b.value, a.error + b.error + rounding(1, a.most() + b.most())};
  }
  friend Bounded operator*(const Bounded& a, const Bounded& b) {
    return {a.value * b.value,
            a.most() * b.error + std::abs(b.value) * a.error + rounding(1, a.most() * b.most())};
  }
};

/// Rows of them, one after another.
using BoundedRows = std::vector<Bounded>;

inline BoundedRows exactly(const Values& values) {
  BoundedRows rows;
  for (const double value : values) rows.push_back({value});
  return rows;
}

/// A term that a sum of `k` others may start from, and so carry through all its roundings.
inline Bounded addend(double value, Index k) { return {value, rounding(k + 8, std::abs(value))}; }

inline Bounded activated(const Bounded& x, kd::Activation activation, double negative_slope = 0) {
  if (activation == kd::Activation::None) return x;
  return {reference::activate(x.value, activation, negative_slope),
          steepest * x.error + rounding(4, x.most()) + activation_error(activation)};
}

/// Half a step of each run's scale, which has a floor.
inline Values quantizing_error(const Values& a, Index k, Rounding rounding) {
  const auto [run, half_steps] = rounding;
  Values error(a.size());
  for (Index row = 0; row < std::ssize(a); row += k) {
    for (Index first = row; first < row + k; first += run) {
      const Index end = std::min(first + run, row + k);
      const double peak = largest_magnitude({a.begin() + first, a.begin() + end});
      std::fill(error.begin() + first, error.begin() + end,
                half_steps * std::max(peak, 0x1p-119) / 253.99);
    }
  }
  return error;
}

/// How far each element of `a` may be off once it is rounded that way.
inline Values error_after_rounding(const BoundedRows& a, Index k, Rounding how) {
  Values most;
  for (const Bounded& element : a) most.push_back(element.most());
  Values error = how.run > 0 ? quantizing_error(most, k, how) : Values(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    error[i] += a[i].error + (how == rounded_to_bfloat16 ? most[i] / 256 + 0x1p-126 : 0);
  }
  return error;
}

/// `m` rows times `b`: k + 8 roundings of |A| |B|, and what A's own error makes of |B|.
inline BoundedRows times(const BoundedRows& a, Index m, const KnownWeights& b, bool rounds_a) {
  const Index k = b.k();
  const Index n = b.n();
  BoundedRows product(m * n);
  std::map<Rounding, Values> errors;
  for (Index j = 0; j < n; ++j) {
    const Rounding how = rounds_a ? b.roundings[j] : never_rounded;
    if (!errors.contains(how)) errors[how] = error_after_rounding(a, k, how);
    const double flushed = how == rounded_to_bfloat16 ? 2 * k * 0x1p-126 : 0;
    const double* const column = b.table.data() + j * k;
    for (Index i = 0; i < m; ++i) {
      const Bounded* const row = a.data() + i * k;
      const double* const error = errors[how].data() + i * k;
      double sum = 0;
      double magnitude = 0;
      double inherited = 0;
      for (Index step = 0; step < k; ++step) {
        sum += row[step].value * column[step];
        magnitude += std::abs(row[step].value * column[step]);
        inherited += error[step] * std::abs(column[step]);
      }
      product[i * n + j] = {sum, inherited + rounding(k + 8, magnitude + inherited) + flushed};
    }
  }
  return product;
}

/// Adds beta times what `y` holds, unless beta is 0: then `y` must not be read.
template <std::size_t Rank>
void add_old(BoundedRows& rows, const kd::View<float, Rank>& y, double beta, Index k) {
  if (beta == 0) return;
  const Values old = values_of(y);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = rows[i] + addend(beta * old[i], k);
}

inline void add_bias(BoundedRows& rows, const std::optional<kd::View<const float, 1>>& bias,
                     Index k) {
  for (Index i = 0; bias && i < std::ssize(rows); ++i) {
    rows[i] = rows[i] + addend((*bias)(i % bias->size()), k);
  }
}

template <std::size_t Rank>
void expect(Draw& draw, const kd::View<float, Rank>& y, const BoundedRows& rows) {
  Values expected;
  Values bound;
  for (const Bounded& element : rows) {
    expected.push_back(element.value);
    bound.push_back(element.error);
  }
  draw.expect(y, expected, bound);
}

}  // namespace differential
