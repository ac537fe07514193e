// Arithmetic in double precision that carries along how far a float result may be from it.
#pragma once

#include <vector>

#include "differential/draw.hpp"

namespace differential {

struct Bounded {
  double value = 0;
  double error = 0;

  double least() const { return std::max(std::abs(value) - error, 0.0); }
  double most() const { return std::abs(value) + error; }

  friend Bounded operator+(const Bounded& a, const Bounded& b) {
    return {a.value + b.value, a.error + b.error + rounding(1, a.most() + b.most())};
  }
  friend Bounded operator*(const Bounded& a, const Bounded& b) {
    return {a.value * b.value,
            a.most() * b.error + std::abs(b.value) * a.error + rounding(1, a.most() * b.most())};
  }
};

inline Bounded between(double low, double high) { return {(low + high) / 2, (high - low) / 2}; }

/// Spans both.
inline Bounded either(const Bounded& a, const Bounded& b) {
  if (!std::isfinite(a.value + b.value)) return {a.value + b.value};
  return between(std::min(a.value - a.error, b.value - b.error),
                 std::max(a.value + a.error, b.value + b.error));
}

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
  return {reference::activate(x.value, activation, negative_slope),
          activation_error(activation, negative_slope, x.value, x.error)};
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
