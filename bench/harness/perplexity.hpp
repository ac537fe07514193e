// A decoder's perplexity on a text, which models/prepare.py tokenizes.
#pragma once

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <span>
#include <stdexcept>
#include <vector>

#include "harness/model_workload.hpp"

namespace bench {

inline double log_probability(std::span<const float> logits, Index token) {
  const float largest = *std::max_element(logits.begin(), logits.end());
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return logits[token] - largest - std::log(total);
}

// The text is cut into windows, and every token but a window's first is scored. `logits_of(window)`
// starts from an empty cache, and returns the logits that follow each token, row after row.
template <class LogitsOf>
void report_perplexity(const Case& spec, LogitsOf logits_of) {
  const Index windows = spec.integer("windows"), length = spec.integer("length");
  const auto path = model_folder(spec) / "text.txt";
  std::ifstream file(path);
  const std::vector<Index> tokens{std::istream_iterator<Index>(file), {}};
  if (std::ssize(tokens) < windows * length) {
    throw std::runtime_error(path.string() + " is missing or too short");
  }
  double total = 0;
  for (Index first = 0; first < windows * length; first += length) {
    const std::span<const Index> window(&tokens[first], length);
    const std::span<const float> logits = logits_of(window);
    const Index vocabulary = std::ssize(logits) / length;
    for (Index i = 0; i + 1 < length; ++i) {
      total -= log_probability(logits.subspan(i * vocabulary, vocabulary), window[i + 1]);
    }
  }
  const double perplexity = std::exp(total / double(windows * (length - 1)));
  if (!std::isfinite(perplexity)) throw std::runtime_error("the perplexity is not finite");
  spec.report_figure("perplexity", perplexity);
}

}  // namespace bench
