// Which tokens Whisper may write next, and which of them is the likeliest.
#pragma once

#include <kdispatch/kdispatch.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace examples::transcribe {

using Token = std::int64_t;
using Tokens = std::vector<Token>;

/// A text starts with `start`, a language, `task`, and then `no_timestamps` or a timestamp. Words
/// are the tokens below `end`, and timestamps all those above `no_timestamps`.
struct Rules {
  Token start = 0;
  Tokens languages;  ///< to choose from; an English-only model has none, and no task
  Tokens task;
  Token no_timestamps = 0;
  Token end = 0;
  Tokens suppressed;
  Tokens suppressed_first;
  std::int64_t latest_start = 0;  ///< of the first words in a window, in steps of a timestamp

  [[nodiscard]] Token no_speech() const { return no_timestamps - 1; }
  [[nodiscard]] Token first_timestamp() const { return no_timestamps + 1; }
  [[nodiscard]] bool is_timestamp(Token token) const { return token > no_timestamps; }

  void check(std::int64_t vocabulary) const {
    for (const Tokens& tokens : {Tokens{start, no_timestamps, end, latest_start}, languages, task,
                                 suppressed, suppressed_first}) {
      for (const Token token : tokens) {
        if (token >= 0 && token < vocabulary) continue;
        throw std::invalid_argument("token " + std::to_string(token) +
                                    " of generation_config.json is not in the vocabulary");
      }
    }
    if (end >= no_timestamps || first_timestamp() + latest_start >= vocabulary) {
      throw std::invalid_argument("the vocabulary does not end in timestamps");
    }
  }
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rules, start, languages, task, no_timestamps, end, suppressed,
                                   suppressed_first, latest_start)

inline constexpr float never = -std::numeric_limits<float>::infinity();

inline Token likeliest(std::span<const float> logits) {
  float largest = 0;
  Token token = 0;
  kdispatch::top_k(kdispatch::view(logits, {logits.size()}), kdispatch::view(&largest, {1}),
                   kdispatch::view(&token, {1}));
  if (!std::isfinite(largest)) {
    throw std::runtime_error("the logits are not finite: the model's weights may be damaged");
  }
  return token;
}

/// Each phrase stands between two timestamps, and time never runs backwards.
inline void keep_timestamps_in_order(const Rules& rules, const Tokens& text,
                                     std::span<float> logits) {
  const Token first = rules.first_timestamp();
  const auto forbid = [&](Token from, Token to) {
    std::fill(logits.begin() + from, logits.begin() + to, never);
  };
  logits[rules.no_timestamps] = never;
  if (text.empty()) {
    forbid(0, first);
    return forbid(first + rules.latest_start + 1, std::ssize(logits));
  }
  const Token last = text.back();
  if (!rules.is_timestamp(last)) {
    const auto is_timestamp = [&](Token token) { return rules.is_timestamp(token); };
    forbid(first, *std::find_if(text.rbegin(), text.rend(), is_timestamp) + 1);
  } else if (text.size() == 1 || rules.is_timestamp(text[text.size() - 2])) {  // a phrase starts
    forbid(first, std::ssize(logits));
  } else {
    forbid(0, rules.end);
    forbid(first, last);
  }
}

/// Close times share their odds, so a timestamp is due when all together outweigh the best word.
inline bool is_timestamp_due(const Rules& rules, std::span<const float> logits) {
  const float best = logits[likeliest(logits)];
  double odds = 0;
  for (const float logit : logits.subspan(rules.first_timestamp())) odds += std::exp(logit - best);
  return odds > 1;
}

/// Rules out the tokens that may not follow `text`, which is what came after the prompt.
inline void apply_rules(const Rules& rules, const Tokens& text, bool timed,
                        std::span<float> logits) {
  for (const Token token : rules.suppressed) logits[token] = never;
  if (text.empty()) {
    for (const Token token : rules.suppressed_first) logits[token] = never;
  }
  if (!timed) return;
  keep_timestamps_in_order(rules, text, logits);
  if (is_timestamp_due(rules, logits)) std::fill_n(logits.begin(), rules.first_timestamp(), never);
}

}  // namespace examples::transcribe
