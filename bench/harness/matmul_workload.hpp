// C = A * B, row-major, for each matrix of a batch.
#pragma once

#include <type_traits>

#include "harness/buffer.hpp"
#include "harness/measure.hpp"

namespace bench {

// Where the elements of a batch of matrices lie. Strides are in elements.
struct MatrixLayout {
  MatrixLayout(Index rows, Index columns, bool is_transposed, Index min_leading)
      : transposed(is_transposed),
        leading(std::max(transposed ? rows : columns, min_leading)),
        row_stride(transposed ? 1 : leading),
        column_stride(transposed ? leading : 1),
        batch_stride(leading * (transposed ? columns : rows)) {}

  Index offset(Index item, Index row, Index column) const {
    return item * batch_stride + row * row_stride + column * column_stride;
  }

  bool transposed;
  Index leading, row_stride, column_stride, batch_stride;
};

template <class T>
struct MatmulWorkload final : Workload {
  explicit MatmulWorkload(const Case& spec)
      : batch(spec.integer("batch")),
        m(spec.integer("m")),
        n(spec.integer("n")),
        k(spec.integer("k")),
        packed(spec.flag("packed")),
        a_layout(m, k, spec.flag("transpose_a"), spec.integer("stride")),
        b_layout(k, n, spec.flag("transpose_b"), spec.integer("stride")),
        c_layout(m, n, false, spec.integer("stride")),
        a(batch * a_layout.batch_stride, 0),
        b(make_copies<T>(spec.integer("copies"), batch * b_layout.batch_stride, 1)),
        c(batch * c_layout.batch_stride, 2) {}

  Index copies() const override { return std::ssize(b); }
  void poison_output() override { c.poison(); }

  Errors errors() const override {
    if (c.count_finite() != batch * m * n) return Errors::incomplete();
    const double tolerance = std::is_same_v<T, float> ? 4e-6 : 1e-14;
    Errors errors;
    for (const Index position : sample_positions(batch * m * n, 64)) {
      const Index item = position / (m * n), row = position / n % m, column = position % n;
      double sum = 0, magnitude = 0;
      for (Index i = 0; i < k; ++i) {
        const double product =
            double{a[a_layout.offset(item, row, i)]} * b[0][b_layout.offset(item, i, column)];
        sum += product;
        magnitude += std::abs(product);
      }
      errors.add(c[c_layout.offset(item, row, column)], sum, tolerance * magnitude);
    }
    return errors;
  }

  const Index batch, m, n, k;
  const bool packed;  // whether B may be prepared before timing
  const MatrixLayout a_layout, b_layout, c_layout;
  Buffer<T> a;
  std::vector<Buffer<T>> b;
  Buffer<T> c;
};

// Calls `run(workload)` with the case's element type.
template <class Run>
void with_matmul_workload(const Case& spec, Run run) {
  if (spec.text("type") == "f64") {
    MatmulWorkload<double> workload(spec);
    run(workload);
  } else {
    MatmulWorkload<float> workload(spec);
    run(workload);
  }
}

}  // namespace bench
