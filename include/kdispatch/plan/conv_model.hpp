// The kernels for convolution, the tests of which shapes each one suits, and the cost models that
// choose a kernel and its cache blocks. The `suits_*` tests that packing calls, and
// `is_channelwise`, also decide the layout of packed and saved weights, so their numbers are
// constants. The numbers that may differ between CPUs are in conv_tuning.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "kdispatch/plan/conv_problem.hpp"
#include "kdispatch/plan/conv_tiles.hpp"
#include "kdispatch/plan/conv_tuning.hpp"
#include "kdispatch/plan/tile_model.hpp"

namespace kdispatch {

/// The kernel behind `Path::Tiled`.
enum class ConvKernel : std::uint8_t {
  Implicit,     ///< a matmul whose rows are read from the image where they lie
  Matmul,       ///< a 1x1 filter is a plain matmul
  Channelwise,  ///< depthwise and narrow groups, with a group in each vector lane
  Winograd,     ///< F(4x4, 3x3)
  Integer,      ///< the implicit kernel on 8-bit weights and a rounded image
  OverlapAdd,   ///< transposed, to few channels: a matmul whose columns are taps, and their sum
  Q16,          ///< the implicit kernel on 16-bit codes, under `Precision::Fast`
};

/// The blocks of a convolution.
struct ConvTiling {
  int tile_rows = 0;   ///< the pixels in a register tile; the fewer, the more channels
  Index pixels = 0;    ///< of the output, in one task
  Index channels = 0;  ///< of the output, whose weights are in the cache together
  Index depth = 0;     ///< of the reduction over taps and input channels

  /// True if all fields are equal.
  friend constexpr bool operator==(const ConvTiling&, const ConvTiling&) = default;
};

namespace detail {

inline constexpr PathSet conv_paths{.blas = true, .tiled = true};
/// The paths of a transposed convolution and of 8-bit weights, which have no BLAS form.
inline constexpr PathSet tiled_conv_paths{.tiled = true};
inline constexpr std::array<std::string_view, 7> conv_kernel_names{
    "implicit", "matmul", "channelwise", "winograd", "integer", "overlap_add", "q16"};

inline constexpr ConvTiling blas_conv_tiling{.pixels = 512, .channels = 512, .depth = 512};

constexpr ConvTiling preset_tiling(UnitTiling preset) {
  switch (preset) {
    case UnitTiling::Narrow: return {narrow_tile_rows, 256, 32, 1024};
    case UnitTiling::Wide: return {wide_tile_rows, 192, 256, 256};
    case UnitTiling::Deep: return {tile_rows, 192, 32, 4608};
    case UnitTiling::Tall: return {tile_rows, 768, 64, 1024};
    default: return {tile_rows, 192, 64, 1024};
  }
}

/// True if a vector fills better with one group in each lane than with the outputs of one group.
constexpr bool is_channelwise(Index out_channels, Index groups, Isa isa) {
  const Index outputs = out_channels / groups;
  return groups > outputs && 2 * outputs <= std::max<Index>(lanes_of(isa, sizeof(float)), 2);
}

constexpr bool allows_winograd(const Config& config) {
  return !config.reproducible && !config.unit.is_fixed &&
         may_take(config, OpKind::Conv2d, conv_paths, Path::Tiled);
}

/// True if Winograd can take the filter. Under 8 channels its transforms cost more than they save,
/// and over 2048 input channels their scratch is too large.
constexpr bool suits_winograd(const ConvProblem& problem) {
  return problem.filter == 3 && problem.stride == 1 && problem.dilation == 1 &&
         problem.groups == 1 && std::min(problem.in_channels, problem.out_channels) >= 8 &&
         problem.in_channels <= 2048;
}

/// True if Winograd is expected to beat the implicit GEMM. For a tile of 16 pixels and one pair of
/// channels it needs 36 multiply-adds in place of 144, but it transforms each input and output
/// tile, and reads four times the weights. `direct_cost` is below 1 where the implicit GEMM runs on
/// 16-bit codes.
constexpr bool winograd_wins(const ConvProblem& problem, const Sliding& sliding,
                             const ConvTuning& tuning, double direct_cost = 1) {
  const double pairs = volume(problem.in_channels, problem.out_channels);
  const double tiles = volume(problem.batch, ceil_div(sliding.rows.output, winograd_out),
                              ceil_div(sliding.cols.output, winograd_out));
  const double winograd =
      volume(winograd_points) * pairs *
          std::max(tuning.winograd_product_cost * tiles, tuning.winograd_weight_read_cost) +
      tuning.winograd_transform_cost * tiles *
          (volume(problem.in_channels) + volume(problem.out_channels));
  return winograd <
         direct_cost * 9 * pairs * volume(problem.batch, sliding.rows.output, sliding.cols.output);
}

/// True if a group of a transposed filter has fewer outputs than a vector has lanes, and at least 8
/// taps in all its outputs together. Many groups fill the lanes of the channelwise kernel instead.
constexpr bool suits_overlap_add(const ConvProblem& problem, Isa isa) {
  const Index outputs = problem.out_channels / problem.groups;
  return problem.in_channels > 0 && outputs < lanes_of(isa, sizeof(float)) && problem.groups <= 3 &&
         volume(problem.filter.height, problem.filter.width, outputs) >= 8;
}

/// True if the image is rounded to 8 bits, so that the integer kernel runs. A group must fill whole
/// 32-bit words and whole panels of the weights. It needs enough input channels to repay one
/// scaling for each tap, and few enough that no 32-bit sum overflows.
constexpr bool rounds_image(const QuantizedConvProblem& quantized) {
  const ConvProblem& problem = quantized.conv;
  const Index inputs = problem.in_channels / problem.groups;
  return quantized.quantize_activations && inputs >= 16 && inputs <= Index{1} << 15 &&
         inputs % 4 == 0 &&
         (problem.groups == 1 || problem.out_channels / problem.groups % lowp_width == 0);
}

/// The length of one output's reduction: the taps times the input channels of a group.
constexpr Index filter_depth(const ConvProblem& problem) {
  return bounded_volume(problem.filter.height, problem.filter.width,
                        problem.in_channels / problem.groups);
}

/// The matmul that im2col would make of one group: pixels by outputs, over taps and inputs.
constexpr MatmulProblem lowered(const ConvProblem& problem, const Sliding& sliding) {
  return {.m = bounded_volume(problem.batch, sliding.rows.output, sliding.cols.output),
          .n = problem.out_channels / problem.groups,
          .k = bounded_volume(sliding.rows.most_valid_taps(), sliding.cols.most_valid_taps(),
                              problem.in_channels / problem.groups),
          .batch = problem.groups,
          .b = Layout::Packed};
}

/// Takes the blocks of the implicit GEMM from matmul's cost model, for one thread.
constexpr ConvTiling inferred_tiling(TileSizeSelection selection, const MatmulProblem& product,
                                     Machine machine) {
  machine.threads = 1;
  const TileConfig tile = best_tile_config(product, machine);
  const bool large = selection == TileSizeSelection::MaxTileSize;
  const Index strip = tile.out_subblock_h * tile_side;
  const bool narrow = 2 * product.n <= panel_width(machine.isa, sizeof(float));
  return {narrow ? narrow_tile_rows : tile_rows, large ? 4 * strip : strip / 2,
          (large ? tile.out_subblock_w : ceil_div(tile.out_subblock_w, 2)) * tile_side,
          tile.in0_block_w * tile_side};
}

/// The blocks of the integer kernel. It does not block the reduction, so it takes as many output
/// channels as keep their weights in a quarter of L2.
constexpr ConvTiling integer_tiling(const UnitStrategy& unit, const MatmulProblem& product,
                                    const Machine& machine) {
  const bool large = unit.selection == TileSizeSelection::MaxTileSize;
  const ConvTiling blocks =
      unit.is_fixed
          ? preset_tiling(unit.tiling)
          : ConvTiling{.pixels = large ? 1024 : 128, .channels = machine.l2_bytes / 4 / product.k};
  const Index width = tile_width(machine.isa, ElementType::Q8);
  return {integer_kernel(machine.isa).mr(), blocks.pixels,
          std::max(round_down(blocks.channels, width), width), product.k};
}

/// The blocks of Winograd. A task's transformed tiles stay in half of L2 if they can, but there are
/// always enough of them to repay reading the weights.
constexpr ConvTiling winograd_tiling(TileSizeSelection selection, const ConvProblem& problem,
                                     const Machine& machine) {
  const ConvTuning& tuning = machine.cpu->conv;
  constexpr Index most_bytes = Index{4} << 20;
  const Index tile_bytes = winograd_points * problem.in_channels * Index{sizeof(float)};
  const Index least =
      std::min(problem.in_channels >= tuning.winograd_deep_inputs ? tuning.winograd_least_deep_tiles
                                                                  : tuning.winograd_least_tiles,
               most_bytes / tile_bytes);
  const Index tiles =
      std::clamp<Index>(machine.l2_bytes / 2 / tile_bytes, least, tuning.winograd_most_tiles);
  return {tile_rows,
          winograd_pixels * (selection == TileSizeSelection::MaxTileSize ? tiles : tiles / 2), 64,
          problem.in_channels};
}

}  // namespace detail

}  // namespace kdispatch
