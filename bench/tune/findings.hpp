// Collects what the readers find in a file of shapes: its distinct problems, and a note for
// everything that is passed over.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "problem.hpp"

namespace tuner {

/// The memory that it takes is bounded, however long the file is.
class Findings {
 public:
  /// For each reason, the first `max_named` lines get a note each. The rest are only counted.
  explicit Findings(kd::Index max_named) : max_named_(max_named) {}

  void add(const kd::TunableProblem& problem) {
    if (!seen_.insert(spelled(problem)).second) return;
    if (problems_.size() == max_problems)
      kd::detail::fail("there are more different problems than the limit of ", max_problems);
    problems_.push_back(problem);
  }

  void pass_over(kd::Index line, const std::string& what, std::string_view text) {
    Tally& tally = tallies_[what];
    tally.last_line = line;
    if (++tally.count <= max_named_)
      notes_.push_back("line " + std::to_string(line) + ": passed over " + what + ": " +
                       shown(trimmed(text, " \t\n")));
  }

  void pass_over_unused(kd::Index line, std::size_t op, const Values& values) {
    for (const auto& [name, value] : values) {
      if (!has_field(op, name)) pass_over(line, name + ", which this op does not have", value);
    }
  }

  const std::vector<kd::TunableProblem>& problems() const { return problems_; }

  std::vector<std::string> notes() const {
    std::vector<std::string> all = notes_;
    for (const auto& [what, tally] : tallies_) {
      if (tally.count <= max_named_) continue;
      all.push_back("up to line " + std::to_string(tally.last_line) + ": passed over " + what +
                    ": " + std::to_string(tally.count - max_named_) + " more");
    }
    return all;
  }

 private:
  static constexpr std::size_t max_problems = 100000;

  struct Tally {
    kd::Index count = 0;
    kd::Index last_line = 0;
  };

  kd::Index max_named_;
  std::vector<kd::TunableProblem> problems_;
  std::set<std::string> seen_;
  std::vector<std::string> notes_;
  std::map<std::string, Tally> tallies_;
};

}  // namespace tuner
