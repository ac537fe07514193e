// Checks, plans and runs `conv_transpose2d`. By the polyphase decomposition, the outputs that use
// the same taps form an ordinary convolution at stride 1. So the ordinary drivers and kernels run
// it, no inserted zero is multiplied, and one packing serves any stride. Only the overlap-add
// kernel, for few output channels, is its own.
#pragma once

#include "kdispatch/detail/conv/checks.hpp"
#include "kdispatch/detail/conv/overlap_add.hpp"
#include "kdispatch/detail/conv/tiled_q16.hpp"
#include "kdispatch/detail/weights/pack_transposed.hpp"

namespace kdispatch::detail {

inline ConvProblem checked_transposed_ranges(const Indices<4>& x, const Indices<4>& weights,
                                             const ConvOptions& options) {
  constexpr const char* op = "conv_transpose2d";
  check_groups(op, "input", x[1], options.groups);
  if (weights[0] != x[1] || weights[1] < 0 || weights[1] > max_index / options.groups) {
    fail(op, ": weights has extents ", listed(weights), ", expected [", x[1],
         ", out_channels / groups, height, width]: x has ", x[1], " channels");
  }
  const ConvProblem problem = conv_problem(x, weights, weights[1] * options.groups, options);
  check_transposed_ranges(problem);
  return problem;
}

inline Indices<4> transposed_extents(const Indices<4>& x, const Indices<4>& weights,
                                     const ConvOptions& options, HeightWidth output_padding) {
  const ConvTransposeProblem problem{checked_transposed_ranges(x, weights, options),
                                     output_padding};
  check_problem(problem);
  const Sliding sliding = sliding_of(problem);
  return {x[0], problem.conv.out_channels, sliding.rows.output, sliding.cols.output};
}

/// Infers the output padding from the extents of y.
inline HeightWidth checked_output_padding(const ConvProblem& problem, const Indices<4>& y) {
  const Sliding plain = sliding_of(ConvTransposeProblem{problem});
  const HeightWidth least{plain.rows.output, plain.cols.output};
  const HeightWidth extra = most_output_padding(problem);
  const HeightWidth most{least.height + extra.height, least.width + extra.width};
  // Where the padding leaves nothing, `check_problem` says so.
  if (std::min(most.height, most.width) < 1) return 0;
  if (y[2] < least.height || y[2] > most.height || y[3] < least.width || y[3] > most.width) {
    fail("conv_transpose2d: y has extents ", listed(y),
         ", which no output_padding explains: expected an image of ",
         HeightWidth{std::max<Index>(least.height, 1), std::max<Index>(least.width, 1)}, " to ",
         most);
  }
  return {y[2] - least.height, y[3] - least.width};
}

template <class T>
void convolve_by_overlap_add(Convolution conv, const ConvPlan& plan, Isa isa, Workers workers) {
  if (plan.schedule.swaps_axes) conv.swap_axes();
  const auto run = [&](const Convolution& part) {
    convolve<OverlapAddWorker<T>>({part, nullptr, plan.tiling, plan.schedule, isa}, workers);
  };
  if (conv.is_packed()) return run(conv);
  if (plan.schedule.reads_raw_weights) {
    return for_each_weight_block(conv.filter, plan.schedule, [&](Range group, Range output) {
      Convolution part = conv.part(group, output);
      const Image<const float> forwards =
          part.raw.first.from(0, conv.filter.height - 1, conv.filter.width - 1, 0);
      part.by_taps = {{forwards.data, forwards.channel, 1}};
      run(part);
    });
  }
  const Lease lease(by_taps_layout(conv.filter, isa).elements() * Index{sizeof(T)});
  conv.by_taps =
      pack_by_taps(conv.raw, conv.filter, isa, reinterpret_cast<T*>(lease.data()), workers);
  run(conv);
}

template <class T, class D>
void execute_transposed(const Call<D>& call, const Convolution& conv, const ConvPlan& plan) {
  if constexpr (Call<D>::paths(OpKind::ConvTranspose2d, tiled_conv_paths).tiled) {
    const Isa isa = call.machine.isa;
    if constexpr (Call<D>::may_be_fast) {
      if (plan.kernel == ConvKernel::Q16)
        return convolve_q16<T>(conv, plan, isa, call.workers(plan));
    }
    if (plan.kernel == ConvKernel::OverlapAdd)
      return convolve_by_overlap_add<T>(conv, plan, isa, call.workers(plan));
    if (plan.path == Path::Tiled) return convolve_tiled<T>(conv, plan, isa, call.workers(plan));
  }
  convolve_common<T>(call, conv, plan);
}

/// The weights are a view or a `PackedTransposedFilter`.
template <class D, class Weights, class T = float>
void run_conv_transpose(const Call<D>& call, const View<const float, 4>& x, const Weights& weights,
                        const View<float, 4>& y, const ConvOptions& options) {
  constexpr const char* op = "conv_transpose2d";
  const CallLog log(call);
  check_if_packed(op, call.config(), weights, options.groups);
  ConvTransposeProblem problem{checked_transposed_ranges(x.extents(), weights.extents(), options)};
  problem.output_padding = checked_output_padding(problem.conv, y.extents());
  check_problem(problem);
  Convolution conv = checked_convolution(op, problem.conv, sliding_of(problem), x, y, options);
  problem.conv.weights = bind_weights<true>(op, weights, y, conv);
  ConvFacts facts = facts_of(conv);
  facts.contiguous_taps = conv.raw.first.col == -1 && conv.raw.first.row == -conv.filter.width;
  const ConvPlan plan = call.plan(problem, facts);
  if (!y.empty()) execute_transposed<T>(call, conv, plan);
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
