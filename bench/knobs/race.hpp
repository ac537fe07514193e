// Compares ways to do one thing. A shared machine's speed drifts within seconds, so they take many
// short turns in one process.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "harness/case.hpp"
#include "harness/stopwatch.hpp"

namespace bench {

namespace kd = kdispatch;

inline int all_threads() { return kd::Machine::detect().threads; }

inline std::vector<int> one_thread_and_all() {
  return all_threads() > 1 ? std::vector{1, all_threads()} : std::vector{1};
}

// A sleeping worker can take milliseconds to reach a core of its own. Only then do the threads
// meet quickly several times in a row.
inline void wake_workers(int threads) {
  constexpr double patience = 0.05;
  constexpr double quick = 50e-6;
  const Stopwatch waited;
  for (int in_a_row = 0; in_a_row < 3 && waited.seconds() < patience;) {
    const Stopwatch meeting;
    std::atomic<int> arrived{0};
    kd::par_for(threads, 1, [&](std::size_t /*first*/, std::size_t count) {
      arrived += static_cast<int>(count);
      while (arrived < threads && waited.seconds() < patience) {
      }
    });
    in_a_row = meeting.seconds() < quick ? in_a_row + 1 : 0;
  }
}

class Variant {
 public:
  template <class Call>
  Variant(int threads, Call call)
      : threads_(threads), repeat_([call](Index calls) {
          for (; calls > 0; --calls) {
            call();
            asm volatile("" ::: "memory");  // or a call's checks could move out of the loop
          }
        }) {}

  // Short calls are repeated until a turn is long enough to time.
  void take_turn() {
    constexpr double shortest_turn = 200e-6;
    if (threads_ > 1) wake_workers(threads_);
    if (calls_ > 1) repeat_(1);  // takes the caches back from the variant before
    for (;; calls_ *= 2) {
      const Stopwatch turn;
      repeat_(calls_);
      if (const double elapsed = turn.seconds(); elapsed >= shortest_turn) {
        return times_.push_back(elapsed / static_cast<double>(calls_));
      }
    }
  }

  // The lower quintile: other work only adds time, and the very fastest turn is partly luck.
  double seconds() {
    std::sort(times_.begin(), times_.end());
    return times_.at(times_.size() / 5);
  }

 private:
  int threads_;
  std::function<void(Index)> repeat_;
  Index calls_ = 1;
  std::vector<double> times_;
};

// A race goes on until it has had both.
struct Effort {
  int rounds = 10;
  double seconds = 0;
};

// The seconds of one call of each variant.
inline std::vector<double> race(std::vector<Variant> variants, Effort effort) {
  const Stopwatch spent;
  for (int round = 0; round < effort.rounds || spent.seconds() < effort.seconds; ++round) {
    // Every other round runs backwards, so that no variant always follows the same one.
    for (std::size_t i = 0; i < variants.size(); ++i) {
      variants[round % 2 == 0 ? i : variants.size() - 1 - i].take_turn();
    }
  }
  std::vector<double> times;
  times.reserve(variants.size());
  for (Variant& variant : variants) times.push_back(variant.seconds());
  return times;
}

}  // namespace bench
