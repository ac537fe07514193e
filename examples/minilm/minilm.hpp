// Sentence embeddings by all-MiniLM-L6-v2: a BERT encoder, then the mean over tokens, normalised.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "minilm/weights.hpp"
#include "support/buffer.hpp"

namespace examples::minilm {

using Tokens = std::vector<std::int64_t>;
using Embedding = std::vector<float>;

/// Keeps its buffers between calls, so give each thread a Model of its own.
class Model {
 public:
  explicit Model(const std::filesystem::path& folder, const kd::Config& config = {})
      : dispatcher_{config}, weights_(read_weights(folder, config.precision)) {}

  /// Returns a unit vector for each sentence. Sentences may differ in length.
  [[nodiscard]] std::vector<Embedding> embed(std::span<const Tokens> sentences) {
    for (const Tokens& tokens : sentences) check(tokens);
    // Longest first, so that a batch holds little padding.
    std::vector<std::size_t> order(sentences.size());
    std::iota(order.begin(), order.end(), std::size_t{0});
    std::ranges::stable_sort(order, std::greater{},
                             [&](std::size_t at) { return sentences[at].size(); });
    std::vector<Embedding> embeddings(sentences.size());
    for (std::size_t first = 0; first < order.size();) {
      const std::size_t room =
          std::max<std::size_t>(most_batch_rows / sentences[order[first]].size(), 1);
      std::vector<Tokens> batch;
      for (std::size_t at = first; at < std::min(first + room, order.size()); ++at)
        batch.push_back(sentences[order[at]]);
      for (Embedding& embedding : embed_batch(batch))
        embeddings[order[first++]] = std::move(embedding);
    }
    return embeddings;
  }

 private:
  /// With padding. It bounds the buffers, and is plenty for matmul to reach its peak.
  static constexpr std::size_t most_batch_rows = 4096;

  std::vector<Embedding> embed_batch(std::span<const Tokens> sentences) {
    const Matrix x = look_up(sentences);
    weights_.embedding_norm(dispatcher_, x, x);
    for (const Layer& layer : weights_.layers) encode(layer, x);
    return pool(x);
  }

  /// One encoder layer, in place on x: [batch * padded length, width].
  void encode(const Layer& layer, Matrix x) {
    const std::int64_t rows = x.extent(0);
    const std::int64_t width = weights_.width;
    const Matrix qkv = matrix(qkv_, rows, 3 * width);
    const Matrix context = matrix(context_, rows, width);

    layer.query_key_value(dispatcher_, x, qkv);
    kd::sdpa(dispatcher_, heads(qkv.slice(1, 0, width)), heads(qkv.slice(1, width, width)),
             heads(qkv.slice(1, 2 * width, width)), heads(context),
             {.kv_lengths = all_of(lengths_)});
    layer.attention_output(dispatcher_, context, x, {.beta = 1});
    layer.attention_norm(dispatcher_, x, x);

    add_gelu_mlp(dispatcher_, layer.up, layer.down, x, x);
    layer.output_norm(dispatcher_, x, x);
  }

  /// Sees [batch * length, width] as [batch, heads, length, head width], without a copy.
  [[nodiscard]] kd::View<float, 4> heads(Matrix x) const {
    return x
        .reshaped({lengths_.size(), padded_length_, weights_.heads, x.extent(1) / weights_.heads})
        .permuted({0, 2, 1, 3});
  }

  /// Sums each token's embeddings. Short sentences are padded with rows that attention never reads.
  Matrix look_up(std::span<const Tokens> sentences) {
    lengths_.clear();
    for (const Tokens& tokens : sentences) lengths_.push_back(std::ssize(tokens));
    padded_length_ = *std::max_element(lengths_.begin(), lengths_.end());

    const std::int64_t width = weights_.width;
    hidden_.clear();
    const Matrix x = matrix(hidden_, std::ssize(sentences) * padded_length_, width);
    for (std::int64_t sentence = 0; sentence < std::ssize(sentences); ++sentence) {
      const std::int64_t length = lengths_[sentence];
      const Matrix rows = x.slice(0, sentence * padded_length_, length);
      kd::gather_rows(dispatcher_, kd::view(weights_.words, {weights_.vocabulary, width}),
                      all_of(sentences[sentence]), rows);
      kd::add(dispatcher_, rows, all_of(weights_.segments).slice(0, 0, width), rows);
      kd::add(dispatcher_, rows,
              kd::view(weights_.positions, {weights_.max_tokens, width}).slice(0, 0, length), rows);
    }
    return x;
  }

  /// The mean of each sentence's tokens, scaled to a length of 1.
  [[nodiscard]] std::vector<Embedding> pool(Matrix x) const {
    std::vector<Embedding> embeddings(lengths_.size(), Embedding(weights_.width));
    for (std::int64_t sentence = 0; sentence < std::ssize(lengths_); ++sentence) {
      const auto mean = kd::view(embeddings[sentence], {weights_.width});
      kd::reduce_mean(dispatcher_, x.slice(0, sentence * padded_length_, lengths_[sentence]), mean,
                      {.axis = 0});
      kd::l2_norm(dispatcher_, mean, mean);
    }
    return embeddings;
  }

  void check(const Tokens& tokens) const {
    if (tokens.empty() || std::ssize(tokens) > weights_.max_tokens) {
      throw std::invalid_argument("a sentence has " + std::to_string(tokens.size()) +
                                  " tokens, expected 1 to " + std::to_string(weights_.max_tokens));
    }
    for (const std::int64_t token : tokens) {
      if (token < 0 || token >= weights_.vocabulary) {
        throw std::invalid_argument("token " + std::to_string(token) + " is not in the vocabulary");
      }
    }
  }

  kd::RuntimeDispatcher dispatcher_;
  Weights weights_;
  std::vector<std::int64_t> lengths_;
  std::int64_t padded_length_ = 0;
  Buffer hidden_, qkv_, context_;
};

}  // namespace examples::minilm
