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

/// n + 8 roundings of y.
template <class T>
Problem draw_rms_norm(Draw& draw) {
  const RowOperands<T> rows(draw, draw.random.among({1, 50}));
  const auto gamma = draw.input<T, 1>("gamma", {rows.cols});
  const kd::NormOptions options = draw_epsilon(draw);
  const Values y = reference::rms_norm(rows.in, values_of(gamma), options.epsilon);
  Values bound;
  for (const double value : y) bound.push_back(rounding<T>(rows.cols + 8, std::abs(value)));
  draw.expect(rows.y, y, bound);
  return draw.finish(rows.name("rms_norm"), [=, x = rows.x, out = rows.y](const auto& on) {
    kd::rms_norm(on, x, gamma, out, options);
  });
}

template <class T>
Problem draw_activate(Draw& draw) {
  const RowOperands<T> rows(draw, draw.random.among({1e-3, 1.0, 6.0, 200.0}));
  const kd::Activation activation = draw.random.among(activations);
  draw.note("activation", activation);
  const kd::ActivateOptions options{draw.random.among({0.01, 0.25, -1.0})};
  Values bound;
  for (const double x : rows.in)
    bound.push_back(activation_error<T>(activation, options.negative_slope, x));
  draw.expect(rows.y, reference::activate(rows.in, activation, options.negative_slope), bound);
  return draw.finish(rows.name("activate"), [=, x = rows.x, out = rows.y](const auto& on) {
    kd::activate(on, x, out, activation, options);
  });
}

/// Correctly rounded.
template <class T, bool Adds>
Problem draw_arithmetic(Draw& draw) {
  const RowOperands<T> rows(draw);
  if (draw.flavour == Flavour::Extreme) draw.allow_flags();
  const auto other = draw.input<T>("other", draw.broadcast(rows.x.extents()));
  const Index height = rows.x.extent(1);
  Values y = rows.in;
  for (Index i = 0; i < std::ssize(y); ++i) {
    const T b = other(i / rows.cols / height % other.extent(0),
                      i / rows.cols % height % other.extent(1), i % rows.cols % other.extent(2));
    y[i] = static_cast<T>(Adds ? y[i] + b : y[i] * b);
  }
  draw.expect(rows.y, y, Values(y.size(), 0));
  return draw.finish(rows.name(Adds ? "add" : "multiply"),
                     [=, x = rows.x, out = rows.y](const auto& on) {
                       Adds ? kd::add(on, x, other, out) : kd::multiply(on, x, other, out);
                     });
}

}  // namespace differential
