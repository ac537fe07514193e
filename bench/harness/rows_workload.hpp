// A kernel along each row of a dense matrix, out of place.
#pragma once

#include <numeric>
#include <stdexcept>

#include "harness/buffer.hpp"
#include "harness/measure.hpp"

namespace bench {

enum class RowKernel { Softmax, LayerNorm, RmsNorm, Gelu };

inline RowKernel row_kernel_named(const std::string& name) {
  if (name == "softmax") return RowKernel::Softmax;
  if (name == "layer_norm") return RowKernel::LayerNorm;
  if (name == "rms_norm") return RowKernel::RmsNorm;
  if (name == "gelu") return RowKernel::Gelu;
  throw std::invalid_argument("no row kernel is named " + name);
}

struct RowsWorkload final : Workload {
  static constexpr float epsilon = 1e-5F;

  explicit RowsWorkload(const Case& spec)
      : kernel(row_kernel_named(spec.text("kernel"))),
        rows(spec.integer("rows")),
        columns(spec.integer("columns")),
        x(rows * columns, 0, 4),
        gamma(columns, 1),
        beta(columns, 2),
        y(rows * columns, 3) {}

  void poison_output() override { y.poison(); }

  Errors errors() const override {
    if (y.count_finite() != y.size()) return Errors::incomplete();
    // Tight enough to tell GELU's erf form from its tanh form. Softmax's outputs are all small.
    const double tolerance = 5e-5;
    const double floor = kernel == RowKernel::Softmax ? 0 : 1;
    Errors errors;
    for (const Index row : sample_positions(rows, 4)) {
      const std::vector<double> expected = reference(row);
      for (Index i = 0; i < columns; ++i) {
        errors.add(y[row * columns + i], expected[i], tolerance * (floor + std::abs(expected[i])));
      }
    }
    return errors;
  }

  const RowKernel kernel;
  const Index rows, columns;
  Buffer<float> x, gamma, beta, y;

 private:
  std::vector<double> reference(Index row) const {
    std::vector<double> values(&x[row * columns], &x[row * columns] + columns);
    const auto sum = [&] { return std::accumulate(values.begin(), values.end(), 0.0); };
    if (kernel == RowKernel::Gelu) {
      for (double& value : values) value *= (1 + std::erf(value / std::sqrt(2.0))) / 2;
    } else if (kernel == RowKernel::Softmax) {
      for (double& value : values) value = std::exp(value);
      const double total = sum();
      for (double& value : values) value /= total;
    } else {
      const bool centred = kernel == RowKernel::LayerNorm;
      const double mean = centred ? sum() / double(columns) : 0;
      for (double& value : values) value -= mean;
      const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
      const double spread = std::sqrt(squares / double(columns) + epsilon);
      for (Index i = 0; i < columns; ++i) {
        values[i] = values[i] / spread * gamma[i] + (centred ? beta[i] : 0);
      }
    }
    return values;
  }
};

}  // namespace bench
