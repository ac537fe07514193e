// Plans every kind of convolution: settles the path, has the kernel chosen and scheduled, and
// prints the plan.
#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <ostream>

#include "kdispatch/plan/conv_kernel_choice.hpp"
#include "kdispatch/plan/conv_scheduler.hpp"

namespace kdispatch {
namespace detail {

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
  // On `Common`, rounding gains no speed, but `reproducible` must give raw weights the same values.
  const bool may_round =
      plan.path == Path::Tiled || (plan.path == Path::Common && config.reproducible);
  const std::optional<double> q16 =
      may_round ? q16_cost(config, problem, sliding, facts, kind, machine) : std::nullopt;
  if (problem.weights == ConvWeightsForm::Raw)
    block_raw_weights(problem, machine.isa, plan.schedule);
  if (plan.path == Path::Common) {
    if (q16) {
      plan.precision = Precision::Fast;
      block_raw_weights(problem, machine.isa, plan.schedule);
    }
    return plan;
  }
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
  Plan settled =
      settled_plan(config, OpKind::Conv2d, facts.has_only_codes ? tiled_conv_paths : conv_paths);
  if (settled.path == Path::Auto && !facts.has_only_codes && prefers_blas(config, machine) &&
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
  facts.has_only_codes = facts.has_codes && runs_on_codes(problem, false, machine);
  if (facts.has_only_codes || (facts.has_codes && config.reproducible))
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
