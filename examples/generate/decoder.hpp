// The forward pass of a decoder with a KV cache: Llama, Granite's mixture of experts, Qwen2, Qwen3.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "generate/model.hpp"
#include "support/buffer.hpp"

namespace examples::generate {

using Tokens = std::span<const std::int64_t>;
using Rows = kd::View<float, 3>;  // [1, tokens, width]

/// One sequence. All its buffers are made at the start, so a token costs no allocation.
class Decoder {
 public:
  /// The cache holds `capacity` tokens.
  Decoder(Model model, std::int64_t capacity, const kd::Config& config = {})
      : dispatcher_{config},
        model_(std::move(model)),
        capacity_(capacity),
        cache_(model_.layers.size() * 2 * model_.kv_heads * capacity * model_.head_width),
        hidden_(chunk * model_.width),
        normal_(chunk * model_.width),
        logits_(model_.vocabulary),
        projected_(model_.has_head_norms ? chunk * all_heads() * model_.head_width : 0),
        attended_(model_.has_head_norms ? chunk * model_.heads * model_.head_width : 0),
        scores_(chunk * model_.experts),
        shares_(chunk * model_.experts_per_token),
        chosen_(chunk * model_.experts_per_token),
        positions_(chunk) {}

  /// Appends the tokens, and returns the logits of the next one. They last until the next call.
  std::span<const float> feed(Tokens tokens) {
    check(tokens);
    for (; tokens.size() > chunk; tokens = tokens.subspan(chunk))
      run_layers(tokens.first(chunk), 1);
    write_logits(run_layers(tokens, 1), rows(logits_, 1, model_.vocabulary));
    return logits_;
  }

  /// Appends the tokens, and writes the logits that follow each: [1, tokens, vocabulary].
  void feed(Tokens tokens, Rows logits) {
    check(tokens);
    for (std::size_t first = 0; first < tokens.size(); first += chunk) {
      const Tokens piece = tokens.subspan(first, std::min(chunk, tokens.size() - first));
      write_logits(run_layers(piece, std::ssize(piece)), logits.slice(1, first, piece.size()));
    }
  }

  /// Forgets all but the first `length` tokens.
  void rewind(std::int64_t length) { length_ = std::clamp<std::int64_t>(length, 0, length_); }

  /// How many more tokens fit in the cache.
  [[nodiscard]] std::int64_t room() const { return capacity_ - length_; }

 private:
  /// A long prompt goes through in pieces, which bounds the activations.
  static constexpr std::size_t chunk = 512;

  /// Returns the hidden states of the last `wanted` tokens.
  Rows run_layers(Tokens tokens, std::int64_t wanted) {
    const std::int64_t count = std::ssize(tokens);
    Rows x = rows(hidden_, count, model_.width);
    kd::gather_rows(model_.words, kd::view(tokens.data(), {count}), x.select(0, 0));
    kd::multiply(dispatcher_, x, kd::view(&model_.embedding_scale, {1}), x);
    for (std::size_t index = 0; index < model_.layers.size(); ++index) {
      const Layer& layer = model_.layers[index];
      if (model_.has_head_norms) {
        attend_with_head_norms(layer, cache_of(index), x);
      } else {
        attend(layer, cache_of(index), x);
      }
      // The cache now has all that later tokens need of these.
      if (index + 1 == model_.layers.size()) x = x.slice(1, count - wanted, wanted);
      feed_forward(layer, x);
    }
    length_ += count;
    return x;
  }

  void attend(const Layer& layer, const kd::KvCache& cache, Rows x) {
    std::optional<kd::View<const float, 1>> bias;
    if (model_.has_bias) bias = all_of(layer.query_key_value_bias);
    kd::attention_block(dispatcher_, normalised(x, layer.attention_norm), layer.query_key_value,
                        layer.attention_output, x,
                        {.heads = model_.heads,
                         .kv_heads = model_.kv_heads,
                         .qkv_bias = bias,
                         .frequencies = all_of(model_.frequencies),
                         .rope = {.style = model_.rope_style},
                         .cache = cache,
                         .sdpa = {.scale = model_.attention_scale, .causal = causal},
                         .beta = 1,
                         .quantize_activations = model_.quantize_activations});
  }

  /// The steps of `attention_block` one by one, with a norm of each head of Q and K among them.
  void attend_with_head_norms(const Layer& layer, const kd::KvCache& cache, Rows x) {
    const std::int64_t count = x.extent(1);
    const Rows projected = rows(projected_, count, all_heads() * model_.head_width);
    kd::matmul(dispatcher_, normalised(x, layer.attention_norm), layer.query_key_value, projected,
               {.quantize_activations = model_.quantize_activations});
    const auto q = heads_of(projected).slice(1, 0, model_.heads);
    const auto k = heads_of(projected).slice(1, model_.heads, model_.kv_heads);
    const auto v = heads_of(projected).slice(1, model_.heads + model_.kv_heads, model_.kv_heads);
    kd::rms_norm(dispatcher_, q, all_of(layer.query_norm), q, {.epsilon = model_.epsilon});
    kd::rms_norm(dispatcher_, k, all_of(layer.key_norm), k, {.epsilon = model_.epsilon});

    std::iota(positions_.begin(), positions_.begin() + count, length_);
    const auto positions = kd::view(positions_, {1, count});
    const auto frequencies = all_of(model_.frequencies);
    const kd::RopeOptions rope{.style = model_.rope_style};
    kd::rope(dispatcher_, q, positions, frequencies, q, rope);
    kd::rope(dispatcher_, k, positions, frequencies, cache.k.slice(2, length_, count), rope);
    kd::copy(v, cache.v.slice(2, length_, count));

    const Rows attended = rows(attended_, count, model_.heads * model_.head_width);
    kd::sdpa(dispatcher_, q, cache.k.slice(2, 0, length_ + count),
             cache.v.slice(2, 0, length_ + count), heads_of(attended),
             {.scale = model_.attention_scale, .causal = causal});
    kd::matmul(dispatcher_, attended, layer.attention_output, x,
               {.beta = 1, .quantize_activations = model_.quantize_activations});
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

  void write_logits(Rows x, Rows logits) {
    kd::matmul(dispatcher_, normalised(x, model_.output_norm), model_.output, logits,
               {.alpha = model_.logit_scale, .quantize_activations = model_.quantize_activations});
  }

  Rows normalised(Rows x, const std::vector<float>& gamma) {
    const Rows y = rows(normal_, x.extent(1), model_.width);
    kd::rms_norm(dispatcher_, x, all_of(gamma), y, {.epsilon = model_.epsilon});
    return y;
  }

  kd::KvCache cache_of(std::size_t layer) {
    const auto all =
        kd::view(cache_, {2 * model_.layers.size(), model_.kv_heads, capacity_, model_.head_width});
    return {.k = all.slice(0, 2 * layer, 1),
            .v = all.slice(0, 2 * layer + 1, 1),
            .lengths = kd::view(&length_, {1})};
  }

  void check(Tokens tokens) const {
    if (tokens.empty() || std::ssize(tokens) > room()) {
      throw std::invalid_argument("the prompt has " + std::to_string(tokens.size()) +
                                  " tokens, expected 1 to " + std::to_string(room()));
    }
    for (const std::int64_t token : tokens) {
      if (token < 0 || token >= model_.vocabulary) {
        throw std::invalid_argument("token " + std::to_string(token) + " is not in the vocabulary");
      }
    }
  }

  [[nodiscard]] std::int64_t all_heads() const { return model_.heads + 2 * model_.kv_heads; }

  /// The same elements as [1, heads, tokens, head_width].
  [[nodiscard]] kd::View<float, 4> heads_of(Rows x) const {
    const std::int64_t heads = x.extent(2) / model_.head_width;
    return x.reshaped({1, x.extent(1), heads, model_.head_width}).permuted({0, 2, 1, 3});
  }

  static Rows rows(Buffer& buffer, std::int64_t count, std::int64_t width) {
    return kd::view(buffer, {1, count, width});
  }

  static kd::View<const float, 1> all_of(const std::vector<float>& values) {
    return kd::view(values, {values.size()});
  }

  static constexpr kd::Causal causal = kd::Causal::BottomRight;

  kd::RuntimeDispatcher dispatcher_;
  Model model_;
  std::int64_t capacity_;
  std::int64_t length_ = 0;
  Buffer cache_, hidden_, normal_, logits_, projected_, attended_, scores_, shares_;
  std::vector<std::int64_t> chosen_, positions_;
};

}  // namespace examples::generate
