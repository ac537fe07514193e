// Cuts a convolution's output into tasks for the chosen kernel, and decides what to prefetch.
#pragma once

#include <algorithm>

#include "kdispatch/plan/conv_kernel_choice.hpp"

namespace kdispatch::detail {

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

}  // namespace kdispatch::detail
