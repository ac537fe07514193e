// Pooling over large windows. The kernels fold a run of pixels at a time, which stays in L1, and
// the runs are folded in double precision.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "kdispatch/detail/conv/convolution.hpp"
#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/runtime/workers.hpp"
#include "kdispatch/plan/pool_plan.hpp"

namespace kdispatch::detail {

template <class T>
class WindowFolder {
 public:
  WindowFolder(Carver& carver, bool maximum, Isa isa)
      : maximum_(maximum),
        kernels_(pool_kernels<T>(isa)),
        copy_(matmul_kernels<T>(isa).copy),
        staged_(carver.take<T>(run * pool_run_channels)) {}

  using Totals = std::array<double, pool_run_channels>;

  /// The largest or the sum of each channel, over `rows` by `cols` pixels from the start of `x`.
  Totals fold(Image<const T> x, Index rows, Index cols, Index channels) const {
    if (x.row == cols * x.col) cols *= std::exchange(rows, 1);
    const Index step = x.channel == 1 ? x.col : channels;
    std::array<Segment, run> taps;  // NOLINT(*-member-init): filled next
    for (Index i = 0; i < run; ++i) taps[i] = {i * step, i, 1};
    Totals totals;
    totals.fill(maximum_ ? -std::numeric_limits<double>::infinity() : 0);
    std::array<T, pool_run_channels> folded{};
    const Pixel origin{0, 0};
    for (Index row = 0; row < rows; ++row) {
      for_each_range(cols, run, [&](Range part) {
        const T* from = &x(0, row, part.begin, 0);
        if (x.channel != 1) {
          copy_({from, x.col, x.channel}, {staged_, step, 1}, part.size(), channels);
          from = staged_;
        }
        const Gather<T> block{1, channels, &origin, taps.data(), part.size(), from, folded.data()};
        maximum_ ? kernels_.max(block) : kernels_.average(block, run);
        for (Index i = 0; i < channels && !maximum_; ++i) totals[i] += double{run} * folded[i];
        for (Index i = 0; i < channels && maximum_; ++i)
          totals[i] = folded[i] > totals[i] || std::isnan(folded[i]) ? folded[i] : totals[i];
      });
    }
    return totals;
  }

 private:
  static constexpr Index run = 128;

  bool maximum_;
  const PoolKernels<T>& kernels_;
  decltype(SumKernels<T>::copy) copy_;
  T* staged_;
};

template <class T>
[[gnu::noinline]] void pool_by_runs(const PoolProblem& problem, const Frames& frames,
                                    bool count_padding, Index at_once, Isa isa, Workers workers) {
  const bool maximum = problem.op == OpKind::MaxPool;
  const Scratch scratch(workers.count,
                        [&](Carver& carver) { return WindowFolder<T>(carver, maximum, isa); });
  const Index shares = ceil_div(problem.channels, at_once);
  const Index pixels = frames.rows.output * frames.cols.output;
  workers.for_each(frames.images * pixels * shares, [&](Index task, int worker) {
    const Range channels = Range{0, problem.channels}.from(task % shares * at_once, at_once);
    const Index image = task / shares / pixels;
    const Index row = task / shares % pixels / frames.cols.output;
    const Index col = task / shares % frames.cols.output;
    const Range rows = frames.rows.window({row, row + 1});
    const Range cols = frames.cols.window({col, col + 1});
    const auto totals =
        scratch[worker].fold(frames.x.from(image, rows.begin, cols.begin, channels.begin),
                             rows.size(), cols.size(), channels.size());
    const double count = pool_divisor(problem, count_padding, frames.rows.real_taps(row),
                                      frames.cols.real_taps(col));
    for (Index i = 0; i < channels.size(); ++i)
      frames.y(image, row, col, channels.begin + i) =
          static_cast<T>(maximum ? totals[i] : totals[i] / count);
  });
}

}  // namespace kdispatch::detail
