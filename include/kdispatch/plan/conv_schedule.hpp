// How a convolution's work is cut into tasks. The drivers only follow it.
#pragma once

#include <algorithm>

#include "kdispatch/plan/conv_model.hpp"
#include "kdispatch/plan/matmul_plan.hpp"
#include "kdispatch/plan/patch_grid.hpp"

namespace kdispatch::detail {

struct ConvFacts : ImageFacts {
  /// Whether rows are contiguous, in and out, and the residual lies as the output does.
  bool planar = false;
  /// For a 1x1 filter.
  MatmulProblem product{};
  MatmulFacts product_facts{};
  /// Whether a residual follows an activation.
  bool late_residual = false;
  /// Whether the taps of each pair of channels in a raw, transposed filter are one run of memory.
  bool contiguous_taps = true;
};

struct ConvSchedule {
  /// Raw weights are packed this many groups, or outputs of one group, at a time.
  Index pack_groups = 1;
  Index pack_outputs = 0;
  bool channelwise_weights = false;  ///< the order that they are packed in
  /// A task is a patch, and one of the `shares` of a chunk's groups or outputs.
  PatchGrid grid{};
  Index shares = 1;
  Index share_step = 1;      ///< a share of outputs starts at a multiple of it
  bool share_major = false;  ///< whether neighbouring tasks have the same share, or the same patch
  bool window = false;       ///< whether the depthwise 3x3 kernel runs
  bool reuses_inputs = false;  ///< whether a channelwise tile takes several outputs of each group
  bool dots = false;           ///< whether the implicit kernel takes dot products
  Index plane_rows = 0;  ///< if positive, the planar depthwise kernel takes so many rows at a time
  bool wide_window = false;  ///< whether a window at stride 2 takes four columns, and not two
  bool prefetches = false;   ///< the next weights
  bool prefetches_pixels = false;
  bool reads_raw_weights = false;  ///< whether the overlap-add kernel takes them unpacked
  bool swaps_axes = false;         ///< whether it takes columns for rows
  MatmulPlan product{};            ///< for a 1x1 filter, in place of all the rest
};

/// About 2 MiB of packed weights.
constexpr void block_raw_weights(const ConvProblem& problem, Isa isa, ConvSchedule& schedule) {
  const Index width = panel_width(isa, sizeof(float));
  const Index outputs = problem.out_channels / problem.groups;
  const Index fitting =
      std::max(round_down((Index{1} << 19) / (filter_depth(problem) | 1), width), width);
  schedule.channelwise_weights = is_channelwise(problem.out_channels, problem.groups, isa);
  const Index columns =
      std::max<Index>(schedule.channelwise_weights ? outputs : round_up(outputs, width), 1);
  schedule.pack_groups = std::clamp<Index>(fitting / columns, 1, problem.groups);
  schedule.pack_outputs = std::min(fitting, outputs);
}

/// The size of the whole, and the share of its work that each further task repeats.
struct ConvOverheads {
  Index most_shares;
  double multiply_adds;
  double weights;  ///< elements, as is the next
  double image;
  double per_patch;  ///< reading the weights again, and ragged tiles
  double per_share;  ///< reading or transforming the image again
};

constexpr void share_channels(const ConvOverheads& costs, Plan& plan, ConvSchedule& schedule) {
  // Threads that share pixels each read the image, and those that share channels each read the
  // weights, so the larger of the two is the one to cut.
  const Index threads = plan.threads;
  Index& shares = schedule.shares;
  for (Index cut = 2; cut <= std::min(costs.most_shares, threads); ++cut) {
    const bool even =
        threads % cut == 0 && (costs.most_shares % cut == 0 || costs.most_shares >= 8 * cut);
    if (even && costs.weights * volume(threads) > 4 * costs.image * volume(cut, cut - 1))
      shares = cut;
  }
  schedule.share_major = shares > 1;
  const Index balance = threads / shares;
  PatchGrid& grid = schedule.grid;
  grid.refine(1, balance);

  // Then each thread's part is halved for as long as that pays.
  const auto cost = [&](Index patches, Index cuts) {
    return cost_of_pieces(1 + costs.per_patch * volume(patches) + costs.per_share * volume(cuts),
                          volume(patches, cuts) / volume(threads), threads,
                          costs.multiply_adds >= 0x1p28 * volume(threads));
  };
  for (Index patches = 0; patches < grid.count() && grid.count() * shares < plan.tasks;) {
    patches = grid.count();
    const double by_pixels = cost(2 * patches, shares);
    const double now = cost(patches, shares);
    if (2 * shares <= costs.most_shares && cost(patches, 2 * shares) < std::min(now, by_pixels)) {
      shares *= 2;
      patches = 0;
    } else if (by_pixels < now) {
      grid.refine(2 * patches, balance);
    }
  }
  set_tasks(grid.count() * shares, plan);
}

}  // namespace kdispatch::detail
