// Measures the four thresholds of `KernelConfig`. Each is the size at which one way of running an
// op overtakes another, so a typical op is timed both ways over a range of sizes.
#pragma once

#include <algorithm>
#include <span>

#include "kdispatch/ops/attention.hpp"
#include "kdispatch/ops/par_for.hpp"
#include "kdispatch/ops/rows.hpp"
#include "kdispatch/tune/timing.hpp"
#include "kdispatch/tune/workload.hpp"

namespace kdispatch::detail {

class Calibration {
 public:
  Calibration(int max_threads, double seconds)
      : max_threads_(max_threads), seconds_each_(seconds / 36) {}

  KernelConfig run() const {
    KernelConfig kernel{.neon_seq_threshold = seq_threshold(),
                        .fuse_attn_threshold = fuse_threshold()};
    // With one thread, `par_threshold` and `par_grain` have no effect to measure.
    if (thread_limit({.max_threads = max_threads_}, default_machine()) == 1) return kernel;
    kernel.par_threshold = par_threshold();
    kernel.par_grain = par_grain(kernel.par_threshold);
    return kernel;
  }

 private:
  using Run = std::function<void(const RuntimeDispatcher&)>;

  /// The time of `run` with the config `challenger`, divided by its time with `incumbent`.
  double ratio(const Run& run, Config incumbent, Config challenger) const {
    const auto under = [&](Config config) -> TimedCall {
      config.max_threads = max_threads_;
      return [&run, dispatcher = RuntimeDispatcher{config}] { run(dispatcher); };
    };
    return time_in_pairs(under(incumbent), under(challenger), seconds_now() + seconds_each_,
                         [](const PairedTimes&) { return true; })
        .ratio();
  }

  /// The size from which to use the challenger. It minimises the product of the time ratios over
  /// all sizes, so that one noisy size does not decide. If the challenger never pays, the result is
  /// twice the last size.
  template <class Ratio>
  static Index crossover(std::initializer_list<Index> sizes, const Ratio& ratio_at) {
    Index best = 2 * *std::rbegin(sizes);
    double least = 0;
    double sum = 0;
    for (auto size = std::rbegin(sizes); size != std::rend(sizes); ++size) {
      sum += std::log(ratio_at(*size));
      if (sum < least) best = *size;
      least = std::min(least, sum);
    }
    return best;
  }

  Index seq_threshold() const {
    return crossover({4, 8, 16, 24, 32, 48, 64, 96}, [&](Index rows) {
      return ratio(workload_for(MatmulProblem{rows, 768, 768}).run, {.path = Path::Simd},
                   {.path = Path::Tiled});
    });
  }

  Index par_threshold() const {
    constexpr Index cols = 256;
    const auto x = random_values<float>(cols * 1024, 1);
    return cols * crossover({8, 16, 32, 64, 128, 256, 512, 1024}, [&](Index rows) {
             const auto block = view(x.get(), {rows, cols});
             return ratio(
                 [&](const RuntimeDispatcher& dispatcher) { softmax(dispatcher, block, block); },
                 {.kernel = {.par_threshold = max_index}}, {.kernel = {.par_threshold = 0}});
           });
  }

  /// The smallest grain at which a very cheap loop is at most 5% slower than with one range per
  /// thread.
  Index par_grain(Index total) const {
    const auto x = random_values<float>(total, 1);
    const Run negate = [&](const RuntimeDispatcher& dispatcher) {
      par_for(dispatcher, total, [&](std::size_t first, std::size_t count) {
        for (float& value : std::span(x.get() + first, count)) value = -value;
      });
    };
    const Index largest =
        std::max<Index>(total / thread_limit({.max_threads = max_threads_}, default_machine()), 1);
    Index grain = std::max<Index>(largest / 16, 1);
    while (grain < largest && ratio(negate, {.kernel = {.par_grain = largest, .par_threshold = 0}},
                                    {.kernel = {.par_grain = grain, .par_threshold = 0}}) > 1.05) {
      grain *= 2;
    }
    return grain;
  }

  Index fuse_threshold() const {
    constexpr Index width = 384;
    const auto values = random_values<float>(4 * width * width, 1);
    const auto y = random_values<float>(128 * width, 2);
    const auto qkv = pack_weights(view(values.get(), {width, 3 * width}));
    const auto out = pack_weights(view(values.get(), {width, width}));
    // Fusing must be at least 0.5% faster to count as a gain.
    return crossover({1, 2, 4, 8, 16, 32, 64, 128},
                     [&](Index rows) {
                       const Run block = [&](const RuntimeDispatcher& dispatcher) {
                         attention_block(dispatcher, view(values.get(), {1, rows, width}), qkv, out,
                                         view(y.get(), {1, rows, width}), {.heads = 12});
                       };
                       return ratio(block, {.kernel = {.fuse_attn_threshold = max_index}},
                                    {.kernel = {.fuse_attn_threshold = 0}}) /
                              1.005;
                     }) /
           2;
  }

  int max_threads_;
  double seconds_each_;
};

}  // namespace kdispatch::detail
