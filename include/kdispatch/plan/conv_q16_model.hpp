// Where a convolution runs on 16-bit codes under `Precision::Fast`, and in which blocks. The first
// two tests also decide the layout of packed and saved weights, so their numbers are constants.
#pragma once

#include "kdispatch/plan/conv_model.hpp"
#include "kdispatch/plan/q16_model.hpp"

namespace kdispatch::detail {

constexpr bool is_depthwise(const ConvProblem& problem) {
  return problem.groups > 1 && problem.in_channels == problem.groups;
}

/// True if the filter is packed as codes. With fewer outputs, their panels would be no smaller than
/// the floats.
constexpr bool has_q16_form(const ConvProblem& problem) {
  return !is_depthwise(problem) && filter_depth(problem) > 0 &&
         2 * (problem.out_channels / problem.groups) > lowp_width;
}

/// Usually each pixel of the image is rounded once, and each tap of the filter has its own scales.
/// Few channels would make those blocks too short, so then each output's whole window is gathered
/// and rounded. A transposed convolution cannot do that, since each output uses only some taps.
constexpr bool rounds_windows(const ConvProblem& problem, bool transposed) {
  return !transposed && (problem.in_channels / problem.groups < 32 || problem.filter == 1);
}

/// The expected time on codes, over that of the implicit GEMM on floats, at any usual stride. Each
/// weight is used `weight_uses` times for each time that it is rounded.
constexpr double q16_time_ratio(const ConvProblem& problem, bool transposed, const Machine& machine,
                                double weight_uses = std::numeric_limits<double>::infinity()) {
  const double outputs = volume(problem.out_channels / problem.groups);
  const double taps = volume(problem.filter.height, problem.filter.width);
  if (!rounds_windows(problem, transposed)) {
    return q16_time_ratio(machine, {outputs * std::min(taps, 4.0), weight_uses,
                                    volume(problem.in_channels / problem.groups), outputs});
  }
  const double copies = taps > 1 ? machine.cpu->conv.q16_window_cost : 1;
  return q16_time_ratio(machine,
                        {outputs / copies, weight_uses, volume(filter_depth(problem)), outputs});
}

/// True if a filter that is packed under `Fast` runs on its codes. Otherwise it keeps their values
/// as floats too, and runs on those.
constexpr bool runs_on_codes(const ConvProblem& problem, bool transposed, const Machine& machine) {
  return has_q16_form(problem) && !(transposed && suits_overlap_add(problem, machine.isa)) &&
         q16_pays(machine, q16_time_ratio(problem, transposed, machine));
}

/// The weights of `channels` outputs over `depth` take at most a quarter of L2, since the next ones
/// arrive beside them. The depth is whole taps.
constexpr ConvTiling q16_tiling(const Config& config, const ConvProblem& problem,
                                const MatmulProblem& product, bool by_windows,
                                const Machine& machine) {
  const UnitStrategy& unit = config.unit;
  const Index room = l2_capacity(machine, ElementType::Q16) / 2;
  const Index width = tile_width(machine.isa, ElementType::Q16);
  const Index depth = std::max<Index>(product.k, 1);
  const Index tap = by_windows ? depth : problem.in_channels / problem.groups;
  const bool large = unit.selection == TileSizeSelection::MaxTileSize;
  ConvTiling blocks = unit.is_fixed
                          ? preset_tiling(unit.tiling)
                          : ConvTiling{.pixels = large ? 1024 : 128, .depth = room / width};
  const Index taps = ceil_div(depth, tap);
  const Index most_taps = config.reproducible ? taps : std::max<Index>(blocks.depth / tap, 1);
  blocks.depth = ceil_div(taps, ceil_div(taps, most_taps)) * tap;
  if (!unit.is_fixed) blocks.channels = room / 2 / blocks.depth;
  return {q16_kernel(machine).mr(), blocks.pixels,
          std::max(round_down(blocks.channels, width), width), blocks.depth};
}

}  // namespace kdispatch::detail
