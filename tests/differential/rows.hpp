// The row kernels. In their bounds, n is the length of a row.
#pragma once

#include <numeric>

#include "differential/draw.hpp"

namespace differential {

template <class T>
struct RowOperands {
  explicit RowOperands(Draw& draw, double amplitude = 1, double offset = 0)
      : cols(std::max<Index>(draw.extent(draw.random.one_in(8) ? 3000 : 140), 1)),
        side_by_side(draw.random.one_in(4)),
        x(operand(draw, "x",
                  {draw.random.between(1, 3), draw.extent(cols <= 300 ? 150 : 20), cols})),
        y(draw.random.one_in(4) ? x : operand(draw, "y", x.extents())) {
    const double size = draw.extreme_size<T>();
    const double reach = size != 1 ? amplitude + std::abs(offset) : 1;
    for_each_element(
        x, [&](T& value) { value = static_cast<T>((value * amplitude + offset) / reach * size); });
    draw.note("amplitude", amplitude);
    draw.note("offset", offset);
    draw.season(x);
    in = values_of(x);
  }

  /// `bound(row of inputs)` returns a function from the index of an element to its bound.
  template <class Bound>
  Values bounds(const Bound& bound) const {
    Values all;
    for (auto first = in.begin(); first != in.end(); first += cols) {
      const auto of_element = bound(Values(first, first + cols));
      for (Index j = 0; j < cols; ++j) all.push_back(of_element(all.size()));
    }
    return all;
  }

  kd::View<T, 3> operand(Draw& draw, const char* label, const Extents<3>& extents) const {
    if (!side_by_side) return draw.writable<T>(label, extents);
    return draw.writable<T, 3>(label, {extents[0], extents[2], extents[1]}).transposed();
  }

  static std::string name(const char* op) { return text(op, " f", 8 * sizeof(T)); }

  Index cols;
  bool side_by_side;  ///< whether the rows run down columns
  kd::View<T, 3> x;
  kd::View<T, 3> y;
  Values in;
};

/// n + 8 + (max x - x) roundings of y. Results below the least normal number may become 0.
template <class T>
Problem draw_softmax(Draw& draw) {
  const RowOperands<T> rows(draw, draw.random.among({1, 8, 100}),
                            draw.random.among({0, 0, 1000, -1000}));
  if (draw.flavour == Flavour::Extreme) draw.allow_flags();
  const Values y = reference::softmax(rows.in, rows.cols);
  draw.expect(rows.y, y, rows.bounds([&](const Values& row) {
    return [&, top = *std::max_element(row.begin(), row.end())](std::size_t i) {
      if (y[i] == 0) return 0.0;
      return (rows.cols + 8 + top - rows.in[i]) * eps<T> * y[i] + 2 * std::numeric_limits<T>::min();
    };
  }));
  return draw.finish(rows.name("softmax"),
                     [x = rows.x, out = rows.y](const auto& on) { kd::softmax(on, x, out); });
}

/// Beside extreme rows it may be 0, or beyond a float's range.
inline kd::NormOptions draw_epsilon(Draw& draw) {
  kd::NormOptions options{draw.random.among({1e-5, 0.25})};
  if (draw.flavour == Flavour::Extreme) {
    options.epsilon = draw.random.among({0.0, 0.0, 1e-300, 1e-50, 1e-5, 1e60});
    draw.allow_flags();
  }
  draw.note("epsilon", options.epsilon);
  return options;
}

/// n + 8 roundings of |gamma| max |x| / sqrt(variance + epsilon) + |beta|.
template <class T>
Problem draw_layer_norm(Draw& draw) {
  const RowOperands<T> rows(draw, draw.random.among({1, 50}), draw.random.among({0, 0, 100}));
  const auto gamma = draw.input<T, 1>("gamma", {rows.cols});
  const auto beta = draw.input<T, 1>("beta", {rows.cols});
  const kd::NormOptions options = draw_epsilon(draw);
  const Values y =
      reference::layer_norm(rows.in, values_of(gamma), values_of(beta), options.epsilon);
  draw.expect(rows.y, y, rows.bounds([&](const Values& row) {
    const long double mean = std::accumulate(row.begin(), row.end(), 0.0L) / rows.cols;
    long double variance = 0;
    for (const double x : row) variance += (x - mean) * (x - mean) / rows.cols;
    const long double root = std::sqrt(variance + options.epsilon);
    return [&, size = static_cast<double>(std::min(largest_magnitude(row) / root, 1e30L))](
               std::size_t i) {
      const Index j = i % rows.cols;
      return rounding<T>(rows.cols + 8, std::abs(gamma(j)) * size + std::abs(beta(j)));
    };
  }));
  return draw.finish(rows.name("layer_norm"), [=, x = rows.x, out = rows.y](const auto& on) {
    kd::layer_norm(on, x, gamma, beta, out, options);
  });
}

/// n + 8 roundings of y. Gamma has a value for each column, or broadcasts in any way, or is absent.
template <class T>
Problem draw_rms_norm(Draw& draw) {
  const RowOperands<T> rows(draw, draw.random.among({1, 50}));
  const Extents<3> extents = rows.x.extents();
  const auto gamma = draw.input<T, 3>(
      "gamma", draw.random.one_in(2) ? Extents<3>{1, 1, rows.cols} : draw.broadcast(extents));
  const bool has_gamma = !draw.random.one_in(5);
  const kd::NormOptions options = draw_epsilon(draw);
  Values y = reference::rms_norm(rows.in, Values(rows.cols, 1), options.epsilon);
  const Values gammas = stretched(gamma, extents);
  Values bound;
  for (std::size_t i = 0; i < y.size(); ++i) {
    y[i] *= has_gamma ? gammas[i] : 1;
    bound.push_back(rounding<T>(rows.cols + 8, std::abs(y[i])));
  }
  draw.expect(rows.y, y, bound);
  return draw.finish(rows.name("rms_norm"), [=, x = rows.x, out = rows.y](const auto& on) {
    has_gamma ? kd::rms_norm(on, x, gamma, out, options) : kd::rms_norm(on, x, out, options);
  });
}

/// n + 8 roundings of y.
template <class T>
Problem draw_l2_norm(Draw& draw) {
  const RowOperands<T> rows(draw, draw.random.among({1, 50}));
  const double epsilon = draw_epsilon(draw).epsilon;
  Values y = rows.in;
  Values bound;
  for (auto row = y.begin(); row != y.end(); row += rows.cols) {
    long double squares = epsilon;
    std::for_each(row, row + rows.cols, [&](long double x) { squares += x * x; });
    std::for_each(row, row + rows.cols, [&](double& x) {
      x = static_cast<double>(x / std::sqrt(squares));
      bound.push_back(rounding<T>(rows.cols + 8, std::abs(x)));
    });
  }
  draw.expect(rows.y, y, bound);
  return draw.finish(rows.name("l2_norm"), [=, x = rows.x, out = rows.y](const auto& on) {
    kd::l2_norm(on, x, out, {epsilon});
  });
}

template <class T>
Problem draw_activate(Draw& draw) {
  const RowOperands<T> rows(draw, draw.random.among({1e-3, 1.0, 6.0, 200.0}));
  const bool is_steep = draw.random.one_in(6);
  const kd::Activation activation =
      is_steep ? draw.random.among(steep_activations) : draw.random.among(activations);
  if (is_steep) draw.allow_flags();
  draw.note("activation", activation);
  const kd::ActivateOptions options{draw.random.among({0.01, 0.25, -1.0})};
  Values bound;
  for (const double x : rows.in)
    bound.push_back(activation_error<T>(activation, options.negative_slope, x));
  Values y = reference::activate(rows.in, activation, options.negative_slope);
  for (double& value : y)
    value = is_steep && value > std::numeric_limits<T>::max() ? infinity : value;
  draw.expect(rows.y, y, bound);
  return draw.finish(rows.name("activate"), [=, x = rows.x, out = rows.y](const auto& on) {
    kd::activate(on, x, out, activation, options);
  });
}

/// Correctly rounded. Either input may be the one that broadcasts, and that may be a number.
template <class T, kd::OpKind Kind>
Problem draw_arithmetic(Draw& draw) {
  using enum kd::OpKind;
  const RowOperands<T> rows(draw);
  if (draw.flavour == Flavour::Extreme || Kind == Divide) draw.allow_flags();
  const auto other = draw.input<T>("other", draw.broadcast(rows.x.extents()));
  const bool swaps = draw.random.one_in(3);
  draw.note("swaps", swaps);
  Values y = stretched(other, rows.x.extents());
  for (std::size_t i = 0; i < y.size(); ++i) {
    const auto a = static_cast<T>(swaps ? y[i] : rows.in[i]);
    const auto b = static_cast<T>(swaps ? rows.in[i] : y[i]);
    y[i] = Kind == Add ? a + b : Kind == Subtract ? a - b : Kind == Multiply ? a * b : a / b;
  }
  draw.expect(rows.y, y, Values(y.size(), 0));
  return draw.finish(rows.name(text(Kind).c_str()), [=, x = rows.x, out = rows.y](const auto& on) {
    const auto call = [&](const auto& a, const auto& b) {
      if constexpr (Kind == Add) kd::add(on, a, b, out);
      if constexpr (Kind == Subtract) kd::subtract(on, a, b, out);
      if constexpr (Kind == Multiply) kd::multiply(on, a, b, out);
      if constexpr (Kind == Divide) kd::divide(on, a, b, out);
    };
    if (other.size() == 1) return swaps ? call(*other.data(), x) : call(x, *other.data());
    swaps ? call(other, x) : call(x, other);
  });
}

/// A maximum is exact. A sum is within n roundings of the sum of |x|, and a mean likewise.
template <class T>
Problem draw_reduce(Draw& draw) {
  Random& random = draw.random;
  const Index axis = random.between(0, 2);
  const Index kind = random.between(0, 2);
  Extents<3> extents{draw.extent(4), draw.extent(20), draw.extent(70)};
  extents[axis] = std::max<Index>(draw.extent(random.one_in(8) ? 600 : 70), kind == 0 ? 0 : 1);
  const auto x = draw.input<T, 3>("x", extents);
  draw.season(x);
  const Index length = std::exchange(extents[axis], 1);
  const auto y = draw.writable<T, 3>("y", extents);
  const Values rows = values_of(x.permuted({axis == 0 ? 1 : 0, axis == 2 ? 1 : 2, axis}));
  Values expected(y.size(), kind == 2 ? -infinity : 0);
  Values bound(y.size());
  for (Index i = 0; i < std::ssize(rows); ++i) {
    double& result = expected[i / length];
    const double term = rows[i] / (kind == 1 ? length : 1);
    result = kind < 2 ? result + term : std::isnan(term) ? term : std::max(result, term);
    if (kind < 2 && std::isfinite(term))
      bound[i / length] += rounding<T>(length + 1, std::abs(term));
  }
  draw.expect(y, expected, bound);
  const bool keeps_axis = random.one_in(2);
  const kd::ReduceOptions options{axis - (random.one_in(2) ? 3 : 0)};
  draw.note("axis", options.axis);
  const char* const name = std::array{"reduce_sum", "reduce_mean", "reduce_max"}[kind];
  return draw.finish(RowOperands<T>::name(name), [=](const auto& on) {
    const auto into = [&](const auto& out) {
      if (kind == 0) kd::reduce_sum(on, x, out, options);
      if (kind == 1) kd::reduce_mean(on, x, out, options);
      if (kind == 2) kd::reduce_max(on, x, out, options);
    };
    keeps_axis ? into(y) : into(y.select(axis, 0));
  });
}

}  // namespace differential
