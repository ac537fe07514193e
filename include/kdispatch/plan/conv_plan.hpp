// Plans every kind of convolution. `plan_op` settles the path, `plan_conv_kernel` picks the kernel
// and its cache blocks, and `schedule_conv` cuts the output into tasks and decides what to
// prefetch.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <optional>
#include <ostream>

#include "kdispatch/plan/conv_q16_model.hpp"
#include "kdispatch/plan/conv_schedule.hpp"
#include "kdispatch/plan/conv_tiles.hpp"
#include "kdispatch/plan/overlap_add_schedule.hpp"

namespace kdispatch {

/// How `conv2d` or `conv_transpose2d` runs.
struct ConvPlan : Plan {
  /// The kernel, on `Path::Tiled` only.
  ConvKernel kernel = ConvKernel::Implicit;
  /// The blocks, on `Path::Tiled` only.
  ConvTiling tiling{};
  /// For the drivers, on `Tiled` and `Blas`. It prints, but its fields may change in any release.
  detail::ConvSchedule schedule{};
};

namespace detail {

/// What the call computes, which limits the kernels that can take it.
enum class ConvKind : std::uint8_t {
  Float,
  Decoded,  ///< 8-bit weights, which are decoded to floats one weight block at a time
  Integer,  ///< 8-bit weights and an image that is rounded to 8 bits
  Transposed,
};

/// True if the image, as it lies, is an operand of a matmul.
constexpr bool is_plain_matmul(const ConvProblem& problem) {
  return problem.filter == 1 && problem.stride == 1 && problem.padding == Padding{} &&
         problem.groups == 1 && problem.layout != ImageLayout::Strided;
}

/// True if there are so few outputs that dot products along the input channels fill the vectors
/// better, even though each must then add up its lanes.
constexpr bool suits_dots(const ConvProblem& problem, const MatmulProblem& product, Isa isa) {
  const Index lanes = lanes_of(isa, sizeof(float));
  return product.n > 0 && product.n <= std::min(most_dot_outputs, lanes / 4 + 1) &&
         product.n < lanes && problem.in_channels / problem.groups >= lanes &&
         filter_depth(problem) <= Index{1} << 15;
}

/// The output rows that the planar depthwise kernel takes at a time, so that their input stays in
/// L1. Returns 0 if that kernel does not suit: a narrow image is better transposed to
/// channels-last, a patch at a time.
constexpr Index plane_rows(const ConvProblem& problem, const Sliding& sliding,
                           const Machine& machine, int threads) {
  if (problem.in_channels != problem.groups || problem.out_channels != problem.groups ||
      problem.groups < threads || problem.dilation != 1 || problem.stride.width > 2 ||
      problem.image.height == 0 ||
      problem.image.width <
          machine.cpu->conv.plane_least_vectors * lanes_of(machine.isa, sizeof(float)))
    return 0;
  const double row_bytes = volume(sizeof(float)) *
                           (volume(sliding.cols.output) + volume(sliding.cols.taps) + 32) *
                           volume(sliding.cols.stride);
  const double tile_bytes = row_bytes * volume(plane_tile_rows, sliding.rows.stride);
  if (tile_bytes + row_bytes * volume(sliding.rows.taps) > 0x1p18) return 0;
  const auto tiles = static_cast<Index>(std::max(volume(machine.l1_bytes / 2) / tile_bytes, 1.0));
  return std::min(tiles * plane_tile_rows, sliding.rows.output);
}

/// The cost of the implicit GEMM on 16-bit codes over its cost on floats, if it is to run on codes.
constexpr std::optional<double> q16_cost(const Config& config, const ConvProblem& problem,
                                         const Sliding& sliding, const ConvFacts& facts,
                                         ConvKind kind, const Machine& machine) {
  const bool transposed = kind == ConvKind::Transposed;
  if (config.precision != Precision::Fast || (kind != ConvKind::Float && !transposed) ||
      !has_q16_form(problem))
    return {};
  const double uses = std::max(volume(lowered(problem, sliding).m) / sliding.polyphases(), 1.0);
  const double cost = facts.has_codes ? q16_time_ratio(problem, transposed, machine)
                                      : q16_time_ratio(problem, transposed, machine, uses);
  // Packed weights are always rounded, so `reproducible` rounds all others.
  if (config.reproducible ||
      (runs_on_codes(problem, transposed, machine) && q16_pays(machine, cost)))
    return cost;
  return {};
}

constexpr void plan_conv_kernel(const Config& config, const ConvProblem& problem,
                                const Sliding& sliding, std::optional<double> q16, ConvKind kind,
                                const Machine& machine, ConvPlan& plan) {
  const UnitStrategy& unit = config.unit;
  const bool by_windows = rounds_windows(problem, kind == ConvKind::Transposed);
  if (q16) {  // Winograd may fall back on this kernel too
    plan.schedule.micro_kernel = q16_kernel(machine);
    const Index fitting = l2_capacity(machine, ElementType::Q16) / 2 / (filter_depth(problem) + 32);
    plan.schedule.windows_at_once =
        by_windows ? std::clamp<Index>(round_down(fitting, 20), 20, 480) : 0;
  }
  if (kind == ConvKind::Integer) {
    plan.kernel = ConvKernel::Integer;
    plan.schedule.micro_kernel = integer_kernel(machine.isa, machine.features);
    plan.tiling = integer_tiling(unit, lowered(problem, sliding), machine);
  } else if (!q16 && sliding.polyphases() > 1 && !config.reproducible && !unit.is_fixed &&
             suits_overlap_add(problem, machine.isa) &&
             overlap_add_wins(problem, sliding, machine)) {
    plan.kernel = ConvKernel::OverlapAdd;
  } else if (problem.weights == ConvWeightsForm::PackedWithWinograd && allows_winograd(config) &&
             suits_winograd(problem) &&
             winograd_wins(problem, sliding, machine.cpu->conv, q16.value_or(1))) {
    plan.kernel = ConvKernel::Winograd;
    plan.tiling = winograd_tiling(unit.selection, problem, machine);
  } else if (q16) {
    plan.kernel = ConvKernel::Q16;
    plan.precision = Precision::Fast;
    plan.tiling = q16_tiling(config, problem, lowered(problem, sliding), by_windows, machine);
  } else {
    const MatmulProblem product = lowered(problem, sliding);
    plan.tiling = unit.is_fixed ? preset_tiling(unit.tiling)
                                : inferred_tiling(unit.selection, product, machine);
    // In one block, each sum is one chain whatever the tiling.
    if (config.reproducible) plan.tiling.depth = std::max<Index>(product.k, 1);
    if (is_channelwise(problem.out_channels, problem.groups, machine.isa)) {
      plan.kernel = ConvKernel::Channelwise;
      plan.tiling = {tile_rows, plan.tiling.pixels, problem.out_channels, product.k};
    } else if (!config.reproducible && !unit.is_fixed &&
               suits_dots(problem, product, machine.isa)) {
      plan.schedule.dots = true;
      plan.tiling.depth = product.k;
    }
  }
}

constexpr void schedule_conv(const Config& config, const ConvProblem& problem,
                             const Sliding& sliding, const ConvFacts& facts, ConvKind kind,
                             const Machine& machine, ConvPlan& plan) {
  const ConvTuning& tuning = machine.cpu->conv;
  const bool blas = plan.path == Path::Blas;
  const bool channelwise = plan.kernel == ConvKernel::Channelwise;
  const bool winograd = plan.kernel == ConvKernel::Winograd;
  const bool integers = kind == ConvKind::Integer;
  const bool on_codes = plan.schedule.micro_kernel.type == ElementType::Q16;
  const MatmulProblem group = lowered(problem, sliding);
  const Index inputs = problem.in_channels / problem.groups;
  const bool upsamples = sliding.polyphases() > 1;
  ConvSchedule& schedule = plan.schedule;
  schedule.share_step =
      tile_width(machine.isa, integers || on_codes ? ElementType::Q8 : ElementType::F32);

  if (channelwise && facts.planar && !facts.late_residual && kind != ConvKind::Transposed &&
      !config.reproducible)
    schedule.plane_rows = plane_rows(problem, sliding, machine, plan.threads);
  if (schedule.plane_rows > 0) return set_tasks(std::min(plan.tasks, schedule.pack_groups), plan);

  PatchGrid& grid = schedule.grid;
  const Index in_interleave = channelwise ? std::max<Index>(inputs, 1) : 1;
  const Index out_interleave = channelwise ? group.n : 1;
  grid = {sliding,
          problem.batch,
          {schedule.pack_groups * inputs, in_interleave, !facts.dense_input || in_interleave > 1},
          {schedule.pack_groups * schedule.pack_outputs, out_interleave,
           !facts.dense_output || out_interleave > 1 || blas},
          winograd      ? winograd_out
          : channelwise ? 2
                        : 1};  // the 3x3 depthwise kernel takes two rows at a time
  grid.rounds_input = integers || (on_codes && schedule.windows_at_once == 0);
  grid.holds_residual = facts.late_residual;
  grid.by_dilation_phase = (grid.in.staged || grid.rounds_input) && sliding.rows.dilation > 1 &&
                           sliding.rows.upsampling == 1;
  // The kernel takes one polyphase at a time, so each should have a whole block of pixels.
  const double phases = std::min(sliding.polyphases(), 256.0);
  grid.cut(bounded_volume(blas ? blas_conv_tiling.pixels : plan.tiling.pixels, phases),
           bounded_volume(12, grid.output_tile, grid.output_tile, phases));
  if (blas) return;

  const double pixels = std::max(volume(group.m), 1.0);
  const double sources = volume(problem.batch, problem.image.height, problem.image.width);
  const bool grouped = schedule.pack_groups > 1;
  const double patch_cost =
      phases * (channelwise ? tuning.channelwise_patch_cost
                            : tuning.patch_cost * volume(winograd ? winograd_pixels : 1));
  const double share_cost = winograd                              ? tuning.winograd_share_cost
                            : grid.in.staged || grid.rounds_input ? tuning.staged_share_cost
                                                                  : tuning.share_cost;
  share_channels(
      {.most_shares = channelwise ? 1
                      : grouped   ? schedule.pack_groups
                                  : ceil_div(schedule.pack_outputs, schedule.share_step),
       .multiply_adds = pixels * volume(grid.out.count, group.k),
       .weights = volume(schedule.pack_outputs) *
                  (winograd ? volume(winograd_points, inputs) : volume(filter_depth(problem))),
       .image = sources * volume(inputs),
       .per_patch = patch_cost / pixels,
       .per_share = share_cost / std::max(volume(grid.out.count), 1.0)},
      plan, schedule);

  if (channelwise) {
    schedule.window = inputs == 1 && problem.filter == 3 && problem.dilation == 1 &&
                      (problem.stride == 1 || problem.stride == 2) && !upsamples;
    schedule.reuses_inputs = 2 * group.n > tile_vectors(machine.isa);
    // At stride 2, a 2x2 output tile reads 25 pixels. If those overflow L1, the next tile loads the
    // common ones again, so a wider tile pays.
    schedule.wide_window = schedule.window && machine.isa == Isa::Avx512 &&
                           volume(25, sizeof(float), grid.in.count) > volume(machine.l1_bytes);
    const Index cached = schedule.window && grid.in.count <= tuning.window_prefetch_most_channels
                             ? tuning.window_prefetch_l2_multiple * machine.l2_bytes
                             : machine.l3_bytes / tuning.depthwise_prefetch_l3_divisor;
    schedule.prefetches_pixels =
        inputs == 1 && group.n == 1 && !grid.in.staged && sources > 0 &&
        volume(sizeof(float), grid.in.count) * (sources + pixels) > volume(cached);
  } else if (upsamples) {
    schedule.prefetches_pixels =
        !grid.in.staged && filter_depth(problem) <= tuning.transposed_prefetch_most_depth &&
        volume(sizeof(float)) *
                (sources * volume(grid.in.count) + pixels * volume(grid.out.count)) >
            volume(machine.l3_bytes);
  } else if (!integers) {
    schedule.prefetches =
        winograd ? inputs >= tuning.winograd_prefetch_least_inputs
                 : grid.most_outputs() <= tuning.weight_prefetch_most_pixels && !schedule.dots;
  }
}

/// `settled` holds the path if the config forces one, and `Path::Auto` otherwise.
constexpr ConvPlan plan_conv(const Config& config, const ConvProblem& problem,
                             const Sliding& sliding, const Machine& machine, const ConvFacts& facts,
                             ConvKind kind, const Plan& settled) {
  ConvPlan plan{settled};
  if (plan.path == Path::Auto) {
    plan.path = Path::Tiled;
    plan.reason = "it needs no im2col buffer";
  }
  plan.schedule.pack_groups = problem.groups;
  plan.schedule.pack_outputs = problem.out_channels / problem.groups;
  const std::optional<double> q16 = plan.path == Path::Tiled
                                        ? q16_cost(config, problem, sliding, facts, kind, machine)
                                        : std::nullopt;
  if (problem.weights == ConvWeightsForm::Raw)
    block_raw_weights(problem, machine.isa, plan.schedule);
  if (plan.path == Path::Common) return plan;
  if (plan.path == Path::Blas) {
    plan.threads = blas_pool(machine);
  } else {
    // The work is counted as matmul counts it on AVX-512, with the image in place of im2col's A.
    const MatmulProblem product = lowered(problem, sliding);
    const double elements =
        volume(problem.batch, problem.in_channels, problem.image.height, problem.image.width) +
        volume(problem.out_channels) * (volume(product.m) + volume(product.k));
    share_work(config, machine,
               volume(product.m, product.k, problem.out_channels) / 16 + elements / 4, plan);
    if (is_plain_matmul(problem) && kind == ConvKind::Float && !facts.late_residual) {
      Config for_product = config;
      for_product.path =
          facts.product.m < config.kernel.neon_seq_threshold ? Path::Simd : Path::Tiled;
      for_product.max_threads = plan.threads;
      plan.kernel = ConvKernel::Matmul;
      plan.schedule.product = plan_op(for_product, facts.product, machine, facts.product_facts);
      plan.threads = plan.schedule.product.threads;
      plan.tasks = plan.schedule.product.tasks;
      plan.precision = plan.schedule.product.precision;
      return plan;
    }
    plan_conv_kernel(config, problem, sliding, q16, kind, machine, plan);
    if (plan.kernel == ConvKernel::Q16 && !facts.has_codes)
      block_raw_weights(problem, machine.isa, plan.schedule);
  }
  if (plan.kernel == ConvKernel::OverlapAdd) {
    plan.tiling =
        schedule_overlap_add(problem, sliding, facts, machine, plan.threads, plan.schedule);
    set_tasks(plan.schedule.grid.count(), plan);
  } else {
    schedule_conv(config, problem, sliding, facts, kind, machine, plan);
  }
  return plan;
}

constexpr ConvPlan plan_op(const Config& config, const ConvProblem& problem, const Machine& machine,
                           const ConvFacts& facts) {
  const bool only_codes = facts.has_codes && runs_on_codes(problem, false, machine);
  Plan settled = settled_plan(config, OpKind::Conv2d, only_codes ? tiled_conv_paths : conv_paths);
  if (settled.path == Path::Auto && !only_codes && prefers_blas(config, machine) &&
      !is_channelwise(problem.out_channels, problem.groups, machine.isa)) {
    settled.path = Path::Blas;
    settled.reason = "this CPU's BLAS is faster";
  }
  return plan_conv(config, problem, sliding_of(problem), machine, facts, ConvKind::Float, settled);
}

/// Unless the image is rounded, the weights are decoded to floats, and are planned as raw ones.
constexpr ConvPlan plan_op(const Config& config, const QuantizedConvProblem& problem,
                           const Machine& machine, const ConvFacts& facts) {
  const Plan settled = settled_plan(config, OpKind::Conv2d, tiled_conv_paths);
  ConvProblem conv = problem.conv;
  const bool integers = rounds_image(problem) && settled.path != Path::Common;
  conv.weights = integers ? ConvWeightsForm::Packed : ConvWeightsForm::Raw;
  return plan_conv(config, conv, sliding_of(conv), machine, facts,
                   integers ? ConvKind::Integer : ConvKind::Decoded, settled);
}

constexpr ConvPlan plan_op(const Config& config, const ConvTransposeProblem& problem,
                           const Machine& machine, const ConvFacts& facts) {
  ConvProblem conv = problem.conv;
  if (conv.weights == ConvWeightsForm::PackedWithWinograd) conv.weights = ConvWeightsForm::Packed;
  return plan_conv(config, conv, sliding_of(problem), machine, facts, ConvKind::Transposed,
                   settled_plan(config, OpKind::ConvTranspose2d, tiled_conv_paths));
}

/// For a plan that is asked for without operands. Packed weights have the config's precision.
constexpr ConvFacts usual_facts(const Config& config, const ConvProblem& problem) {
  const bool dense = problem.layout != ImageLayout::ChannelsFirst;
  ConvFacts facts{{dense, dense}, !dense};
  facts.has_codes = config.precision == Precision::Fast && has_q16_form(problem) &&
                    problem.weights != ConvWeightsForm::Raw;
  return facts;
}

template <class Problem>
concept ConvVariant =
    std::same_as<Problem, QuantizedConvProblem> || std::same_as<Problem, ConvTransposeProblem>;

template <ConvVariant Problem>
constexpr ConvPlan plan_op(const Config& config, const Problem& problem, const Machine& machine) {
  return plan_op(config, problem, machine, usual_facts(config, problem.conv));
}

constexpr ConvPlan plan_op(const Config& config, const ConvProblem& problem,
                           const Machine& machine) {
  const bool dense = problem.layout != ImageLayout::ChannelsFirst;
  MatmulProblem product = lowered(problem, sliding_of(problem));
  const bool raw = problem.weights == ConvWeightsForm::Raw;
  if (raw) product.b = Layout::ColumnMajor;
  if (!dense) {  // each image is one matmul, and with raw weights it is that matmul's B
    const Index pixels = bounded_volume(problem.image.height, problem.image.width);
    product =
        raw ? MatmulProblem{product.n, pixels, product.k, problem.batch}
            : MatmulProblem{pixels,           product.n,           product.k,     problem.batch,
                            ElementType::F32, Layout::ColumnMajor, Layout::Packed};
  }
  ConvFacts facts = usual_facts(config, problem);
  if (facts.has_codes && (config.reproducible || runs_on_codes(problem, false, machine)))
    product.type = ElementType::Q16;
  facts.product = product;
  facts.product_facts = usual_facts(product);
  facts.product_facts.direct = dense || raw;
  return plan_op(config, problem, machine, facts);
}

}  // namespace detail

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, ConvKernel kernel) {
  return out << detail::name_of(kernel, detail::conv_kernel_names);
}

/// Prints the fields on one line.
inline std::ostream& operator<<(std::ostream& out, const ConvTiling& tiling) {
  return out << "tile_rows=" << tiling.tile_rows << " block=" << tiling.pixels << 'x'
             << tiling.channels << 'x' << tiling.depth;
}

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const ConvPlan& plan) {
  detail::print_choice(out, plan);
  if (plan.path == Path::Tiled) out << " kernel=" << plan.kernel;
  if (plan.kernel == ConvKernel::Integer || plan.kernel == ConvKernel::Q16)
    out << " on=" << plan.schedule.micro_kernel;
  if (plan.tiling != ConvTiling{}) out << ' ' << plan.tiling;
  const detail::ConvSchedule& schedule = plan.schedule;
  if (plan.kernel == ConvKernel::Matmul) {
    out << " [" << schedule.product << ']';
  } else if (schedule.plane_rows > 0) {
    out << " planar_rows=" << schedule.plane_rows;
  } else if (plan.path != Path::Common) {
    out << " patches=" << schedule.grid.count() << " channel_shares=" << schedule.shares
        << " channels_at_once=" << schedule.grid.out.count << (schedule.window ? " window" : "")
        << (schedule.dots ? " dots" : "") << (schedule.reads_raw_weights ? " raw_weights" : "")
        << (schedule.grid.in.staged ? " packs_x" : "")
        << (schedule.grid.out.staged ? " staged" : "")
        << (schedule.prefetches || schedule.prefetches_pixels ? " prefetches" : "");
  }
  return detail::print_reason(out, plan);
}

}  // namespace kdispatch
