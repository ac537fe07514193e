// The blocks and patches of a transposed convolution that runs as a matmul and an overlap-add.
// detail/conv/overlap_add.hpp explains the method and its frames.
#pragma once

#include <algorithm>

#include "kdispatch/plan/conv_schedule.hpp"

namespace kdispatch::detail {

/// True if the images are one column wide. The kernel runs along rows, so it then exchanges the
/// axes.
constexpr bool is_one_column(const Sliding& sliding) {
  return sliding.cols.input == 1 && sliding.cols.output == 1 && sliding.cols.taps == 1;
}

constexpr Sliding along_rows(const Sliding& sliding) {
  return is_one_column(sliding) ? Sliding{sliding.cols, sliding.rows} : sliding;
}

/// True if overlap-add is expected to win, given a filter that suits it and a stride above 1. With
/// narrow vectors, a small stride and many channels, the implicit GEMM's dot products are as fast.
constexpr bool overlap_add_wins(const ConvProblem& problem, const Sliding& sliding,
                                const Machine& machine) {
  const ConvTuning& tuning = machine.cpu->conv;
  const bool dots_suffice = machine.isa != Isa::Avx512 &&
                            sliding.polyphases() <= tuning.dots_most_polyphases &&
                            problem.in_channels / problem.groups >= tuning.dots_least_inputs;
  return !dots_suffice && along_rows(sliding).cols.dilation == 1;
}

/// Fills in `schedule`, and returns the blocks, whose `channels` count columns of the frames.
constexpr ConvTiling schedule_overlap_add(const ConvProblem& problem, const Sliding& upright,
                                          const ConvFacts& facts, const Machine& machine,
                                          int threads, ConvSchedule& schedule) {
  const ConvTuning& tuning = machine.cpu->conv;
  const Sliding sliding = along_rows(upright);
  schedule.swaps_axes = is_one_column(upright);
  const Index outputs = problem.out_channels / problem.groups;
  const bool raw = problem.weights == ConvWeightsForm::Raw && facts.contiguous_taps &&
                   volume(problem.batch, problem.image.height, problem.image.width) <=
                       tuning.most_pixels_on_raw_weights;
  schedule.reads_raw_weights = raw;
  schedule.pack_groups = raw ? 1 : problem.groups;  // raw taps are contiguous for one output only
  schedule.pack_outputs = raw ? 1 : outputs;

  const bool reads_planes =
      !facts.dense_input &&
      volume(problem.filter.height, problem.filter.width, outputs) <= tuning.most_taps_on_planes;
  PatchGrid& grid = schedule.grid;
  grid = {sliding,
          problem.batch,
          {schedule.pack_groups * (problem.in_channels / problem.groups), 1,
           !facts.dense_input && !reads_planes},
          {schedule.pack_groups * schedule.pack_outputs, 1, !facts.dense_output}};
  grid.holds_residual = facts.late_residual;

  // While the weights pass, a patch's inputs stay in half of L2, and its sums in an eighth. A row
  // of it has the pixels for 2 to 32 register tiles.
  const double floats_in_l2 = volume(machine.l2_bytes / Index{sizeof(float)});
  const double patch_outputs =
      std::min(floats_in_l2 / 2 / volume(grid.in.count) * sliding.polyphases(),
               floats_in_l2 / 8 / volume(grid.out.count));
  const double row_pixels =
      std::clamp(patch_outputs / sliding.polyphases(), 2.0 * tile_rows, 32.0 * tile_rows);
  const Index cols = std::min(bounded_volume(row_pixels, sliding.cols.upsampling), Index{1} << 15);
  // Rows of raw weights are read in runs that are long enough for the hardware to prefetch.
  const bool wide_tile = machine.isa == Isa::Avx512;
  const Index raw_block = wide_tile ? tuning.wide_raw_block : tuning.narrow_raw_cols;
  const Index raw_depth = wide_tile ? tuning.wide_raw_block : tuning.narrow_raw_depth;
  const Index block = raw ? raw_block : panel_width(machine.isa, sizeof(float));
  const Index margins = ceil_div(2 * block, grid.out.count);
  const Index rows =
      bounded_volume(patch_outputs / volume(std::min(cols, sliding.cols.output) + margins));
  // With fewer rows than the filter, a patch would use only a part of each panel of its taps.
  grid.cut_into(std::max(rows, std::min<Index>(sliding.rows.reach(), 8)), cols);
  grid.refine(1, threads);

  // Rows of raw weights, and planes, lie far apart, and many of them would crowd a few cache sets.
  constexpr Index most_depth = 2048;
  const Index depth = std::min(reads_planes ? tuning.most_planes_at_once : most_depth,
                               raw ? raw_depth : most_depth);
  return {tile_rows, grid.most_outputs(), block, depth};
}

}  // namespace kdispatch::detail
