// Plans a checked pooling and hands it to its path.
#pragma once

#include <algorithm>
#include <tuple>

#include "kdispatch/detail/conv/common.hpp"
#include "kdispatch/detail/conv/patches.hpp"
#include "kdispatch/dispatcher.hpp"

namespace kdispatch::detail {

template <class T>
[[gnu::noinline]] void pool_patches(const PoolProblem& problem, const Frames& frames,
                                    bool count_padding, Isa isa, Workers workers) {
  const PoolKernels<T>& kernels = pool_kernels<T>(isa);
  const ChannelOrder channels{problem.channels};
  const PatchGrid grid(frames,
                       std::min<Index>(PatchStage::pixel_limit(frames, channels, channels), 1024),
                       1, workers.count);
  const Index taps =
      std::min(frames.rows.taps, frames.rows.input) * std::min(frames.cols.taps, frames.cols.input);
  workers = workers.at_most(grid.count());
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return std::tuple{PatchStage(carver, frames, grid, channels, channels, matmul_kernels<T>(isa)),
                      PixelLists(carver, grid), carver.take<Segment>(taps)};
  });
  workers.for_each(grid.count(), [&](Index task, int worker) {
    const auto state = scratch[worker];
    Segment* const segments = std::get<Segment*>(state);
    std::get<PatchStage>(state).run(
        grid[task], channels.count, channels.count, [&](const Frames& patch) {
          std::get<PixelLists>(state).for_each(patch, [&](const PixelLists::Class& real) {
            Index count = 0;
            PixelLists::for_each_tap(patch, real, [&](Index offset, Index tap) {
              segments[count++] = {offset, tap, 1};
            });
            const Gather<T> block{std::ssize(real.pixels),
                                  channels.count,
                                  real.pixels.data(),
                                  segments,
                                  count,
                                  patch.x.data,
                                  patch.y.data};
            if (problem.op == OpKind::MaxPool) return kernels.max(block);
            kernels.average(
                block, static_cast<T>(count_padding ? frames.rows.taps * frames.cols.taps : count));
          });
        });
  });
}

template <OpKind Kind, class D, class T = float>
void execute_pool(const D& dispatcher, const PoolProblem& problem, const Frames& frames,
                  bool count_padding, const Plan& plan) {
  constexpr Reach reach = reach_of<D>(Kind, row_paths);
  if constexpr (reach.simd) {
    if (plan.path == Path::Simd) {
      return pool_patches<T>(problem, frames, count_padding, this_process().machine.isa,
                             workers_for(dispatcher, plan.threads));
    }
  }
  if constexpr (Kind == OpKind::MaxPool) common::max_pool2d(frames, problem.channels);
  if constexpr (Kind != OpKind::MaxPool)
    common::average_pool2d(frames, problem.channels, count_padding);
}

}  // namespace kdispatch::detail
