// Compares the speed of two calls on a machine whose speed drifts. The incumbent is the best call
// so far, and the challenger may replace it. They are timed alternately, in pairs, so that the
// drift cancels in each pair's ratio.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <vector>

namespace kdispatch::detail {

inline double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

using TimedCall = std::function<void()>;

/// The time of one call. A short call is repeated until the clock can measure it.
inline double seconds_per_call(const TimedCall& call) {
  constexpr double least_span = 3e-4;
  double start = seconds_now();
  call();
  // The first call warms the caches and wakes the threads. It counts only if it is long.
  if (const double first = seconds_now() - start; first > 10 * least_span) return first;
  start = seconds_now();
  for (int calls = 1;; calls *= 2) {
    for (int done = 0; done < calls; ++done) call();
    if (const double elapsed = seconds_now() - start; elapsed >= least_span)
      return elapsed / (2 * calls - 1);
  }
}

/// The times of an incumbent and a challenger. The accessors return medians.
class PairedTimes {
 public:
  void add(double incumbent, double challenger) {
    insert(times_, incumbent);
    insert(ratios_, challenger / incumbent);
  }

  std::size_t pairs() const { return ratios_.size(); }
  double incumbent_seconds() const { return times_[pairs() / 2]; }
  /// The challenger's time divided by the incumbent's.
  double ratio() const { return ratios_[pairs() / 2]; }

  /// True if the challenger is faster by `margin` even at the slow end of a 99% confidence interval
  /// for the median ratio. That takes at least 7 pairs.
  bool challenger_won(double margin) const {
    const auto count = static_cast<double>(pairs());
    const auto upper = static_cast<std::size_t>(count / 2 + 1.2 * std::sqrt(count));
    return pairs() >= 7 && ratios_[std::min(upper, pairs() - 1)] < 1 - margin;
  }

 private:
  static void insert(std::vector<double>& sorted, double value) {
    sorted.insert(std::upper_bound(sorted.begin(), sorted.end(), value), value);
  }

  std::vector<double> times_;
  std::vector<double> ratios_;
};

/// Times one pair, and then more while the deadline and `should_continue(times)` allow.
template <class Predicate>
PairedTimes time_in_pairs(const TimedCall& incumbent, const TimedCall& challenger, double deadline,
                          const Predicate& should_continue) {
  PairedTimes result;
  double took = 0;
  do {
    const double start = seconds_now();
    const bool incumbent_first = result.pairs() % 2 == 0;
    const double first = seconds_per_call(incumbent_first ? incumbent : challenger);
    const double second = seconds_per_call(incumbent_first ? challenger : incumbent);
    result.add(incumbent_first ? first : second, incumbent_first ? second : first);
    took = seconds_now() - start;
  } while (seconds_now() + took < deadline && should_continue(result));
  return result;
}

}  // namespace kdispatch::detail
