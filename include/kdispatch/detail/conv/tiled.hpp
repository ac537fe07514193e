// The drivers that every kind of convolution shares.
#pragma once

#include <utility>

#include "kdispatch/detail/conv/channelwise.hpp"
#include "kdispatch/detail/conv/common.hpp"
#include "kdispatch/detail/conv/implicit.hpp"
#include "kdispatch/detail/conv/planes.hpp"
#include "kdispatch/detail/conv/winograd.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/detail/weights/pack_filter.hpp"

namespace kdispatch::detail {

inline ConvFacts facts_of(const Convolution& conv) {
  const Frames& frames = conv.frames;
  const bool planar = frames.x.col == 1 && frames.x.channel != 1 && frames.y.col == 1 &&
                      (frames.residual.data == nullptr || frames.residual.has_strides_of(frames.y));
  ConvFacts facts{facts_of(frames), planar};
  facts.late_residual = conv.late_residual;
  return facts;
}

/// Runs `Worker` over the patches and the shares of the channels, for packed weights.
template <class Worker>
[[gnu::noinline]] void convolve(ConvCall call, Workers workers) {
  const Convolution& conv = call.conv;
  const FilterShape& filter = conv.filter;
  const ConvSchedule& schedule = call.schedule;
  const PatchGrid& grid = schedule.grid;
  const SumKernels<float> copies = output_kernels<float>(call.isa);

  const Index channels = filter.groups * filter.outputs;
  const Index ways = grid.out.ways;
  const bool orders_bias = conv.bias.data != nullptr && (conv.bias.col != 1 || ways > 1);
  const Lease ordered(orders_bias ? channels * Index{sizeof(float)} : 0);
  auto* const bias = reinterpret_cast<float*>(ordered.data());
  for (Index i = 0; i < channels && orders_bias; ++i)
    bias[i % ways * (channels / ways) + i / ways] = conv.bias(0, i);
  call.bias = orders_bias ? bias : conv.bias.data;

  const Scratch scratch(workers.count, [&](Carver& carver) {
    const PatchStage stage(carver, grid, copies);
    return std::pair{stage, Worker(carver, call, grid)};
  });
  const Index patches = grid.count();
  workers.for_each(patches * schedule.shares, [&](Index task, int worker) {
    const Index part = schedule.shares_first ? task / patches : task % schedule.shares;
    const Index place = schedule.shares_first ? task % patches : task / schedule.shares;
    ChannelShare share{{0, filter.groups}, {0, filter.outputs}};
    if (filter.groups > 1) {
      share.groups = even_part(filter.groups, schedule.shares, part);
    } else {
      share.outputs = even_part(filter.outputs, schedule.shares, part, schedule.share_step);
    }
    if (share.groups.empty() || share.outputs.empty()) return;
    const Frames patch =
        patch_of(conv.frames, grid, place)
            .channels_from(share.groups.begin * filter.inputs,
                           share.groups.begin * filter.outputs + share.outputs.begin);
    if (patch.pixels() == 0) return;
    const auto state = scratch[worker];
    state.first.run(patch, share.groups.size() * filter.inputs,
                    share.groups.size() * share.outputs.size(), [&](const Frames& staged) {
                      const auto run = [&](const Frames& part) { state.second.run(part, share); };
                      // Most kernels take a transposed convolution one phase at a time.
                      if constexpr (requires { Worker::takes_all_phases; }) {
                        run(staged);
                      } else {
                        staged.for_each_spread_phase(run);
                      }
                    });
  });
}

/// Calls `body(groups, outputs)` for each chunk of the weights. The first is the largest, so no
/// later one allocates.
template <class Body>
void for_each_chunk(const FilterShape& filter, const ConvSchedule& schedule, const Body& body) {
  for_each_range(filter.groups, schedule.chunk_groups, [&](Range groups) {
    for_each_range(filter.outputs, schedule.chunk_outputs,
                   [&](Range outputs) { body(groups, outputs); });
  });
}

/// Calls `body(packed)` for the whole, or for each chunk of raw weights.
template <class Body>
void with_packed_weights(const Convolution& conv, const ConvSchedule& schedule, Isa isa,
                         Workers workers, const Body& body) {
  if (conv.is_packed()) return body(conv);
  const MatmulKernels<float>& kernels = matmul_kernels<float>(isa);
  FilterLayout layout{conv.filter, kernels.panel_width, schedule.channelwise_weights};
  layout.filter.groups = schedule.chunk_groups;
  layout.filter.outputs = schedule.chunk_outputs;
  const Lease lease(layout.elements() * Index{sizeof(float)});
  for_each_chunk(conv.filter, schedule, [&](Range groups, Range outputs) {
    Convolution part = conv.part(groups, outputs);
    layout.filter = part.filter;
    part.packed =
        pack_filter(part.raw, layout, reinterpret_cast<float*>(lease.data()), kernels, workers);
    body(part);
  });
}

/// For weights of floats, and any kernel but `Matmul`.
template <class T>
void convolve_tiled(const Convolution& conv, const ConvPlan& plan, Isa isa, Workers workers) {
  with_packed_weights(conv, plan.schedule, isa, workers, [&](const Convolution& packed) {
    const ConvCall chunk{packed, nullptr, plan.tiling, plan.schedule, isa};
    if (plan.schedule.plane_band > 0) return convolve_planes<T>(chunk, plan.tasks, workers);
    if (plan.kernel == ConvKernel::Winograd) return convolve<WinogradWorker<T>>(chunk, workers);
    if (plan.kernel == ConvKernel::Implicit) return convolve<ImplicitWorker<T>>(chunk, workers);
    convolve<ChannelwiseWorker<T>>(chunk, workers);
  });
}

template <OpKind Kind, class T, class D>
void execute_tiled_or_common(const Call<D>& call, const Convolution& conv, const ConvPlan& plan) {
  if constexpr (Call<D>::paths(Kind, tiled_conv_paths).tiled) {
    if (plan.path == Path::Tiled)
      return convolve_tiled<T>(conv, plan, call.machine.isa, call.workers(plan));
  }
  common::conv2d(conv);
}

}  // namespace kdispatch::detail
