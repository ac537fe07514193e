// A window of speech that models/prepare.py writes, and the tokens of what is said in it.
#pragma once

#include <algorithm>
#include <fstream>
#include <stdexcept>
#include <vector>

#include "harness/measure.hpp"
#include "harness/prepared.hpp"

namespace bench {

class SpeechWorkload final : public Workload {
 public:
  explicit SpeechWorkload(const Case& spec) : tolerance_(spec.real("tolerance")) {
    const auto path = model_folder(spec) / "1x3000.txt";
    std::ifstream file(path);
    levels = read_line<float>(file);
    spoken_ = read_line<Index>(file);
    if (spoken_.empty()) throw std::runtime_error(path.string() + " is missing or damaged");
  }

  void poison_output() override { tokens.clear(); }

  // By the longest subsequence that the two have in common.
  Errors errors() const override {
    std::vector<Index> common(spoken_.size() + 1);
    for (const Index token : tokens) {
      for (std::size_t i = spoken_.size(); i > 0; --i) {
        if (token == spoken_[i - 1]) common[i] = common[i - 1] + 1;
      }
      for (std::size_t i = 1; i < common.size(); ++i)
        common[i] = std::max(common[i], common[i - 1]);
    }
    const double likeness = 2 * double(common.back()) / double(tokens.size() + spoken_.size());
    return Errors::overall((1 - likeness) / tolerance_);
  }

  std::vector<float> levels;  // [frames, mels]
  std::vector<Index> tokens;

 private:
  std::vector<Index> spoken_;
  double tolerance_;
};

}  // namespace bench
