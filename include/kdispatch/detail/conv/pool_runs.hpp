// The driver of pooling over large windows, such as a whole image. The kernels pass over a window
// once for each vector of channels, so a large one would leave L1 in between. Here they reduce one
// run of consecutive pixels at a time. The results of the runs are combined in double precision,
// which keeps a long sum accurate.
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
        staged_(carver.take<T>(run_pixels * pool_run_channels)) {}

  using Totals = std::array<double, pool_run_channels>;

  /// Returns each channel's maximum or sum, over `rows` by `cols` pixels from the start of `x`.
  Totals fold(Image<const T> x, Index rows, Index cols, Index channels) const {
    if (x.row == cols * x.col) cols *= std::exchange(rows, 1);
    const Index step = x.channel == 1 ? x.col : channels;
    std::array<Segment, run_pixels> taps;  // NOLINT(*-member-init): filled next
    for (Index i = 0; i < run_pixels; ++i) taps[i] = {i * step, i, 1};
    Totals totals;
    totals.fill(maximum_ ? -std::numeric_limits<double>::infinity() : 0);
    std::array<T, pool_run_channels> folded{};
    const Pixel origin{0, 0};
    for (Index row = 0; row < rows; ++row) {
      for_each_range(cols, run_pixels, [&](Range part) {
        const T* from = &x(0, row, part.begin, 0);
        if (x.channel != 1) {
          copy_({from, x.col, x.channel}, {staged_, step, 1}, part.size(), channels);
          from = staged_;
        }
        const Gather<T> block{1, channels, &origin, taps.data(), part.size(), from, folded.data()};
        maximum_ ? kernels_.max(block) : kernels_.average(block, run_pixels);
        for (Index i = 0; i < channels && !maximum_; ++i)
          totals[i] += double{run_pixels} * folded[i];
        for (Index i = 0; i < channels && maximum_; ++i)
          totals[i] = folded[i] > totals[i] || std::isnan(folded[i]) ? folded[i] : totals[i];
      });
    }
    return totals;
  }

 private:
  static constexpr Index run_pixels = 128;

  bool maximum_;
  const PoolKernels<T>& kernels_;
  decltype(SumKernels<T>::copy) copy_;
  T* staged_;
};

template <class T>
[[gnu::noinline]] void pool_by_runs(const PoolProblem& problem, const ImageIo& io,
                                    bool count_padding, Index at_once, Isa isa, Workers workers) {
  const bool maximum = problem.op == OpKind::MaxPool;
  const Scratch scratch(workers.count,
                        [&](Carver& carver) { return WindowFolder<T>(carver, maximum, isa); });
  const Index channel_blocks = ceil_div(problem.channels, at_once);
  const Index pixels = io.rows.output * io.cols.output;
  workers.for_each(io.images * pixels * channel_blocks, [&](Index task, int worker) {
    const Range channels =
        Range{0, problem.channels}.from(task % channel_blocks * at_once, at_once);
    const Index image = task / channel_blocks / pixels;
    const Index row = task / channel_blocks % pixels / io.cols.output;
    const Index col = task / channel_blocks % io.cols.output;
    const Range rows = io.rows.window({row, row + 1});
    const Range cols = io.cols.window({col, col + 1});
    const auto totals =
        scratch[worker].fold(io.x.from(image, rows.begin, cols.begin, channels.begin), rows.size(),
                             cols.size(), channels.size());
    const double count =
        pool_divisor(problem, count_padding, io.rows.valid_taps(row), io.cols.valid_taps(col));
    for (Index i = 0; i < channels.size(); ++i)
      io.y(image, row, col, channels.begin + i) =
          static_cast<T>(maximum ? totals[i] : totals[i] / count);
  });
}

}  // namespace kdispatch::detail
