// Checks, plans and runs a convolution with 8-bit weights. The integer kernel multiplies them as
// they are. For any other plan they are decoded to floats, one weight block at a time so that the
// scratch is bounded, and the float kernels run.
#pragma once

#include "kdispatch/detail/conv/checks.hpp"
#include "kdispatch/detail/conv/integer.hpp"
#include "kdispatch/detail/conv/tiled.hpp"
#include "kdispatch/detail/weights/quantize_filter.hpp"

namespace kdispatch::detail {

/// `rounds` is true if the image is to be rounded to 8 bits.
template <class D, class T = float>
void execute_quantized(const Call<D>& call, Convolution conv, const QuantizedFilter& weights,
                       bool rounds, const ConvPlan& plan) {
  const Workers workers = call.workers(plan);
  const ConvSchedule& schedule = plan.schedule;
  constexpr bool may_tile = Call<D>::paths(OpKind::Conv2d, tiled_conv_paths).tiled;
  if constexpr (may_tile) {
    if (plan.kernel == ConvKernel::Integer) {
      conv.quantized = &weights.matrix;
      return convolve<IntegerWorker<T>>({conv, nullptr, plan.tiling, schedule, call.machine.isa},
                                        workers);
    }
  }
  const FilterShape& filter = conv.filter;
  const ImageIo& io = conv.io;
  const Index inputs = rounds ? checked_count<4>({io.images, io.rows.input, io.cols.input,
                                                  filter.groups * filter.inputs})
                              : 0;
  const Scratch scratch(
      1,
      [&](Carver& carver) {
        T* const rounded = carver.take<T>(inputs);
        return std::pair{rounded,
                         carver.take<T>(decoded_elements(
                             weights.matrix, schedule.pack_groups * schedule.pack_outputs))};
      },
      rounds ? bounded_volume(io.images, io.rows.input, io.cols.input) : 0);
  if (rounds) conv.io.x = common::rounded_input(conv, scratch[0].first);
  for_each_weight_block(filter, schedule, [&](Range groups, Range outputs) {
    Convolution part = conv.part(groups, outputs);
    const Index first = groups.begin * filter.outputs + outputs.begin;
    part.raw = decode_filter(weights, {first, first + groups.size() * outputs.size()},
                             scratch[0].second, workers);
    if constexpr (may_tile) {
      if (plan.path == Path::Tiled) return convolve_tiled<T>(part, plan, call.machine.isa, workers);
    }
    common::conv2d(part);
  });
}

template <class D>
void run_quantized_conv(const Call<D>& call, const View<const float, 4>& x,
                        const QuantizedFilter& weights, const View<float, 4>& y,
                        const ConvOptions& options) {
  constexpr const char* op = "conv2d";
  const CallLog log(call);
  check_packed_groups(op, weights.shape, options.groups);
  QuantizedConvProblem problem{checked_conv_problem(x.extents(), weights.extents(), options),
                               options.quantize_activations};
  const Convolution conv =
      checked_convolution(op, problem.conv, sliding_of(problem.conv), x, y, options);
  const ConvPlan plan = call.plan(problem, facts_of(conv));
  if (!y.empty()) execute_quantized(call, conv, weights, rounds_image(problem), plan);
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
