// Writes down what is said in a recording, one window at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "transcribe/rules.hpp"
#include "transcribe/whisper.hpp"

namespace examples::transcribe {

/// What the model makes of a window before it writes a word.
struct Impression {
  float no_speech = 0;           ///< the probability that nothing is said
  std::vector<float> languages;  ///< the probability of each language of the rules
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Impression, no_speech, languages)

struct DecodeOptions {
  Tokens language;        ///< one token, or none for an English-only model
  bool timed = false;     ///< whether each phrase stands between two timestamps
  float temperature = 0;  ///< 0 takes the likeliest token, and more draws one at random
  bool scored = false;    ///< whether to compute `Text::log_probability`; the benchmark does not
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DecodeOptions, language, timed, temperature, scored)

struct Text {
  Tokens tokens;
  bool is_finished = false;    ///< The model ended it, and did not run out of room.
  double log_probability = 0;  ///< the sum over its tokens and its end
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Text, tokens, is_finished, log_probability)

class Transcript {
 public:
  /// The caller puts each window's log-mel spectrogram, [frames, mels], in `window`. It and the
  /// model must outlive this.
  Transcript(Whisper& whisper, Rules rules, kd::View<const float, 2> window)
      : whisper_(whisper), rules_(std::move(rules)), window_(window) {
    rules_.check(whisper.model().vocabulary);
  }

  /// Takes the window for speech in the one language of the rules, and decodes it greedily. Only
  /// the benchmark (bench/ours/models.cpp) calls this, to do just the work that its peers do.
  Tokens next_window() {
    whisper_.listen(window_);
    return decode({.language = rules_.languages}).tokens;
  }

  /// Encodes the window. It can then be decoded any number of times.
  Impression listen() {
    whisper_.listen(window_);
    const std::span<float> logits = whisper_.write(Tokens{rules_.start});
    Impression impression;
    for (const Token token : rules_.languages) impression.languages.push_back(logits[token]);
    to_probabilities(impression.languages);
    to_probabilities(logits);
    impression.no_speech = logits[rules_.no_speech()];
    return impression;
  }

  Text decode(const DecodeOptions& options) {
    Tokens unread{rules_.start};
    unread.insert(unread.end(), options.language.begin(), options.language.end());
    unread.insert(unread.end(), rules_.task.begin(), rules_.task.end());
    if (!options.timed) unread.push_back(rules_.no_timestamps);

    Text text;
    whisper_.erase_text();
    while (std::ssize(unread) < whisper_.room()) {
      const std::span<float> logits = whisper_.write(unread);
      apply_rules(rules_, text.tokens, options.timed, logits);
      const Token token =
          options.temperature > 0 ? draw(logits, options.temperature) : likeliest(logits);
      if (options.scored) {
        to_probabilities(logits);
        text.log_probability += std::log(logits[token]);
      }
      text.is_finished = token == rules_.end;
      if (text.is_finished) break;
      text.tokens.push_back(token);
      unread = {token};
    }
    return text;
  }

 private:
  static void to_probabilities(std::span<float> logits) {
    const auto row = kd::view(logits, {logits.size()});
    kd::softmax(row, row);
  }

  Token draw(std::span<const float> logits, float temperature) {
    const float best = logits[likeliest(logits)];
    std::vector<float> odds(logits.size());
    std::ranges::transform(logits, odds.begin(),
                           [&](float logit) { return std::exp((logit - best) / temperature); });
    return std::discrete_distribution<Token>(odds.begin(), odds.end())(random_);
  }

  Whisper& whisper_;
  Rules rules_;
  kd::View<const float, 2> window_;
  std::mt19937 random_;  ///< Its default seed makes every run give the same text.
};

}  // namespace examples::transcribe
