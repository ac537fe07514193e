// A decoder's forward pass on a batch of sequences: Llama, Granite's experts, Qwen2 and Qwen3.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "generate/cache.hpp"
#include "generate/model.hpp"
#include "support/buffer.hpp"

namespace examples::generate {

using Tokens = std::span<const std::int64_t>;
using Rows = kd::View<float, 3>;  // [1, tokens, width]

/// The next tokens of a sequence.
struct Piece {
  Sequence* sequence;
  Tokens tokens;
  std::int64_t wanted;  ///< how many of the last get logits
};

/// Its buffers are made at the start, or grow to the largest step.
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
        entries_(PagedCache::pages_for(*std::ranges::max_element(lengths))),
        cache_(model_, type, total_pages(lengths)),
        hidden_(most_tokens() * model_.width),
        normal_(most_tokens() * model_.width),
        scores_(most_tokens() * model_.experts),
        shares_(most_tokens() * model_.experts_per_token),
        chosen_(most_tokens() * model_.experts_per_token),
        page_table_(most_sequences_ * entries_) {}

  [[nodiscard]] std::int64_t most_sequences() const { return most_sequences_; }
  void configure(const kd::Config& config) { dispatcher_ = kd::RuntimeDispatcher{config}; }
  void release(Sequence& sequence) { cache_.release(sequence); }

  /// Appends each piece to its sequence, and returns the logits that follow the wanted tokens, in
  /// their order. They last until the next step.
  kd::View<const float, 2> step(std::span<const Piece> pieces) {
    lay_out(pieces);
    Rows x = rows(hidden_, std::ssize(tokens_), model_.width);
    kd::gather_rows(model_.words, all_of(tokens_), x.select(0, 0));
    kd::multiply(dispatcher_, x, kd::view(&model_.embedding_scale, {1}), x);
    for (std::size_t index = 0; index < model_.layers.size(); ++index) {
      attend(index, x);
      // The cache now has all that later tokens need of these.
      if (index + 1 == model_.layers.size()) x = keep_wanted(pieces, x);
      feed_forward(model_.layers[index], x);
    }
    for (const Piece& piece : pieces) piece.sequence->length += std::ssize(piece.tokens);

    logits_.resize(std::max<std::size_t>(logits_.size(), x.extent(1) * model_.vocabulary));
    const Rows logits = rows(logits_, x.extent(1), model_.vocabulary);
    kd::matmul(dispatcher_, normalised(x, model_.output_norm), model_.output, logits,
               {.alpha = model_.logit_scale, .quantize_activations = model_.quantize_activations});
    return logits.select(0, 0);
  }

 private:
  /// Lists the tokens one sequence after another, and where each sequence's cache lies.
  void lay_out(std::span<const Piece> pieces) {
    tokens_.clear();
    lengths_.clear();
    offsets_.assign(1, 0);
    for (const auto& [sequence, tokens, wanted] : pieces) {
      cache_.grow(*sequence, sequence->length + std::ssize(tokens));
      std::ranges::copy(sequence->pages, page_table_.begin() + std::ssize(lengths_) * entries_);
      tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
      lengths_.push_back(sequence->length);
      offsets_.push_back(std::ssize(tokens_));
    }
  }

  void attend(std::size_t index, Rows x) {
    const Layer& layer = model_.layers[index];
    const kd::AttentionBlockOptions options{.heads = model_.heads,
                                            .kv_heads = model_.kv_heads,
                                            .qkv_bias = if_any(layer.query_key_value_bias),
                                            .frequencies = all_of(model_.frequencies),
                                            .rope = model_.rope,
                                            .sdpa = {.scale = model_.attention_scale,
                                                     .causal = kd::Causal::BottomRight,
                                                     .q_offsets = all_of(offsets_),
                                                     .quantize_activations = cache_.has_8_bits()},
                                            .beta = 1,
                                            .quantize_activations = model_.quantize_activations,
                                            .q_norm = if_any(layer.query_norm),
                                            .k_norm = if_any(layer.key_norm),
                                            .norm_epsilon = model_.epsilon};
    const auto page_table = kd::view(page_table_, {lengths_.size(), entries_});
    cache_.with_layer(
        static_cast<std::int64_t>(index), all_of(lengths_), page_table, [&](const auto& cache) {
          kd::attention_block(dispatcher_, normalised(x, layer.attention_norm),
                              layer.query_key_value, layer.attention_output, cache, x, options);
        });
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

  void feed_forward(const Layer& layer, Rows x) {
    const auto in = normalised(x, layer.feed_forward_norm).select(0, 0);
    const auto out = x.select(0, 0);
    const kd::GatedMlpOptions add{.beta = 1, .quantize_activations = model_.quantize_activations};
    if (!layer.router) return kd::gated_mlp(dispatcher_, in, layer.mlps.front(), out, add);

    // Each token goes to the experts that score highest, and their shares add up to 1.
    const std::int64_t count = x.extent(1);
    const auto scores = kd::view(scores_, {count, model_.experts});
    const auto shares = kd::view(shares_, {count, model_.experts_per_token});
    const auto chosen = kd::view(chosen_, {count, model_.experts_per_token});
    kd::matmul(dispatcher_, in, *layer.router, scores);
    kd::top_k(dispatcher_, scores, shares, chosen);
    kd::softmax(dispatcher_, shares, shares);
    kd::mixture_of_experts(dispatcher_, in, layer.mlps, chosen, shares, out, add);
  }

  Rows normalised(Rows x, const std::vector<float>& gamma) {
    const Rows y = rows(normal_, x.extent(1), model_.width);
    kd::rms_norm(dispatcher_, x, all_of(gamma), y, {.epsilon = model_.epsilon});
    return y;
  }

  [[nodiscard]] std::int64_t most_tokens() const { return chunk + most_sequences_; }

  static std::int64_t total_pages(std::span<const std::int64_t> lengths) {
    std::int64_t pages = 0;
    for (const std::int64_t length : lengths) pages += PagedCache::pages_for(length);
    return pages;
  }

  static Rows rows(Buffer& buffer, std::int64_t count, std::int64_t width) {
    return kd::view(buffer, {1, count, width});
  }

  static std::optional<kd::View<const float, 1>> if_any(const std::vector<float>& values) {
    return values.empty() ? std::nullopt : std::optional(all_of(values));
  }

  kd::RuntimeDispatcher dispatcher_;
  Model model_;
  std::int64_t most_sequences_;
  std::int64_t entries_;  ///< of the page table, for each sequence
  PagedCache cache_;
  Buffer hidden_, normal_, logits_, scores_, shares_;
  std::vector<std::int64_t> chosen_, page_table_, tokens_, lengths_, offsets_;
};

}  // namespace examples::generate
