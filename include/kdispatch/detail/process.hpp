// What is found out once for the process, and the log of calls.
#pragma once

#include <array>
#include <chrono>
#include <cstdio>
#include <sstream>
#include <string_view>

#include "kdispatch/detail/machine.hpp"
#include "kdispatch/detail/words.hpp"

namespace kdispatch::detail {

struct Process {
  Machine machine;
  bool verbose = false;
};

[[gnu::noinline]] inline Process inspect_process() {
  constexpr std::array<std::string_view, 6> off_on{"0", "1", "off", "on", "false", "true"};
  const std::string_view word = environment("KDISPATCH_VERBOSE");
  return {Machine::detect(),
          !word.empty() && parse_word("KDISPATCH_VERBOSE", word, off_on) % 2 == 1};
}

[[gnu::always_inline]] inline const Process& this_process() {
  static const Process process = inspect_process();
  return process;
}

/// Times a call and, under KDISPATCH_VERBOSE, writes its line to standard error.
class CallLog {
 public:
  CallLog() : verbose_(this_process().verbose) {
    if (verbose_) start_ = Clock::now();
  }

  template <class Problem, class AnyPlan>
  void finish(const Problem& problem, const AnyPlan& plan) const {
    if (verbose_) write(problem, plan, start_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <class Problem, class AnyPlan>
  [[gnu::cold, gnu::noinline]] static void write(Problem problem, AnyPlan plan,
                                                 Clock::time_point start) {
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start;
    std::ostringstream line;
    line.imbue(std::locale::classic());
    line.precision(1);
    line << "kdispatch: " << problem << " | " << plan << " | " << std::fixed << elapsed.count()
         << " us\n";
    (void)std::fputs(line.str().c_str(), stderr);  // one write, so that threads' lines stay whole
  }

  bool verbose_;
  Clock::time_point start_;
};

}  // namespace kdispatch::detail
