// Plans group norm, which reads its input once for the statistics and once more to scale it.
#pragma once

#include <algorithm>
#include <ostream>

#include "kdispatch/plan/conv_problem.hpp"
#include "kdispatch/plan/row_plan.hpp"

namespace kdispatch {

/// The shape of a call of `group_norm`.
struct GroupNormProblem {
  Index batch = 1;        ///< the images
  Index channels = 0;     ///< of all groups together
  HeightWidth image = 1;  ///< the size of an image
  Index groups = 1;       ///< as in `GroupNormOptions`
  /// `Strided` also stands for an input and an output in different layouts.
  ImageLayout layout = ImageLayout::ChannelsLast;

  /// True if all fields are equal.
  friend constexpr bool operator==(const GroupNormProblem&, const GroupNormProblem&) = default;
};

namespace detail {

/// A slice is the groups of one image that are normalised together: they are summed, and then
/// scaled while they are still in a cache. Both passes cut the slice into chunks of channels by
/// pixels. The chunks depend on the shape alone, so that no result depends on the threads.
struct GroupNormSchedule {
  bool planar = false;  ///< true if vectors run along the pixels, false if along the channels
  Index slice_groups = 1;
  Index slices = 0;
  Index chunk_channels = 1;
  Index chunk_pixels = 1;
  Index channel_chunks = 0;  ///< in one slice, as is `pixel_chunks`
  Index pixel_chunks = 0;
  bool splits_slices = false;  ///< true if threads split each slice, false if they take whole ones
};

}  // namespace detail

/// How `group_norm` runs.
struct GroupNormPlan : Plan {
  /// For the driver, on `Simd`. It may change in any release.
  detail::GroupNormSchedule schedule{};
};

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const GroupNormProblem& problem) {
  return out << "group_norm batch=" << problem.batch << " channels=" << problem.channels
             << " image=" << problem.image << " groups=" << problem.groups
             << " layout=" << problem.layout;
}

/// Prints what was picked and why, on one line.
inline std::ostream& operator<<(std::ostream& out, const GroupNormPlan& plan) {
  detail::print_choice(out, plan);
  if (const detail::GroupNormSchedule& schedule = plan.schedule; plan.path == Path::Simd) {
    out << " chunk=" << schedule.chunk_channels << 'x' << schedule.chunk_pixels
        << (schedule.planar ? " planar" : "") << (schedule.splits_slices ? " shared" : "");
  }
  return detail::print_reason(out, plan);
}

namespace detail {

constexpr void check_problem(const GroupNormProblem& problem) {
  check_not_negative(problem,
                     {problem.batch, problem.channels, problem.image.height, problem.image.width});
  check_groups("group_norm", "input", problem.channels, problem.groups);
}

/// The groups in a planar slice. Small groups go together, so that the latencies of their square
/// roots and divisions overlap.
constexpr Index planar_groups_together(const GroupNormProblem& problem, Index pixels) {
  const Index fitting = 4096 / bounded_volume(problem.channels / problem.groups, pixels);
  Index together = std::clamp<Index>(fitting, 1, std::min<Index>(problem.groups, 32));
  while (problem.groups % together != 0) --together;
  return together;
}

constexpr GroupNormPlan plan_op(const Config& config, const GroupNormProblem& problem,
                                const Machine& machine) {
  GroupNormPlan plan{simd_unless_settled(config, OpKind::GroupNorm)};
  const Index pixels = bounded_volume(problem.image.height, problem.image.width);
  const double elements = volume(problem.batch, problem.channels, pixels);
  if (plan.path != Path::Simd || elements == 0) return plan;

  GroupNormSchedule& schedule = plan.schedule;
  schedule.planar = problem.layout == ImageLayout::ChannelsFirst;
  schedule.slice_groups =
      schedule.planar ? planar_groups_together(problem, pixels) : problem.groups;
  schedule.slices = bounded_volume(problem.batch, problem.groups / schedule.slice_groups);
  const Index channels = problem.channels / problem.groups * schedule.slice_groups;
  // A chunk of more pixels spends less time on adding up its sums, but has more rounding error.
  constexpr Index most = 8192;
  schedule.chunk_pixels =
      std::min(pixels, schedule.planar ? most : std::clamp<Index>(pixels / 128 * 16, 32, 512));
  schedule.chunk_channels =
      std::min(channels, schedule.planar ? most / schedule.chunk_pixels : most / 4);
  schedule.channel_chunks = ceil_div(channels, schedule.chunk_channels);
  schedule.pixel_chunks = ceil_div(pixels, schedule.chunk_pixels);

  share_work(config, machine, elements / 2, plan);
  const Index chunks = bounded_volume(schedule.channel_chunks, schedule.pixel_chunks);
  schedule.splits_slices = schedule.slices % plan.threads != 0 &&
                           schedule.slices < 4 * Index{plan.threads} && chunks > schedule.slices;
  set_tasks(std::min(schedule.splits_slices ? chunks : schedule.slices, plan.tasks), plan);
  return plan;
}

}  // namespace detail

}  // namespace kdispatch
