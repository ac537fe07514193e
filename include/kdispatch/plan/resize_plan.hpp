// Plans resizing. The kernel works on lines: a line is a part of one output row.
#pragma once

#include <algorithm>
#include <ostream>

#include "kdispatch/plan/conv_problem.hpp"
#include "kdispatch/plan/row_plan.hpp"
#include "kdispatch/types/image_options.hpp"

namespace kdispatch {

/// The shape of a call of `resize2d`.
struct ResizeProblem {
  Index batch = 1;                              ///< the images
  Index channels = 0;                           ///< of each image
  HeightWidth image = 0;                        ///< the size of the input
  HeightWidth output = 0;                       ///< the size of the output
  Interpolation mode = Interpolation::Nearest;  ///< as in `ResizeOptions`
  /// Of the output.
  ImageLayout layout = ImageLayout::ChannelsLast;

  /// True if all fields are equal.
  friend constexpr bool operator==(const ResizeProblem&, const ResizeProblem&) = default;
};

/// How `resize2d` runs.
struct ResizePlan : Plan {
  /// For the driver, on `Simd`: a line holds so many channels of so many pixels of an output row.
  /// These two may change in any release.
  Index line_channels = 1;
  Index line_pixels = 1;  ///< the pixels of such a line
};

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const ResizeProblem& problem) {
  return out << "resize2d batch=" << problem.batch << " channels=" << problem.channels
             << " image=" << problem.image << " output=" << problem.output
             << " mode=" << problem.mode << " layout=" << problem.layout;
}

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const ResizePlan& plan) {
  detail::print_choice(out, plan);
  if (plan.path == Path::Simd) out << " line=" << plan.line_pixels << 'x' << plan.line_channels;
  return detail::print_reason(out, plan);
}

namespace detail {

constexpr void check_problem(const ResizeProblem& problem) {
  const HeightWidth from = problem.image;
  const HeightWidth to = problem.output;
  check_not_negative(
      problem, {problem.batch, problem.channels, from.height, from.width, to.height, to.width});
  if (!is_named(problem.mode, interpolation_names))
    fail("resize2d: mode ", static_cast<int>(problem.mode), " is not an Interpolation");
  if (volume(problem.batch, problem.channels, to.height, to.width) == 0) return;
  if (std::min(from.height, from.width) == 0)
    fail("resize2d: x is an empty image of ", from, ", which cannot fill a y of ", to);
  if (std::max(volume(from.height, to.height), volume(from.width, to.width)) > 0x1p60)
    fail("resize2d: from ", from, " to ", to, " is out of range");
}

constexpr ResizePlan plan_op(const Config& config, const ResizeProblem& problem,
                             const Machine& machine) {
  ResizePlan plan{simd_unless_settled(config, OpKind::Resize2d)};
  const double elements =
      volume(problem.batch, problem.channels, problem.output.height, problem.output.width);
  if (plan.path != Path::Simd || elements == 0) return plan;
  if (problem.layout == ImageLayout::ChannelsLast) plan.line_channels = problem.channels;
  // Two lines and their index tables must stay in L1. Nearest resizing of wide pixels only copies
  // them, so it needs neither, and is fastest on long lines.
  const bool copies = problem.mode == Interpolation::Nearest && plan.line_channels >= 16;
  const Index line = copies ? 32768 : 2048;
  plan.line_pixels = std::clamp<Index>(line / plan.line_channels, 1, problem.output.width);
  share_work(config, machine, elements / 2, plan);
  return plan;
}

}  // namespace detail

}  // namespace kdispatch
