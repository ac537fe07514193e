// Checks, plans and runs `conv2d` with float weights. A 1x1 filter goes to matmul, and any other to
// the drivers in tiled.hpp, to the BLAS or to plain C++.
#pragma once

#include "kdispatch/detail/conv/blas.hpp"
#include "kdispatch/detail/conv/checks.hpp"
#include "kdispatch/detail/conv/common.hpp"
#include "kdispatch/detail/conv/tiled_q16.hpp"
#include "kdispatch/detail/matmul/run.hpp"
#include "kdispatch/detail/runtime/call.hpp"

namespace kdispatch::detail {

/// The matmul that a 1x1 convolution equals. Its pixels must be evenly spaced.
inline Product<float> as_matmul(const Convolution& conv, const Config& config) {
  const ImageIo& io = conv.io;
  const Image<const float> raw = conv.raw.first;
  Product<float> product{.m = io.rows.output * io.cols.output,
                         .n = conv.filter.outputs,
                         .k = conv.filter.inputs,
                         .a = Matrix<const float>{io.x.data, io.x.col, io.x.channel},
                         .b = conv.is_packed()
                                  ? conv.packed.first
                                  : Matrix<const float>{raw.data, raw.channel,
                                                        conv.filter.outputs > 1 ? raw.image : 1},
                         .b_panel = conv.packed.panel,
                         .c = {io.y.data, io.y.col, io.y.channel},
                         .epilogue = conv.epilogue(io.residual),
                         .count = io.images,
                         .a_step = io.x.image,
                         .c_step = io.y.image,
                         .residual_step = io.residual.image};
  const bool rounds_alike = config.reproducible && config.precision == Precision::Fast;
  if (conv.has_only_codes() || (conv.codes != nullptr && rounds_alike)) {
    product.type = ElementType::Q16;
    product.b = Matrix<const std::byte>{conv.codes, lowp_width, 1};
    product.b_panel = q16_layout(product.k, product.n).panel_bytes();
  } else if (product.c.col != 1 && product.c.row == 1 && product.a.row == 1 && !conv.is_packed() &&
             !rounds_alike) {
    // For a channels-first image, weights times image has contiguous rows, and needs no copy.
    product.transpose();
  }
  product.normalise();
  return product;
}

template <class D, class T = float>
void execute(const Call<D>& call, const Convolution& conv, Product<float>& product,
             const ConvPlan& plan) {
  constexpr PathSet paths = Call<D>::paths(OpKind::Conv2d, conv_paths);
  // A filter with only codes cannot use the BLAS, so it needs another path even under `Blas`.
  constexpr PathSet paths_of_codes = Call<D>::may_be_fast
                                         ? Call<D>::paths(OpKind::Conv2d, tiled_conv_paths)
                                         : PathSet{.common = false};
  const Isa isa = call.machine.isa;
  if constexpr (paths_of_codes.tiled) {
    if (plan.kernel == ConvKernel::Matmul && plan.precision == Precision::Fast)
      return multiply_natively<Q16Code>(call, product, plan.schedule.product);
    if (plan.kernel == ConvKernel::Q16 ||
        (plan.kernel == ConvKernel::Winograd && conv.has_only_codes()))
      return convolve_q16<T>(conv, plan, isa, call.workers(plan));
  }
  if constexpr (paths.tiled) {
    if (plan.kernel == ConvKernel::Matmul)
      return multiply_natively<T>(call, product, plan.schedule.product);
    if (plan.path == Path::Tiled) return convolve_tiled<T>(conv, plan, isa, call.workers(plan));
  }
  if constexpr (paths.blas) {
    if (plan.path == Path::Blas) {
      return with_packed_weights(conv, plan.schedule, isa, {}, [&](const Convolution& packed) {
        convolve<BlasConvWorker<T>>(
            {packed, nullptr, blas_conv_tiling, plan.schedule, isa, call.blas}, {});
      });
    }
  }
  if constexpr (paths.common || paths_of_codes.common) convolve_common<T>(call, conv, plan);
}

/// The weights are a view or a `PackedFilter`.
template <class D, class Weights>
void run_conv(const Call<D>& call, const View<const float, 4>& x, const Weights& weights,
              const View<float, 4>& y, const ConvOptions& options) {
  constexpr const char* op = "conv2d";
  const CallLog log(call);
  check_if_packed(op, call.config(), weights, options.groups);
  ConvProblem problem = checked_conv_problem(x.extents(), weights.extents(), options);
  Convolution conv = checked_convolution(op, problem, sliding_of(problem), x, y, options);
  problem.weights = bind_weights<false>(op, weights, y, conv);
  Product<float> product =
      is_plain_matmul(problem) ? as_matmul(conv, call.config()) : Product<float>{};
  ConvFacts facts = facts_of(conv);
  facts.product = product.problem();
  facts.product_facts = product.facts(call.config().reproducible);
  const ConvPlan plan = call.plan(problem, facts);
  if (!y.empty()) execute(call, conv, product, plan);
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
