// Compares two ways of running something on a machine whose speed drifts.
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

/// The seconds of one call, over a turn that is long enough for the clock.
inline double seconds_per_call(const TimedCall& call) {
  constexpr double turn = 3e-4;
  double start = seconds_now();
  call();
  // A first call brings the caches and the workers back from the other contestant.
  if (const double first = seconds_now() - start; first > 10 * turn) return first;
  start = seconds_now();
  for (int calls = 1;; calls *= 2) {
    for (int done = 0; done < calls; ++done) call();
    if (const double elapsed = seconds_now() - start; elapsed >= turn)
      return elapsed / (2 * calls - 1);
  }
}

/// Turns taken in pairs: the drift cancels in each pair's ratio.
class PairedTimes {
 public:
  void add(double incumbent, double challenger) {
    insert(times_, incumbent);
    insert(ratios_, challenger / incumbent);
  }

  std::size_t pairs() const { return ratios_.size(); }
  double incumbent_seconds() const { return times_[pairs() / 2]; }
  /// The challenger's time over the incumbent's.
  double ratio() const { return ratios_[pairs() / 2]; }

  /// Whether the challenger won by more than the noise: by `margin` even at the far end of a 99%
  /// confidence interval for the median, which takes at least 7 pairs.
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

/// At least one pair, and then more while `should_continue(race)` and the deadline allow.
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
