// A decoder's perplexity on a text, which models/prepare.py tokenizes, or its divergence from the
// logits that the same weights give in double precision.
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

inline double log_sum_exp(std::span<const float> logits) {
  const float largest = *std::max_element(logits.begin(), logits.end());
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return largest + std::log(total);
}

// The Kullback-Leibler divergence, as a mean over the `length` rows of logits.
inline double divergence(const Case& spec, std::span<const float> logits, Index length) {
  const std::string name = "logits-" + std::to_string(length) + ".f32";
  std::ifstream file(model_folder(spec) / name, std::ios::binary);
  std::vector<float> exact(logits.size() / length);
  double total = 0;
  for (; !logits.empty(); logits = logits.subspan(exact.size())) {
    if (!file.read(reinterpret_cast<char*>(exact.data()), std::ssize(exact) * Index{sizeof(float)}))
      throw std::runtime_error(name + " is missing or too short");
    const double exact_sum = log_sum_exp(exact), sum = log_sum_exp(logits.first(exact.size()));
    for (std::size_t i = 0; i < exact.size(); ++i)
      total += std::exp(exact[i] - exact_sum) * (exact[i] - exact_sum - (logits[i] - sum));
  }
  if (!std::isfinite(total)) throw std::runtime_error("the divergence is not finite");
  return total / double(length);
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
  if (spec.has("divergence")) {
    const auto logits = logits_of(std::span(tokens).first(length));
    return spec.report_figure("divergence", divergence(spec, logits, length));
  }
  double total = 0;
  for (Index first = 0; first < windows * length; first += length) {
    const std::span<const Index> window(&tokens[first], length);
    const std::span<const float> logits = logits_of(window);
    const Index vocabulary = std::ssize(logits) / length;
    for (Index i = 0; i + 1 < length; ++i) {
      const auto row = logits.subspan(i * vocabulary, vocabulary);
      total += log_sum_exp(row) - row[window[i + 1]];
    }
  }
  const double perplexity = std::exp(total / double(windows * (length - 1)));
  if (!std::isfinite(perplexity)) throw std::runtime_error("the perplexity is not finite");
  spec.report_figure("perplexity", perplexity);
}

}  // namespace bench
