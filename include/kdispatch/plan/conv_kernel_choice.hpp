// The plan of a convolution, and the choice of its kernel and cache blocks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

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

}  // namespace detail
}  // namespace kdispatch
