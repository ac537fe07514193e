// Plans a checked convolution and hands it to its path.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kdispatch/detail/conv/blas.hpp"
#include "kdispatch/detail/conv/channelwise.hpp"
#include "kdispatch/detail/conv/checks.hpp"
#include "kdispatch/detail/conv/common.hpp"
#include "kdispatch/detail/conv/implicit.hpp"
#include "kdispatch/detail/conv/planes.hpp"
#include "kdispatch/detail/conv/winograd.hpp"
#include "kdispatch/detail/matmul/run.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/detail/weights/other_copies.hpp"
#include "kdispatch/detail/weights/pack_filter.hpp"

namespace kdispatch::detail {

/// Runs `Worker` over the patches and the shares of the channels, for packed weights.
template <class Worker>
[[gnu::noinline]] void convolve(ConvCall call, Workers workers) {
  const Convolution& conv = call.conv;
  const FilterShape& filter = conv.filter;
  const ConvSchedule& schedule = call.schedule;
  const PatchGrid& grid = schedule.grid;
  const MatmulKernels<float>& matmul = matmul_kernels<float>(call.isa);

  const Index channels = filter.groups * filter.outputs;
  const Index ways = grid.out.ways;
  const bool orders_bias = conv.bias.data != nullptr && (conv.bias.col != 1 || ways > 1);
  const Lease ordered(orders_bias ? channels * Index{sizeof(float)} : 0);
  auto* const bias = reinterpret_cast<float*>(ordered.data());
  for (Index i = 0; i < channels && orders_bias; ++i)
    bias[i % ways * (channels / ways) + i / ways] = conv.bias(0, i);
  call.bias = orders_bias ? bias : conv.bias.data;

  const Scratch scratch(workers.count, [&](Carver& carver) {
    const PatchStage stage(carver, grid, matmul);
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
      share.outputs = even_part(filter.outputs, schedule.shares, part, matmul.panel_width);
    }
    if (share.groups.empty() || share.outputs.empty()) return;
    const Frames patch =
        patch_of(conv.frames, grid, place)
            .channels_from(share.groups.begin * filter.inputs,
                           share.groups.begin * filter.outputs + share.outputs.begin);
    if (patch.pixels() == 0) return;
    const auto state = scratch[worker];
    state.first.run(patch, share.groups.size() * filter.inputs,
                    share.groups.size() * share.outputs.size(),
                    [&](const Frames& staged) { state.second.run(staged, share); });
  });
}

/// Calls `body(packed)` for each chunk of the weights. The first is the largest, so no later one
/// allocates.
template <class Body>
void with_packed_weights(const Convolution& conv, const ConvSchedule& schedule, Isa isa,
                         Workers workers, const Body& body) {
  if (conv.is_packed()) return body(conv);
  const FilterShape& filter = conv.filter;
  const MatmulKernels<float>& kernels = matmul_kernels<float>(isa);
  FilterLayout layout{conv.part({0, schedule.chunk_groups}, {0, schedule.chunk_outputs}).filter,
                      kernels.panel_width,
                      is_channelwise(filter.groups * filter.outputs, filter.groups, isa)};
  const Lease lease(layout.elements() * Index{sizeof(float)});
  for_each_range(filter.groups, schedule.chunk_groups, [&](Range groups) {
    for_each_range(filter.outputs, schedule.chunk_outputs, [&](Range outputs) {
      Convolution part = conv.part(groups, outputs);
      layout.filter = part.filter;
      part.packed =
          pack_filter(part.raw, layout, reinterpret_cast<float*>(lease.data()), kernels, workers);
      body(part);
    });
  });
}

/// A 1x1 convolution whose pixels are evenly spaced.
inline Product<float> as_matmul(const Convolution& conv) {
  const Frames& frames = conv.frames;
  const Image<const float> raw = image_of(conv.raw);
  Product<float> product{.m = frames.rows.output * frames.cols.output,
                         .n = conv.filter.outputs,
                         .k = conv.filter.inputs,
                         .a = Matrix<const float>{frames.x.data, frames.x.col, frames.x.channel},
                         .b = conv.is_packed()
                                  ? conv.packed.first
                                  : Matrix<const float>{raw.data, raw.channel,
                                                        conv.filter.outputs > 1 ? raw.image : 1},
                         .b_panel = conv.packed.panel,
                         .c = {frames.y.data, frames.y.col, frames.y.channel},
                         .epilogue = conv.epilogue(frames.residual),
                         .count = frames.images,
                         .a_step = frames.x.image,
                         .c_step = frames.y.image,
                         .residual_step = frames.residual.image};
  // Channels-first, the image is the B of weights times image, and nothing needs transposing.
  if (product.c.col != 1 && product.c.row == 1 && product.a.row == 1 && !conv.is_packed())
    product.transpose();
  product.normalise();
  return product;
}

template <class D, class T = float>
void execute(const Call<D>& call, const Convolution& conv, Product<float>& product,
             const ConvPlan& plan) {
  constexpr PathSet paths = Call<D>::paths(OpKind::Conv2d, conv_paths);
  const Isa isa = call.machine.isa;
  if constexpr (paths.tiled) {
    if (plan.kernel == ConvKernel::Matmul)
      return multiply_natively<T>(call, product, plan.schedule.product);
    if (plan.path == Path::Tiled) {
      const Workers workers = call.workers(plan);
      return with_packed_weights(conv, plan.schedule, isa, workers, [&](const Convolution& packed) {
        const ConvCall chunk{packed, nullptr, plan.tiling, plan.schedule, isa};
        if (plan.schedule.plane_band > 0) return convolve_planes<T>(chunk, plan.tasks, workers);
        if (plan.kernel == ConvKernel::Winograd) return convolve<WinogradWorker<T>>(chunk, workers);
        if (plan.kernel == ConvKernel::Implicit) return convolve<ImplicitWorker<T>>(chunk, workers);
        convolve<ChannelwiseWorker<T>>(chunk, workers);
      });
    }
  }
  if constexpr (paths.blas) {
    if (plan.path == Path::Blas) {
      return with_packed_weights(conv, plan.schedule, isa, {}, [&](const Convolution& packed) {
        convolve<BlasConvWorker<T>>({packed, nullptr, blas_conv_tiling, plan.schedule, isa}, {});
      });
    }
  }
  if constexpr (paths.common) common::conv2d(conv);
}

inline ImageLayout layout_of(const Frames& frames) {
  const auto even = [](const auto& image, Index cols) { return image.row == cols * image.col; };
  if (!even(frames.x, frames.cols.input) || !even(frames.y, frames.cols.output) ||
      !even(frames.residual, frames.cols.output)) {
    return ImageLayout::Strided;
  }
  return frames.x.channel == 1 ? ImageLayout::ChannelsLast : ImageLayout::ChannelsFirst;
}

inline bool is_planar(const Frames& frames) {
  return frames.x.col == 1 && frames.x.channel != 1 && frames.y.col == 1 &&
         (frames.residual.data == nullptr || frames.residual.has_strides_of(frames.y));
}

/// The weights are a view or a `PackedFilter`.
template <class D, class Weights>
void run_conv(const Call<D>& call, const View<const float, 4>& x, const Weights& weights,
              const View<float, 4>& y, const ConvOptions& options) {
  const CallLog log;
  constexpr bool packed = std::same_as<Weights, PackedFilter>;
  if constexpr (packed) {
    check_packed_here("conv2d", weights);
    if (weights.shape.groups != options.groups) {
      fail("conv2d: groups is ", options.groups, ", but the weights were packed for ",
           weights.shape.groups);
    }
  }
  ConvProblem problem = checked_conv_problem(x.extents(), weights.extents(), options);
  Convolution conv = checked_convolution(problem, x, weights.extents(), y, options);
  problem.layout = layout_of(conv.frames);
  if constexpr (packed) {
    conv.packed = weights.direct;
    conv.winograd = weights.winograd;
    if (conv.winograd.data == nullptr) problem.weights = ConvWeightsForm::Packed;
  } else {
    check_apart("conv2d", "y", y, "weights", weights);
    conv.raw = weights;
    problem.weights = ConvWeightsForm::Raw;
  }
  Product<float> product = is_plain_matmul(problem) ? as_matmul(conv) : Product<float>{};
  const ConvPlan plan =
      call.plan(problem, ConvFacts{facts_of(conv.frames), is_planar(conv.frames), product.problem(),
                                   product.facts(call.config().reproducible)});
  if (problem.batch > 0 && problem.out_channels > 0) execute(call, conv, product, plan);
  log.finish(problem, plan);
}

#ifdef KDISPATCH_SEPARATE_COMPILATION
extern template void convolve<ImplicitWorker<float>>(ConvCall, Workers);
extern template void convolve<ChannelwiseWorker<float>>(ConvCall, Workers);
extern template void convolve<WinogradWorker<float>>(ConvCall, Workers);
extern template void convolve_planes<float>(const ConvCall&, Index, Workers);
#endif

}  // namespace kdispatch::detail
