// Checks, plans and runs max and average pooling. Pooling has the geometry of a depthwise
// convolution, so its driver uses the same patches and lists of pixels. Large windows go to
// pool_runs.hpp instead.
#pragma once

#include <algorithm>
#include <tuple>

#include "kdispatch/detail/conv/checks.hpp"
#include "kdispatch/detail/conv/common.hpp"
#include "kdispatch/detail/conv/patches.hpp"
#include "kdispatch/detail/conv/pool_runs.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/types/image_options.hpp"

namespace kdispatch::detail {

template <class T>
[[gnu::noinline]] void pool_patches(const PoolProblem& problem, const ImageIo& io,
                                    bool count_padding, const PatchGrid& grid, Isa isa,
                                    Workers workers) {
  const PoolKernels<T>& kernels = pool_kernels<T>(isa);
  const Index taps = std::min(io.rows.taps, io.rows.input) * std::min(io.cols.taps, io.cols.input);

  const Scratch scratch(workers.count, [&](Carver& carver) {
    return std::tuple{PatchStage(carver, grid, matmul_kernels<T>(isa)), PixelLists(carver, grid),
                      carver.take<Segment>(taps)};
  });
  workers.for_each(grid.count(), [&](Index task, int worker) {
    const auto state = scratch[worker];
    Segment* const segments = std::get<Segment*>(state);
    std::get<PatchStage>(state).run(
        patch_of(io, grid, task), problem.channels, problem.channels, [&](const ImageIo& patch) {
          std::get<PixelLists>(state).for_each(patch, [&](const PixelLists::Region& region) {
            Index count = 0;
            PixelLists::for_each_tap(patch, region,
                                     [&](Index offset, Index /*row*/, Index /*col*/) {
                                       segments[count++] = {offset, 0, 1};
                                     });
            const Gather<T> block{std::ssize(region.pixels),
                                  problem.channels,
                                  region.pixels.data(),
                                  segments,
                                  count,
                                  patch.x.data,
                                  patch.y.data};
            if (problem.op == OpKind::MaxPool) return kernels.max(block);
            kernels.average(block, static_cast<T>(pool_divisor(problem, count_padding, region.rows,
                                                               region.cols)));
          });
        });
  });
}

template <OpKind Kind, class D, class T = float>
void execute_pool(const Call<D>& call, const PoolProblem& problem, const ImageIo& io,
                  bool count_padding, const PoolPlan& plan) {
  constexpr PathSet paths = Call<D>::paths(Kind, row_paths);
  if constexpr (paths.simd) {
    if (plan.run_channels > 0)
      return pool_by_runs<T>(problem, io, count_padding, plan.run_channels, call.machine.isa,
                             call.workers(plan));
    if (plan.path == Path::Simd) {
      return pool_patches<T>(problem, io, count_padding, plan.grid, call.machine.isa,
                             call.workers(plan));
    }
  }
  if constexpr (Kind == OpKind::MaxPool) common::max_pool2d(io, problem.channels);
  if constexpr (Kind != OpKind::MaxPool) common::average_pool2d(io, problem, count_padding);
}

inline PoolProblem checked_pool_problem(OpKind op, const Indices<4>& x,
                                        const PoolOptions& options) {
  const HeightWidth image{x[2], x[3]};
  const HeightWidth window = options.window.size.value_or(image);
  const PoolProblem problem{op,
                            x[0],
                            x[1],
                            image,
                            window,
                            options.stride.size.value_or(window),
                            options.padding,
                            options.ceil_mode};
  check_problem(problem);
  return problem;
}

template <OpKind Kind, class D>
void run_pool(const Call<D>& call, const View<const float, 4>& x, const View<float, 4>& y,
              const PoolOptions& options) {
  const CallLog log(call);
  const PoolProblem problem = checked_pool_problem(Kind, x.extents(), options);
  const ImageIo io = checked_images(pool_name(Kind), sliding_of(problem), x, problem.channels, y);
  const PoolPlan plan = call.plan(problem, facts_of(io));
  if (!y.empty()) execute_pool<Kind>(call, problem, io, options.count_padding, plan);
  log.finish(problem, plan);
}

inline Indices<4> pooled_extents(const Indices<4>& x, const PoolOptions& options) {
  const Sliding sliding = sliding_of(checked_pool_problem(OpKind::MaxPool, x, options));
  return {x[0], x[1], sliding.rows.output, sliding.cols.output};
}

}  // namespace kdispatch::detail
