// The outer loops of every kind of convolution. Raw weights are packed one weight block at a time.
// For each block, `convolve` gives the threads their tasks, stages each task's patch, and passes it
// to the worker of the plan's kernel.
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
  const ImageIo& io = conv.io;
  const bool planar = io.x.col == 1 && io.x.channel != 1 && io.y.col == 1 &&
                      (io.residual.data == nullptr || io.residual.has_strides_of(io.y));
  ConvFacts facts{facts_of(io), planar};
  facts.late_residual = conv.late_residual;
  facts.has_codes = conv.codes != nullptr;
  facts.has_only_codes = conv.has_only_codes();
  return facts;
}

/// Runs `Worker` on every patch and channel share. The weights must be in the form that it reads.
template <class Worker>
[[gnu::noinline]] void convolve(ConvCall call, Workers workers) {
  const Convolution& conv = call.conv;
  const FilterShape& filter = conv.filter;
  const ConvSchedule& schedule = call.schedule;
  const PatchGrid& grid = schedule.grid;
  const SumKernels<float> copies = output_kernels<float>(call.isa);

  const Index channels = filter.groups * filter.outputs;
  const Index interleave = grid.out.interleave;
  const bool orders_bias = conv.bias.data != nullptr && (conv.bias.col != 1 || interleave > 1);
  const Lease ordered(orders_bias ? channels * Index{sizeof(float)} : 0);
  auto* const bias = reinterpret_cast<float*>(ordered.data());
  for (Index i = 0; i < channels && orders_bias; ++i)
    bias[i % interleave * (channels / interleave) + i / interleave] = conv.bias(0, i);
  call.bias = orders_bias ? bias : conv.bias.data;

  const Scratch scratch(workers.count, [&](Carver& carver) {
    const PatchStage stage(carver, grid, copies);
    return std::pair{stage, Worker(carver, call, grid)};
  });
  const Index patches = grid.count();
  workers.for_each(patches * schedule.shares, [&](Index task, int worker) {
    const Index part = schedule.share_major ? task / patches : task % schedule.shares;
    const Index place = schedule.share_major ? task % patches : task / schedule.shares;
    ChannelShare share{{0, filter.groups}, {0, filter.outputs}};
    if (filter.groups > 1) {
      share.groups = even_part(filter.groups, schedule.shares, part);
    } else {
      share.outputs = even_part(filter.outputs, schedule.shares, part, schedule.share_step);
    }
    if (share.groups.empty() || share.outputs.empty()) return;
    const ImageIo patch =
        patch_of(conv.io, grid, place)
            .channels_from(share.groups.begin * filter.inputs,
                           share.groups.begin * filter.outputs + share.outputs.begin);
    if (patch.pixels() == 0) return;
    const auto state = scratch[worker];
    state.first.run(patch, share.groups.size() * filter.inputs,
                    share.groups.size() * share.outputs.size(), [&](const ImageIo& staged) {
                      const auto run = [&](const ImageIo& part) { state.second.run(part, share); };
                      // Most kernels take a transposed convolution one polyphase at a time.
                      if constexpr (requires { Worker::takes_all_polyphases; }) {
                        run(staged);
                      } else {
                        staged.for_each_polyphase(run);
                      }
                    });
  });
}

/// Calls `body(groups, outputs)` for each weight block. The first is the largest, so no later one
/// allocates.
template <class Body>
void for_each_weight_block(const FilterShape& filter, const ConvSchedule& schedule,
                           const Body& body) {
  for_each_range(filter.groups, schedule.pack_groups, [&](Range groups) {
    for_each_range(filter.outputs, schedule.pack_outputs,
                   [&](Range outputs) { body(groups, outputs); });
  });
}

/// Calls `body(packed)` once if the weights are packed. Otherwise it packs each weight block in
/// turn, and calls `body` for that part of the convolution.
template <class Body>
void with_packed_weights(const Convolution& conv, const ConvSchedule& schedule, Isa isa,
                         Workers workers, const Body& body) {
  if (conv.is_packed()) return body(conv);
  const MatmulKernels<float>& kernels = matmul_kernels<float>(isa);
  FilterLayout layout{conv.filter, kernels.panel_width, schedule.channelwise_weights};
  layout.filter.groups = schedule.pack_groups;
  layout.filter.outputs = schedule.pack_outputs;
  const Lease lease(layout.elements() * Index{sizeof(float)});
  for_each_weight_block(conv.filter, schedule, [&](Range groups, Range outputs) {
    Convolution part = conv.part(groups, outputs);
    layout.filter = part.filter;
    part.packed =
        pack_filter(part.raw, layout, reinterpret_cast<float*>(lease.data()), kernels, workers);
    body(part);
  });
}

/// Runs a plan on float weights with the implicit, channelwise or Winograd kernel.
template <class T>
void convolve_tiled(const Convolution& conv, const ConvPlan& plan, Isa isa, Workers workers) {
  with_packed_weights(conv, plan.schedule, isa, workers, [&](const Convolution& packed) {
    const ConvCall call{packed, nullptr, plan.tiling, plan.schedule, isa};
    if (plan.schedule.plane_rows > 0) return convolve_planes<T>(call, plan.tasks, workers);
    if (plan.kernel == ConvKernel::Winograd) return convolve<WinogradWorker<T>>(call, workers);
    if (plan.kernel == ConvKernel::Implicit) return convolve<ImplicitWorker<T>>(call, workers);
    convolve<ChannelwiseWorker<T>>(call, workers);
  });
}

}  // namespace kdispatch::detail
