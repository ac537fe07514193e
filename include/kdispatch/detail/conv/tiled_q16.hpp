// The outer loops of a convolution on 16-bit codes. Weights that are floats are rounded one weight
// block at a time, which bounds the scratch.
#pragma once

#include "kdispatch/detail/conv/q16.hpp"
#include "kdispatch/detail/conv/tiled.hpp"

namespace kdispatch::detail {

/// Calls `body(part)` for parts of the convolution whose weights are codes.
template <class T, class Body>
void with_rounded_weights(const Convolution& conv, const ConvSchedule& schedule, Isa isa,
                          Workers workers, const Body& body) {
  if (conv.codes != nullptr) return body(conv);
  FilterShape largest = conv.filter;
  largest.groups = schedule.pack_groups;
  largest.outputs = schedule.pack_outputs;
  const Lease lease(Q16FilterLayout(largest, conv.transposed).bytes());
  const auto round_and_run = [&](Convolution part) {
    round_filter(q16_rounders<T>(isa), part.packed, {part.filter, conv.transposed}, lease.data(),
                 workers);
    part.codes = lease.data();
    body(part);
  };
  if (!conv.is_packed()) return with_packed_weights(conv, schedule, isa, workers, round_and_run);
  for_each_weight_block(conv.filter, schedule, [&](Range groups, Range outputs) {
    round_and_run(conv.part(groups, outputs));
  });
}

/// Also runs Winograd on a filter that has no direct form in floats to fall back on.
template <class T>
void convolve_q16(const Convolution& conv, const ConvPlan& plan, Isa isa, Workers workers) {
  with_rounded_weights<T>(conv, plan.schedule, isa, workers, [&](const Convolution& rounded) {
    const ConvCall call{rounded, nullptr, plan.tiling, plan.schedule, isa};
    const bool windows = plan.schedule.windows_at_once > 0;
    if (plan.kernel == ConvKernel::Winograd) {
      return windows ? convolve<WinogradWorker<T, Q16WindowWorker<T>>>(call, workers)
                     : convolve<WinogradWorker<T, Q16PixelWorker<T>>>(call, workers);
    }
    windows ? convolve<Q16WindowWorker<T>>(call, workers)
            : convolve<Q16PixelWorker<T>>(call, workers);
  });
}

/// `Path::Common`. Under `Precision::Fast` it runs on the codes that packing would store.
template <class T, class D>
void convolve_common(const Call<D>& call, const Convolution& conv, const ConvPlan& plan) {
  if constexpr (Call<D>::may_be_fast) {
    const auto on_codes = [](const Convolution& rounded) {
      const Q16FilterLayout layout(rounded.filter, rounded.transposed);
      common::conv2d(rounded, [&](Index group, Index output, Index input, Index tap) {
        return layout.value(rounded.codes, group, output, tap * layout.filter.inputs + input);
      });
    };
    if (plan.precision == Precision::Fast || conv.has_only_codes())
      return with_rounded_weights<T>(conv, plan.schedule, call.machine.isa, {}, on_codes);
  }
  common::conv2d(conv);
}

}  // namespace kdispatch::detail
