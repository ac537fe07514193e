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

/// `Path::Common`, on the weights that packing under `Precision::Fast` would store.
template <class T>
void convolve_common_q16(const Convolution& conv, const ConvPlan& plan, Isa isa) {
  with_rounded_weights<T>(conv, plan.schedule, isa, {}, [](Convolution rounded) {
    rounded.packed = {};
    common::conv2d(rounded);
  });
}

}  // namespace kdispatch::detail
