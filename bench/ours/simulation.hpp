// How well a call's tasks would keep many threads busy. They are timed one after another, and then
// dealt to imagined threads as `TaskQueue` deals them. Memory and caches are not simulated.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <kdispatch/kdispatch.hpp>
#include <map>
#include <numeric>
#include <vector>

#include "harness/case.hpp"
#include "harness/stopwatch.hpp"

namespace bench {

// A pool that only claims to have its threads.
class Simulation {
 public:
  explicit Simulation(int threads) : threads_(threads) {
    steps_.clear();
    kdispatch::detail::task_probe = time_tasks;
  }
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation() { kdispatch::detail::task_probe = nullptr; }

  int threads() const { return threads_; }
  static void run(int count, const auto& body) {
    for (int i = 0; i < count; ++i) body(i);
  }

  // The time of perfectly even shares over the simulated time. With `some_slow`, every third
  // thread has half the speed.
  double balance(bool some_slow) const {
    std::vector<double> speeds(threads_, 1);
    for (int i = 1; i < threads_ && some_slow; i += 3) speeds[i] = 0.5;
    const double capacity = std::accumulate(speeds.begin(), speeds.end(), 0.0);
    double work = 0, time = 0;
    for (const auto& [shape, seconds] : steps_) {
      work += std::accumulate(seconds.begin(), seconds.end(), 0.0);
      time += finish_time(seconds, {speeds.begin(), speeds.begin() + shape.second});
    }
    return (steps_.empty() ? 1 : work / time) / capacity;
  }

 private:
  // Each task's least time counts, since among hundreds some are always interrupted.
  static void time_tasks(Index tasks, int workers, kdispatch::detail::TaskBody body) {
    std::vector<double>& least =
        steps_.try_emplace({tasks, workers}, tasks, INFINITY).first->second;
    for (Index task = 0; task < tasks; ++task) {
      const Stopwatch spent;
      body(task, 0);  // one worker's scratch stays in the caches, as each thread's own would
      least[task] = std::min(least[task], spent.seconds());
    }
  }

  static double finish_time(const std::vector<double>& seconds, const std::vector<double>& speeds) {
    const Index workers = std::ssize(speeds);
    std::vector<std::deque<double>> runs;
    for (Index worker = 0; worker < workers; ++worker) {
      const auto own = kdispatch::detail::even_part(std::ssize(seconds), workers, worker);
      runs.emplace_back(seconds.begin() + own.begin, seconds.begin() + own.end);
    }
    std::vector<double> free_at(workers);
    for (std::size_t left = seconds.size(); left > 0; --left) {
      const Index worker = std::min_element(free_at.begin(), free_at.end()) - free_at.begin();
      Index from = worker;
      while (runs[from].empty()) from = (from + 1) % workers;
      free_at[worker] += (from == worker ? runs[from].front() : runs[from].back()) / speeds[worker];
      from == worker ? runs[from].pop_front() : runs[from].pop_back();
    }
    return *std::max_element(free_at.begin(), free_at.end());
  }

  // The parallel steps of a call, by their tasks and workers.
  static inline std::map<std::pair<Index, int>, std::vector<double>> steps_;
  int threads_;
};

}  // namespace bench
