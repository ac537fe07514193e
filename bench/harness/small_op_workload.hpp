// Arithmetic, softplus, exp, squared ReLU, an L2 norm or a reduction, on a dense matrix.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>

#include "harness/buffer.hpp"
#include "harness/measure.hpp"

namespace bench {

struct SmallOpWorkload final : Workload {
  explicit SmallOpWorkload(const Case& spec)
      : op(spec.text("kernel")),
        rows(spec.integer("rows")),
        columns(spec.integer("columns")),
        outputs(op.starts_with("reduce_") ? 1 : columns),
        x(rows * columns, 0, 4),
        other(x.size(), 1, [](Index i) { return 1 + float(i % 7); }),
        y(rows * outputs, 3) {}

  void poison_output() override { y.poison(); }

  Errors errors() const override {
    if (y.count_finite() != y.size()) return Errors::incomplete();
    const double floor = op == "reduce_sum" ? std::sqrt(columns) : 0.1;
    Errors errors;
    for (const Index at : sample_positions(y.size(), 64)) {
      const double exact = reference(at);
      errors.add(y[at], exact, 5e-5 * (floor + std::abs(exact)));
    }
    return errors;
  }

  const std::string op;
  const Index rows, columns;
  const Index outputs;  // of each row
  Buffer<float> x, other, y;

 private:
  double reference(Index at) const {
    const double value = x[at];
    const std::span row(&x[at / outputs * columns], columns);
    const double sum = std::accumulate(row.begin(), row.end(), 0.0);
    if (op == "softplus") return std::log1p(std::exp(value));
    if (op == "exp") return std::exp(value);
    if (op == "squared_relu") return std::pow(std::max(value, 0.0), 2);
    if (op == "subtract") return value - other[at];
    if (op == "divide") return value / other[at];
    if (op == "l2_norm")
      return value / std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
    if (op == "reduce_sum") return sum;
    if (op == "reduce_mean") return sum / double(columns);
    if (op == "reduce_max") return *std::max_element(row.begin(), row.end());
    throw std::invalid_argument("no op is named " + op);
  }
};

}  // namespace bench
