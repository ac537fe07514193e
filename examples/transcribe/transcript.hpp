// Transcribes a recording of any length greedily, one window after another.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "transcribe/rules.hpp"
#include "transcribe/whisper.hpp"

namespace examples::transcribe {

class Transcript {
 public:
  /// `frames` is a log-mel spectrogram, [frames, mels]. It and the model must outlive this.
  Transcript(Whisper& whisper, Rules rules, kd::View<const float, 2> frames)
      : whisper_(whisper), rules_(std::move(rules)), frames_(frames) {
    rules_.check(whisper.model().vocabulary);
  }

  [[nodiscard]] Index frames_done() const { return done_; }
  [[nodiscard]] bool is_complete() const { return done_ >= frames_.extent(0); }
  /// One token once speech has been heard, unless the model knows only English.
  [[nodiscard]] const Tokens& languages() const { return rules_.languages; }

  Tokens next_window() {
    const Index heard = std::min(whisper_.window_frames(), frames_.extent(0) - done_);
    const auto window = frames_.slice(0, done_, heard);
    if (is_silent(window)) {
      done_ += heard;
      return {};
    }
    whisper_.listen(window);
    Tokens text = decode();
    done_ += is_timed() ? drop_unfinished_phrase(text).value_or(heard) : heard;
    return text;
  }

 private:
  static constexpr Index frames_a_timestamp = 2;

  /// All of it lies on the spectrogram's floor. Whisper would make words up, and a language.
  static bool is_silent(kd::View<const float, 2> window) {
    for (Index frame = 0; frame < window.extent(0); ++frame) {
      for (Index mel = 0; mel < window.extent(1); ++mel) {
        if (window(frame, mel) != window(0, 0)) return false;
      }
    }
    return true;
  }

  /// Timestamps are needed only to find where the next window starts.
  [[nodiscard]] bool is_timed() const { return frames_.extent(0) > whisper_.window_frames(); }

  Tokens decode() {
    Tokens unread{rules_.start};
    Index length = 0;
    const auto read = [&] {
      length += std::ssize(unread);
      return whisper_.write(std::exchange(unread, {}));
    };
    if (rules_.languages.size() > 1) {
      const std::span<const float> logits = read();
      rules_.languages = {
          std::ranges::max(rules_.languages, {}, [&](Token token) { return logits[token]; })};
    }
    unread.insert(unread.end(), rules_.languages.begin(), rules_.languages.end());
    unread.insert(unread.end(), rules_.task.begin(), rules_.task.end());
    if (!is_timed()) unread.push_back(rules_.no_timestamps);

    Tokens text;
    while (length + std::ssize(unread) < whisper_.model().text_positions) {
      const Token token = next_token(rules_, text, is_timed(), read());
      if (token == rules_.end) break;
      text.push_back(token);
      unread = {token};
    }
    return text;
  }

  /// A window may end within a phrase. Returns the frame where the last whole one ends, if so.
  std::optional<Index> drop_unfinished_phrase(Tokens& text) const {
    const auto both_timestamps = [&](Token one, Token other) {
      return rules_.is_timestamp(one) && rules_.is_timestamp(other);
    };
    const auto last_start = std::adjacent_find(text.rbegin(), text.rend(), both_timestamps);
    if (last_start == text.rend()) return std::nullopt;
    if (last_start != text.rbegin() && rules_.is_timestamp(text.back())) return std::nullopt;
    const Token last_end = *std::next(last_start);
    text.erase(last_start.base(), text.end());
    return (last_end - rules_.first_timestamp()) * frames_a_timestamp;
  }

  Whisper& whisper_;
  Rules rules_;
  kd::View<const float, 2> frames_;
  Index done_ = 0;
};

}  // namespace examples::transcribe
