// Chooses the next token from its logits: the likeliest one, or one at random.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <stdexcept>
#include <vector>

namespace examples::generate {

namespace kd = kdispatch;

/// The three steps apply in this order, as in transformers.
struct Sampling {
  float temperature = 0;   ///< divides the logits; 0 takes the likeliest token
  std::int64_t top_k = 0;  ///< keeps so many of the likeliest tokens; 0 keeps all
  double top_p = 1;        ///< then keeps the fewest that hold this share of their probability
};

class Sampler {
 public:
  explicit Sampler(const Sampling& sampling) : sampling_(sampling) {
    if (!(sampling.temperature >= 0) || sampling.top_k < 0 ||
        !(sampling.top_p > 0 && sampling.top_p <= 1)) {
      throw std::invalid_argument("temperature, top_k or top_p is out of range");
    }
  }

  std::int64_t choose(std::span<const float> logits, std::mt19937_64& random) {
    const auto likeliest = std::ranges::max_element(logits);
    require_finite(*likeliest);
    if (sampling_.temperature == 0) return likeliest - logits.begin();

    weights_.resize(logits.size());
    std::ranges::transform(logits, weights_.begin(), [&](float logit) {
      return (logit - *likeliest) / sampling_.temperature;
    });
    const auto all = kd::view(weights_, {weights_.size()});
    kd::softmax(all, all);
    require_finite(weights_.front());  // one NaN spoils them all
    if (sampling_.top_k == 0 && sampling_.top_p == 1) return draw(weights_, random);
    const std::span<const float> kept = keep_likeliest();
    return tokens_[draw(kept, random)];
  }

 private:
  static void require_finite(float value) {
    if (!std::isfinite(value))
      throw std::runtime_error("the logits are not finite: the model's weights may be damaged");
  }

  static std::int64_t draw(std::span<const float> weights, std::mt19937_64& random) {
    return std::discrete_distribution<std::int64_t>(weights.begin(), weights.end())(random);
  }

  /// Ranks the likeliest `count` tokens, and returns the probability that they hold.
  double rank(std::int64_t count) {
    ranked_.resize(count);
    tokens_.resize(count);
    kd::top_k(kd::view(weights_, {weights_.size()}), kd::view(ranked_, {count}),
              kd::view(tokens_, {count}));
    return std::accumulate(ranked_.begin(), ranked_.end(), 0.0);
  }

  /// Returns the probabilities of the tokens that `top_k` and `top_p` keep. They start `tokens_`.
  std::span<const float> keep_likeliest() {
    const std::int64_t all = std::ssize(weights_);
    double wanted = sampling_.top_p;
    if (sampling_.top_k > 0) {
      wanted *= rank(std::min(sampling_.top_k, all));
    } else {  // A few tokens usually suffice, and ranking them all is slow.
      for (std::int64_t count = 64; rank(std::min(count, all)) < wanted && count < all;) count *= 8;
    }
    std::size_t kept = 0;
    for (double held = 0; kept < ranked_.size() && held < wanted;) held += ranked_[kept++];
    return std::span(ranked_).first(kept);
  }

  Sampling sampling_;
  std::vector<float> weights_;
  std::vector<float> ranked_;
  std::vector<std::int64_t> tokens_;
};

}  // namespace examples::generate
