// The gated MLP: hidden = activation(x * gate) .* (x * up), and then y = hidden * down.
//
// Where gate and up have one format, they are paired: they share one prepared A, and the gating
// happens in the epilogue, so the two results are never stored apart. Each row of x is read before
// its row of y is written, so y may be x. Without a gate, hidden = activation(x * up).
#pragma once

#include "kdispatch/detail/blocks/mlp_checks.hpp"
#include "kdispatch/detail/blocks/steps.hpp"
#include "kdispatch/detail/matmul/joined.hpp"

namespace kdispatch::detail {

/// c = a * the layer + its bias, as yet without the weights.
inline Product<float> layer_product(const MlpLayer& layer, Index rows, Matrix<const float> a,
                                    Matrix<float> c, const GatedMlpOptions& options) {
  Product<float> product{.m = rows, .n = layer.weights.n, .k = layer.weights.k, .a = a, .c = c};
  product.epilogue.residual = c;
  if (layer.bias)
    product.epilogue.bias = {layer.bias->data(), 0, matrix_of(with_rank<2>(*layer.bias)).col};
  product.quantizes_a = options.quantize_activations;
  return product;
}

/// The same with the weights, for a layer of one part.
inline Product<float> single_product(const MlpLayer& layer, Index rows, Matrix<const float> a,
                                     Matrix<float> c, const GatedMlpOptions& options) {
  Product<float> product =
      product_with(layer_product(layer, rows, a, c, options), layer.weights.parts[0]);
  product.normalise();
  return product;
}

/// For an MLP without a gate.
inline Product<float> with_activation(Product<float> up, const GatedMlpOptions& options) {
  up.epilogue.activation = activator_of<float>(options);
  return up;
}

template <class D>
void write_hidden_by_parts(const Call<D>& call, const MlpLayers& mlp, Index rows,
                           Matrix<const float> x, Matrix<float> hidden, bool plainly,
                           const GatedMlpOptions& options) {
  const Scratch scratch(
      1, [&](Carver& carver) { return carve_matrix(carver, rows, mlp.inner()); }, rows);
  const Matrix<float> up = scratch[0];
  multiply_joined(call, layer_product(mlp.gate, rows, x, hidden, options), mlp.gate.weights);
  multiply_joined(call, layer_product(mlp.up, rows, x, up, options), mlp.up.weights);
  const GateKernel<float> kernel =
      plainly ? gate_plainly<float> : gate_kernel<FloatFor<D>>(call.machine.isa);
  const Workers workers = call.workers(plainly ? 0 : volume(rows, mlp.inner()));
  workers.for_each(rows, [&](Index row, int /*worker*/) {
    kernel(&hidden(row, 0), &up(row, 0), mlp.inner(), options);
  });
}

template <class D>
void write_hidden_paired(Call<D> call, const MlpLayers& mlp, Index rows, Matrix<const float> x,
                         Matrix<float> hidden, const GatedMlpOptions& options) {
  call.blas =
      nullptr;  // it cannot take a pair, even if the gate's entry in a tuning table names it
  const Gate<float> gate{single_product(mlp.gate, rows, x, hidden, options),
                         gate_kernel<FloatFor<D>>(call.machine.isa), &options};
  Product<float> up = single_product(mlp.up, rows, x, hidden, options);
  up.gate = &gate;
  run_any_product(call, up);
}

/// For checked operands.
template <class D>
void apply_mlp(const Call<D>& call, const MlpLayers& mlp, Index rows, Matrix<const float> x,
               Matrix<float> y, const GatedMlpOptions& options) {
  const CallLog log(call);
  const GatedMlpProblem problem{rows,       mlp.gate.weights.k, mlp.inner(), mlp.down.weights.n,
                                mlp.type(), mlp.has_gate};
  const GatedMlpPlan plan = call.plan(problem, MlpFacts{mlp.are_alike()});
  if (rows > 0 && problem.outputs > 0) {
    const auto carve = [&](Carver& carver, Index count) {
      return carve_matrix(carver, count, mlp.inner());
    };
    run_steps(
        call, plan, rows, 1, carve, [&](const Call<D>& steps, Matrix<float> hidden, Range slice) {
          const Matrix<const float> from = x.from(slice.begin, 0);
          if (!mlp.has_gate) {
            const Product<float> up = layer_product(mlp.up, slice.size(), from, hidden, options);
            multiply_joined(steps, with_activation(up, options), mlp.up.weights);
          } else if (plan.paired) {
            write_hidden_paired(steps, mlp, slice.size(), from, hidden, options);
          } else {
            write_hidden_by_parts(steps, mlp, slice.size(), from, hidden, !plan.native, options);
          }
          Product<float> down =
              layer_product(mlp.down, slice.size(), hidden, y.from(slice.begin, 0), options);
          down.epilogue.beta = options.beta;
          multiply_joined(steps, down, mlp.down.weights);
        });
  }
  log.finish(problem, plan);
}

template <class D, class Mlp, std::size_t Rank>
void run_gated_mlp(const Call<D>& call, const View<const float, Rank>& x, const Mlp& weights,
                   const View<float, Rank>& y, const GatedMlpOptions& options) {
  const MlpLayers mlp(weights);
  const char* const op = Gated<Mlp> ? "gated_mlp" : "ungated_mlp";
  check_layers(op, call.config(), mlp, {x.extents()[Rank - 1], mlp.inner(), mlp.down.weights.n}, y);
  check_mlp_call<Mlp>(op, x, y, mlp.down.weights.n, options);
  // As a product, the batch merges into one matrix where its rows are evenly spaced.
  Product<float> rows{.m = x.extents()[Rank - 2],
                      .k = 1,
                      .a = matrix_of(x),
                      .c = matrix_of(y),
                      .count = batch_extent(x.extents()),
                      .a_step = batch_step(x),
                      .c_step = batch_step(y)};
  rows.normalise();
  for (Index index = 0; index < rows.count; ++index) {
    const Product<float> item = rows.item(index);
    apply_mlp(call, mlp, item.m, item.a.as<float>(), item.c, options);
  }
}

}  // namespace kdispatch::detail
