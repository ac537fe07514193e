// Continuous batching: each step feeds the last token of every running answer, and as much of the
// new prompts as fits. A sequence that ends hands its place and its pages to the next prompt.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "generate/decoder.hpp"

namespace examples::generate {

using Prompt = std::vector<std::int64_t>;

class Scheduler {
 public:
  Scheduler(Decoder& decoder, std::span<const Prompt> prompts)
      : decoder_(decoder), prompts_(prompts) {}

  /// Picks the pieces of the next step; none once all is done.
  std::span<const Piece> plan() {
    while (started_ < prompts_.size() && std::ssize(running_) < decoder_.most_sequences()) {
      running_.push_back({started_, prompts_[started_]});
      ++started_;
    }
    pieces_.clear();
    std::size_t room = Decoder::chunk;
    for (Job& job : running_) {
      // A prompt is cut at the same places whatever else runs, so that it rounds alike.
      const Tokens tokens = job.unread.first(std::min(job.unread.size(), Decoder::chunk));
      job.in_step = tokens.size() == 1 || tokens.size() <= room;
      if (!job.in_step) continue;
      if (tokens.size() > 1) room -= tokens.size();
      job.unread = job.unread.subspan(tokens.size());
      pieces_.push_back({&job.sequence, tokens, job.unread.empty() ? 1 : 0});
    }
    return pieces_;
  }

  /// Takes the logits of that step. `choose(prompt, logits, length)` gives a sequence's next token,
  /// or nothing to end it.
  template <class Choose>
  void advance(kd::View<const float, 2> logits, const Choose& choose) {
    std::int64_t row = 0;
    for (auto job = running_.begin(); job != running_.end();) {
      if (job->in_step && job->unread.empty()) {
        const std::span<const float> mine(&logits(row++, 0), logits.extent(1));
        const std::optional<std::int64_t> token = choose(job->prompt, mine, job->sequence.length);
        if (!token) {
          decoder_.release(job->sequence);
          job = running_.erase(job);
          continue;
        }
        job->token = *token;
        job->unread = {&job->token, 1};
      }
      ++job;
    }
  }

 private:
  struct Job {
    std::size_t prompt;
    Tokens unread;
    Sequence sequence{};
    std::int64_t token = 0;
    bool in_step = false;
  };

  Decoder& decoder_;
  std::span<const Prompt> prompts_;
  std::size_t started_ = 0;
  std::list<Job> running_;
  std::vector<Piece> pieces_;
};

}  // namespace examples::generate
