// A whole model on the tokens that models/prepare.py writes, with the output in double precision.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/measure.hpp"
#include "harness/prepared.hpp"

namespace bench {

class ModelWorkload final : public Workload {
 public:
  explicit ModelWorkload(const Case& spec)
      : folder(model_folder(spec)),
        batch(spec.integer("batch")),
        length(spec.integer("length")),
        cached(spec.integer("cached")),
        tolerance(spec.real("tolerance")) {
    const auto path = folder / (spec.text("batch") + "x" + spec.text("length") + ".txt");
    std::ifstream file(path);
    tokens = read_line<Index>(file);
    expected_ = read_line<double>(file);
    if (std::ssize(tokens) != batch * length || expected_.empty()) {
      throw std::runtime_error(path.string() + " is missing or damaged");
    }
  }

  void poison_output() override { output.clear(); }

  Errors errors() const override {
    if (expected_.size() == 1) {  // only the likeliest token is known
      const auto token = std::max_element(output.begin(), output.end()) - output.begin();
      return Errors::overall(!output.empty() && double(token) == expected_[0] ? 0 : INFINITY);
    }
    if (output.size() != expected_.size()) return Errors::incomplete();
    double largest = 0;
    for (const double exact : expected_) largest = std::max(largest, std::abs(exact));
    Errors errors;
    for (std::size_t i = 0; i < output.size(); ++i) {
      if (!std::isfinite(output[i])) return Errors::incomplete();
      errors.add(output[i], expected_[i], tolerance * largest);
    }
    return errors;
  }

  // For an image model, the tokens are the bytes of a channels-last picture.
  std::vector<float> pixels() const {
    std::vector<float> values;
    values.reserve(tokens.size());
    for (const Index byte : tokens) values.push_back(static_cast<float>(byte) / 64 - 2);
    return values;
  }

  const std::filesystem::path folder;
  const Index batch, length;
  const Index cached;  // the tokens that a decoder has already seen when a timed call starts
  std::vector<Index> tokens;
  std::vector<float> output;
  double tolerance;  // as a share of the largest output

 private:
  std::vector<double> expected_;
};

}  // namespace bench
