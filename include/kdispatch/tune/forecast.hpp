// Estimates how long tuning a problem will take, by timing smaller problems of the same kind. The
// problem itself cannot be tried first, because a single call may outlast the budget.
#pragma once

#include <algorithm>
#include <array>
#include <variant>
#include <vector>

#include "kdispatch/tune/timing.hpp"
#include "kdispatch/tune/workload.hpp"

namespace kdispatch::detail {

/// The seconds that it takes to make a problem's operands, and to run one call.
struct TuningCost {
  double operands = 0;
  double call = 0;

  /// With a smaller budget, not even one candidate can be compared with the default.
  double least_seconds() const { return operands + 8 * call; }
  /// A budget that tries a few candidates and confirms a winner. One timing takes about a
  /// millisecond at least.
  double needed_seconds() const { return operands + 50 * std::max(call, 1e-3); }
};

template <std::size_t Count>
void halve_largest(const std::array<Index*, Count>& sizes) {
  Index* const largest = *std::max_element(sizes.begin(), sizes.end(),
                                           [](const Index* a, const Index* b) { return *a < *b; });
  *largest -= *largest / 2;
}

inline MatmulProblem halved(MatmulProblem p) {
  // k stays a whole number of blocks. Once it is a single block, another extent is halved.
  Index k = p.k > k_multiple(p.type) ? p.k : 1;
  halve_largest(std::array{&p.batch, &p.n, &k, &p.m});
  p.k = round_up(k, k_multiple(p.type));
  return p;
}

inline SdpaProblem halved(SdpaProblem p) {
  Index group = p.heads / p.kv_heads;
  halve_largest(
      std::array{&p.batch, &p.kv_heads, &group, &p.queries, &p.keys, &p.head_dim, &p.value_dim});
  p.heads = group * p.kv_heads;
  return p;
}

/// Shortens a padded axis by `length`: first the image, down to one pixel, and then the padding.
inline void shorten(Index length, Index& before, Index& after, Index& image) {
  for (Index* const part : {&image, &before, &after}) {
    const Index cut = std::min(length, *part - (part == &image ? 1 : 0));
    *part -= cut;
    length -= cut;
  }
}

inline ConvProblem halved(ConvProblem p) {
  const Sliding sliding = sliding_of(p);
  Index inputs = p.in_channels / p.groups;
  Index outputs = p.out_channels / p.groups;
  Index rows = sliding.rows.output;
  Index cols = sliding.cols.output;
  halve_largest(std::array{&p.batch, &p.groups, &rows, &cols, &inputs, &outputs});
  p.in_channels = inputs * p.groups;
  p.out_channels = outputs * p.groups;
  shorten((sliding.rows.output - rows) * p.stride.height, p.padding.top, p.padding.bottom,
          p.image.height);
  shorten((sliding.cols.output - cols) * p.stride.width, p.padding.left, p.padding.right,
          p.image.width);
  return p;
}

/// A series of problems, each about half the one before, down to a millisecond's work. It is empty
/// if `problem` is already that small.
inline std::vector<TunableProblem> smaller_problems(TunableProblem problem) {
  std::vector<TunableProblem> smaller;
  while (size_of(problem).multiply_adds > 0x1p24 || size_of(problem).bytes > 0x1p22) {
    const TunableProblem half =
        std::visit([](const auto& one) { return as_called(halved(one)); }, problem);
    if (half == problem) break;
    smaller.push_back(problem = half);
  }
  return smaller;
}

/// Times the smaller problems from the smallest up, since small ones run below peak speed and
/// overstate the cost. It stops once `problem` clearly fits in `seconds`, or before a quarter of
/// them is spent. The result is all zeros for a small problem.
inline TuningCost forecast(const TunableProblem& problem, double seconds, const Config& config) {
  const double deadline = seconds_now() + seconds / 4;
  const RuntimeDispatcher dispatcher{config};
  const ProblemSize whole = size_of(problem);
  TuningCost cost;
  for (auto smaller = smaller_problems(problem); !smaller.empty(); smaller.pop_back()) {
    const double start = seconds_now();
    const Workload workload = std::visit(
        [&](const auto& one) { return workload_for(one, config.precision); }, smaller.back());
    const double made = seconds_now();
    const TimedCall call = [&] { workload.run(dispatcher); };
    const ProblemSize part = size_of(smaller.back());
    cost = {(made - start) * whole.bytes / part.bytes,
            std::min(seconds_per_call(call), seconds_per_call(call)) * whole.multiply_adds /
                part.multiply_adds};
    const double now = seconds_now();
    if (cost.least_seconds() < seconds / 2 || now + 2 * (now - start) > deadline) break;
  }
  return cost;
}

}  // namespace kdispatch::detail
