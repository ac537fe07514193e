// How a convolution's work is cut into tasks. A task is one patch of output pixels and one channel
// share: a range of the groups, or of the outputs if there is one group. The drivers follow the
// schedule and decide nothing.
#pragma once

#include <algorithm>

#include "kdispatch/plan/conv_model.hpp"
#include "kdispatch/plan/matmul_plan.hpp"
#include "kdispatch/plan/patch_grid.hpp"

namespace kdispatch::detail {

/// What a call knows about its operands beyond the problem.
struct ConvFacts : ImageFacts {
  /// True if the rows of x and y are contiguous, and any residual has the strides of y.
  bool planar = false;
  /// The matmul that a 1x1 convolution equals.
  MatmulProblem product{};
  MatmulFacts product_facts{};
  /// True if a residual is added after an activation.
  bool late_residual = false;
  /// True if, in a raw transposed filter, the taps of each pair of channels are contiguous.
  bool contiguous_taps = true;
  /// True if the weights were packed as 16-bit codes.
  bool has_codes = false;
  /// True if they have no direct form in floats beside those.
  bool has_only_codes = false;
};

struct ConvSchedule {
  /// Raw weights are packed one weight block at a time: this many groups, with this many outputs of
  /// each.
  Index pack_groups = 1;
  Index pack_outputs = 0;
  bool channelwise_weights = false;  ///< true if they are packed with the groups innermost
  /// There is a task for each patch of `grid` and each of the channel `shares` of a weight block.
  PatchGrid grid{};
  Index shares = 1;
  Index share_step = 1;        ///< a share of outputs starts at a multiple of this
  bool share_major = false;    ///< true if consecutive tasks have one share, false if one patch
  bool window = false;         ///< true if the 3x3 depthwise kernel runs
  bool reuses_inputs = false;  ///< true if a channelwise tile has several outputs of a group
  bool dots = false;           ///< true if the implicit GEMM runs as dot products
  Index plane_rows = 0;      ///< the planar depthwise kernel's rows at a time; 0 for other kernels
  bool wide_window = false;  ///< true if the 3x3 tile at stride 2 has four columns, not two
  bool prefetches = false;   ///< true if the kernel prefetches the next block of weights
  bool prefetches_pixels = false;
  bool reads_raw_weights = false;  ///< true if overlap-add reads the weights without packing
  bool swaps_axes = false;         ///< true if overlap-add exchanges height and width
  KernelChoice micro_kernel{};     ///< the row that `ConvKernel::Integer` or `Q16` runs
  Index windows_at_once = 0;       ///< that `ConvKernel::Q16` rounds; 0 if it rounds pixels
  MatmulPlan product{};            ///< the plan of `ConvKernel::Matmul`, which uses no other field
};

/// Sizes the weight block to about 2 MiB when packed, which bounds a call's scratch.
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

/// The size of a convolution, and the fraction of its work that each further task repeats.
struct ConvOverheads {
  Index most_shares;
  double multiply_adds;
  double weights;  ///< in elements, as is `image`
  double image;
  double per_patch;  ///< for reading the weights again, and for partial register tiles
  double per_share;  ///< for reading or transforming the image again
};

/// Chooses the number of channel shares, and refines the patches to match.
constexpr void share_channels(const ConvOverheads& costs, Plan& plan, ConvSchedule& schedule) {
  // Threads that split the channels each read the whole image, and threads that split the pixels
  // each read all the weights. So the channels are split only if the weights are the larger.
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

  // The tasks are then halved, by pixels or by channels, for as long as the better balance pays.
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
