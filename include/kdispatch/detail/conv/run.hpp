// Plans a checked convolution and hands it to its path.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kdispatch/detail/conv/blas.hpp"
#include "kdispatch/detail/conv/channelwise.hpp"
#include "kdispatch/detail/conv/checks.hpp"
#include "kdispatch/detail/conv/common.hpp"
#include "kdispatch/detail/conv/implicit.hpp"
#include "kdispatch/detail/conv/winograd.hpp"
#include "kdispatch/detail/matmul/run.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/detail/weights/pack_filter.hpp"

namespace kdispatch::detail {

/// Into how many shares the channels are cut. Workers that share pixels each read the image, and
/// those that share channels each read the weights, so the larger of the two is the one to cut.
inline Index channel_shares(const Convolution& conv, Index weights_per_output, Index width,
                            int workers) {
  const FilterShape& filter = conv.filter;
  const Index most = filter.groups > 1 ? filter.groups : ceil_div(filter.outputs, width);
  const double weights = volume(filter.outputs, weights_per_output);
  const double image =
      volume(conv.frames.images, conv.frames.rows.input, conv.frames.cols.input, filter.inputs);
  Index shares = 1;
  for (Index cut = 2; cut <= std::min<Index>(most, workers); ++cut) {
    const bool even = workers % cut == 0 && (most % cut == 0 || most >= 8 * cut);
    if (even && weights * workers > 4 * image * volume(cut, cut - 1)) shares = cut;
  }
  return shares;
}

/// Runs `Worker` over patches and shares of the channels, for packed weights. With
/// raw ones it only reserves its scratch.
template <class Worker>
[[gnu::noinline]] void convolve(const Convolution& conv, const ConvTiling& tiling, Isa isa,
                                Workers workers) {
  constexpr bool channelwise = std::is_same_v<Worker, ChannelwiseWorker<float>>;
  constexpr bool dense_output = std::is_same_v<Worker, BlasConvWorker<float>>;
  const FilterShape& filter = conv.filter;
  const MatmulKernels<float>& matmul = matmul_kernels<float>(isa);
  const ChannelOrder in{filter.groups * filter.inputs,
                        channelwise ? std::max<Index>(filter.inputs, 1) : 1};
  const ChannelOrder out{filter.groups * filter.outputs, channelwise ? filter.outputs : 1};
  const Index weights_per_output = std::is_same_v<Worker, WinogradWorker<float>>
                                       ? winograd_points * filter.inputs
                                       : filter.depth();
  const Index shares =
      channelwise ? 1 : channel_shares(conv, weights_per_output, matmul.panel_width, workers.count);
  const Index staged_pixels = std::max(PatchStage::pixel_limit(conv.frames, in, out, dense_output),
                                       12 * Worker::unit * Worker::unit);
  const PatchGrid grid(conv.frames, std::min(tiling.pixels, staged_pixels), Worker::unit,
                       workers.count / shares, PatchStage::stages(conv.frames.x, in));

  const bool orders_bias = conv.bias.data != nullptr && (conv.bias.col != 1 || out.ways > 1);
  const Lease ordered(orders_bias ? out.count * Index{sizeof(float)} : 0);
  auto* const bias = reinterpret_cast<float*>(ordered.data());
  for (Index i = 0; i < out.count && orders_bias; ++i)
    bias[i % out.ways * (out.count / out.ways) + i / out.ways] = conv.bias(0, i);
  const ConvCall call{conv, orders_bias ? bias : conv.bias.data, tiling, isa,
                      this_process().machine};

  workers = workers.at_most(grid.count() * shares);
  const Scratch scratch(workers.count, [&](Carver& carver) {
    const PatchStage stage(carver, conv.frames, grid, in, out, matmul, dense_output);
    return std::pair{stage, Worker(carver, call, grid)};
  });
  workers.for_each(conv.is_packed() ? grid.count() * shares : 0, [&](Index task, int worker) {
    ChannelShare share{{0, filter.groups}, {0, filter.outputs}};
    if (filter.groups > 1) {
      share.groups = even_part(filter.groups, shares, task % shares);
    } else {
      share.outputs = even_part(filter.outputs, shares, task % shares, matmul.panel_width);
    }
    const auto state = scratch[worker];
    const Frames patch = grid[task / shares].channels_from(
        share.groups.begin * filter.inputs,
        share.groups.begin * filter.outputs + share.outputs.begin);
    if (patch.pixels() == 0) return;
    state.first.run(patch, share.groups.size() * filter.inputs,
                    share.groups.size() * share.outputs.size(),
                    [&](const Frames& staged) { state.second.run(staged, share); });
  });
}

/// Calls `body(packed)`. Raw weights are packed a bounded number of output channels at a time.
template <class Body>
void with_packed_weights(const Convolution& conv, Isa isa, Workers workers, const Body& body) {
  if (conv.is_packed()) return body(conv);
  const FilterShape& filter = conv.filter;
  const MatmulKernels<float>& kernels = matmul_kernels<float>(isa);
  const Index width = kernels.panel_width;
  const bool channelwise = is_channelwise(filter.groups * filter.outputs, filter.groups, isa);
  const Index fitting = std::max(round_down((Index{1} << 19) / (filter.depth() | 1), width), width);
  const Index groups = std::clamp<Index>(
      fitting / (channelwise ? filter.outputs : round_up(filter.outputs, width)), 1, filter.groups);
  FilterLayout layout{conv.part({0, groups}, {0, std::min(fitting, filter.outputs)}).filter, width,
                      channelwise};
  const Lease lease(layout.elements() * Index{sizeof(float)});
  // The last chunk is smaller, and so may take larger patches. It must not allocate after the first
  // has written.
  if (groups < filter.groups || fitting < filter.outputs) {
    body(conv.part({round_down(filter.groups - 1, groups), filter.groups},
                   {round_down(filter.outputs - 1, fitting), filter.outputs}));
  }
  for_each_range(filter.groups, groups, [&](Range some_groups) {
    for_each_range(filter.outputs, fitting, [&](Range outputs) {
      Convolution part = conv.part(some_groups, outputs);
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

template <class D>
void convolve_as_matmul(const Call<D>& call, const Convolution& conv, int threads) {
  Product<float> product = as_matmul(conv);
  Config config = call.config();
  config.path = product.m < config.kernel.neon_seq_threshold ? Path::Simd : Path::Tiled;
  config.max_threads = threads;
  multiply_natively<float>(
      call, product,
      plan_op(config, product.problem(), call.machine, product.facts(config.reproducible)));
}

template <class D, class T = float>
void execute(const Call<D>& call, const Convolution& conv, const ConvPlan& plan) {
  constexpr PathSet paths = Call<D>::paths(OpKind::Conv2d, conv_paths);
  const Isa isa = call.machine.isa;
  if constexpr (paths.tiled) {
    if (plan.path == Path::Tiled) {
      const Workers workers = call.workers(plan);
      if (plan.kernel == ConvKernel::Matmul) return convolve_as_matmul(call, conv, plan.threads);
      return with_packed_weights(conv, isa, workers, [&](const Convolution& packed) {
        if (plan.kernel == ConvKernel::Winograd)
          return convolve<WinogradWorker<T>>(packed, plan.tiling, isa, workers);
        if (plan.kernel == ConvKernel::Implicit)
          return convolve<ImplicitWorker<T>>(packed, plan.tiling, isa, workers);
        convolve<ChannelwiseWorker<T>>(packed, plan.tiling, isa, workers);
      });
    }
  }
  if constexpr (paths.blas) {
    if (plan.path == Path::Blas) {
      return with_packed_weights(conv, isa, {}, [&](const Convolution& packed) {
        convolve<BlasConvWorker<T>>(packed, blas_conv_tiling, isa, {});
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

/// The weights are a view or a `PackedFilter`.
template <class D, class Weights>
void run_conv(const Call<D>& call, const View<const float, 4>& x, const Weights& weights,
              const View<float, 4>& y, const ConvOptions& options) {
  const CallLog log;
  constexpr bool packed = std::same_as<Weights, PackedFilter>;
  if constexpr (packed) {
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
  const ConvPlan plan = call.plan(problem);
  if (problem.batch > 0 && problem.out_channels > 0) execute(call, conv, plan);
  log.finish(problem, plan);
}

#ifdef KDISPATCH_SEPARATE_COMPILATION
extern template void convolve<ImplicitWorker<float>>(const Convolution&, const ConvTiling&, Isa,
                                                     Workers);
extern template void convolve<ChannelwiseWorker<float>>(const Convolution&, const ConvTiling&, Isa,
                                                        Workers);
extern template void convolve<WinogradWorker<float>>(const Convolution&, const ConvTiling&, Isa,
                                                     Workers);
#endif

}  // namespace kdispatch::detail
