// A decoder's forward pass on a batch of sequences. Each kind of layer has a file of its own.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "generate/cache.hpp"
#include "generate/model.hpp"
#include "support/buffer.hpp"

namespace examples::generate {

using Tokens = std::span<const std::int64_t>;

/// The next tokens of a sequence.
struct Piece {
  Sequence* sequence;
  Tokens tokens;
  std::int64_t wanted;  ///< how many of the last get logits
};

/// Its buffers grow to the largest step.
class Decoder {
 public:
  /// A step has at most this many tokens, and one more for each sequence.
  static constexpr std::size_t chunk = 512;

  /// The cache holds sequences of those `lengths` at once.
  Decoder(Model model, std::span<const std::int64_t> lengths, CacheType type,
          const kd::Config& config = {})
      : dispatcher_{config},
        model_(std::move(model)),
        most_sequences_(std::ssize(lengths)),
        entries_(Cache::pages_for(*std::ranges::max_element(lengths))),
        cache_(model_, model_.counts, type, total_pages(lengths), most_sequences_),
        page_table_(most_sequences_ * entries_) {}

  [[nodiscard]] std::int64_t most_sequences() const { return most_sequences_; }
  void configure(const kd::Config& config) { dispatcher_ = kd::RuntimeDispatcher{config}; }
  void release(Sequence& sequence) { cache_.release(sequence); }

  /// Appends each piece to its sequence, and returns the logits that follow the wanted tokens, in
  /// their order. They last until the next step.
  kd::View<const float, 2> step(std::span<const Piece> pieces) {
    const Step step = lay_out(pieces);
    Rows x = rows_in(hidden_, std::ssize(tokens_), model_.width);
    kd::gather_rows(dispatcher_, model_.words, all_of(tokens_), x.select(0, 0));
    kd::multiply(dispatcher_, x, model_.embedding_scale, x);
    for (const Layer& layer : model_.layers) {
      std::visit([&](const auto& mixer) { add_half(step, layer.mixer_norms, mixer, x); },
                 layer.mixer);
      // The cache now has all that later tokens need of these.
      if (&layer == &model_.layers.back()) x = keep_wanted(pieces, x);
      add_half(step, layer.feed_forward_norms, layer.feed_forward, x);
    }
    for (const Piece& piece : pieces) piece.sequence->length += std::ssize(piece.tokens);

    const Rows logits = rows_in(logits_, x.extent(1), model_.vocabulary);
    kd::matmul(dispatcher_, normalised(x, model_.output_norm), model_.output, logits,
               {.alpha = model_.logit_scale, .quantize_activations = model_.quantize_activations});
    return logits.select(0, 0);
  }

 private:
  /// Lists the tokens one sequence after another, and where each sequence's cache lies.
  Step lay_out(std::span<const Piece> pieces) {
    for (auto* list : {&tokens_, &lengths_, &read_slots_, &write_slots_}) list->clear();
    offsets_.assign(1, 0);
    for (const auto& [sequence, tokens, wanted] : pieces) {
      cache_.grow(*sequence, sequence->length + std::ssize(tokens));
      std::ranges::copy(sequence->pages, page_table_.begin() + std::ssize(lengths_) * entries_);
      tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
      lengths_.push_back(sequence->length);
      offsets_.push_back(std::ssize(tokens_));
      read_slots_.push_back(sequence->length > 0 ? sequence->slot : -1);
      write_slots_.push_back(sequence->slot);
    }
    return {dispatcher_,
            model_,
            cache_,
            workspace_,
            all_of(offsets_),
            all_of(lengths_),
            kd::view(page_table_, {lengths_.size(), entries_}),
            all_of(read_slots_),
            all_of(write_slots_)};
  }

  /// Adds one half of a layer to the hidden state.
  template <class Half>
  void add_half(const Step& step, const Norms& norms, const Half& half, Rows x) {
    const Rows in = normalised(x, norms.input);
    if (norms.output.empty()) return half.run(step, in, x, 1);
    const Rows out = rows_in(branch_, x.extent(1), model_.width);
    half.run(step, in, out, 0);
    kd::add(dispatcher_, x, normalised(out, norms.output), x);
  }

  /// Moves the rows that get logits to the front.
  Rows keep_wanted(std::span<const Piece> pieces, Rows x) const {
    std::int64_t kept = 0;
    for (std::size_t index = 0; index < pieces.size(); ++index) {
      const std::int64_t end = offsets_[index + 1];
      for (std::int64_t row = end - pieces[index].wanted; row < end; ++row)
        kd::copy(x.select(1, row), x.select(1, kept++));
    }
    return x.slice(1, 0, kept);
  }

  Rows normalised(Rows x, const std::vector<float>& gamma) {
    const Rows y = rows_in(normal_, x.extent(1), model_.width);
    kd::rms_norm(dispatcher_, x, all_of(gamma), y, {.epsilon = model_.epsilon});
    return y;
  }

  static std::int64_t total_pages(std::span<const std::int64_t> lengths) {
    std::int64_t pages = 0;
    for (const std::int64_t length : lengths) pages += Cache::pages_for(length);
    return pages;
  }

  kd::RuntimeDispatcher dispatcher_;
  Model model_;
  std::int64_t most_sequences_;
  std::int64_t entries_;  ///< of the page table, for each sequence
  Cache cache_;
  Workspace workspace_;
  Buffer hidden_, normal_, branch_, logits_;
  std::vector<std::int64_t> page_table_, tokens_, lengths_, offsets_, read_slots_, write_slots_;
};

}  // namespace examples::generate
