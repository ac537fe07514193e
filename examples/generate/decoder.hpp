// A Llama decoder with a KV cache, such as SmolLM2.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "generate/weights.hpp"
#include "support/buffer.hpp"

namespace examples::generate {

using Tokens = std::span<const std::int64_t>;
using Rows = kd::View<float, 3>;  // [1, tokens, width]

/// One sequence. All its buffers are made at the start, so a token costs no allocation.
class Decoder {
 public:
  /// The cache holds `capacity` tokens.
  Decoder(Weights weights, std::int64_t capacity, const kd::Config& config = {})
      : dispatcher_{config},
        model_(std::move(weights)),
        capacity_(capacity),
        cache_(model_.layers.size() * 2 * model_.kv_heads * capacity * model_.head_width),
        hidden_(chunk * model_.width),
        normal_(chunk * model_.width),
        gate_(chunk * model_.inner_width),
        up_(chunk * model_.inner_width),
        logits_(model_.vocabulary) {}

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
  static constexpr std::size_t chunk = 256;

  /// Returns the hidden states of the last `wanted` tokens.
  Rows run_layers(Tokens tokens, std::int64_t wanted) {
    const std::int64_t count = std::ssize(tokens);
    Rows x = rows(hidden_, count, model_.width);
    model_.words.look_up(kd::view(tokens.data(), {count}), x.select(0, 0));
    for (std::size_t index = 0; index < model_.layers.size(); ++index) {
      attend(model_.layers[index], cache_of(index), x);
      // The cache now has all that later tokens need of these.
      if (index + 1 == model_.layers.size()) x = x.slice(1, count - wanted, wanted);
      feed_forward(model_.layers[index], x);
    }
    length_ += count;
    return x;
  }

  void write_logits(Rows x, Rows logits) {
    model_.output.apply(dispatcher_, normalised(x, model_.output_norm), logits);
  }

  void attend(const Layer& layer, const kd::KvCache& cache, Rows x) {
    const auto block = [&]<class Matrix>(const Matrix& query_key_value) {
      kd::attention_block(dispatcher_, normalised(x, layer.attention_norm), query_key_value,
                          std::get<Matrix>(layer.attention_output.weights()), x,
                          {.heads = model_.heads,
                           .kv_heads = model_.kv_heads,
                           .frequencies = kd::view(model_.frequencies, {model_.frequencies.size()}),
                           .cache = cache,
                           .sdpa = {.causal = kd::Causal::BottomRight},
                           .beta = 1,
                           .quantize_activations = is_quantized<Matrix>});
    };
    std::visit(block, layer.query_key_value.weights());
  }

  void feed_forward(const Layer& layer, Rows x) {
    const Rows in = normalised(x, layer.feed_forward_norm);
    const Rows gate = rows(gate_, x.extent(1), model_.inner_width);
    const Rows up = rows(up_, x.extent(1), model_.inner_width);
    layer.gate.apply(dispatcher_, in, gate, {.activation = kd::Activation::Silu});
    layer.up.apply(dispatcher_, in, up);
    kd::multiply(dispatcher_, gate, up, up);
    layer.down.apply(dispatcher_, up, x, {.beta = 1});
  }

  Rows normalised(Rows x, const std::vector<float>& gamma) {
    const Rows y = rows(normal_, x.extent(1), model_.width);
    kd::rms_norm(dispatcher_, x, kd::view(gamma, {gamma.size()}), y, {.epsilon = model_.epsilon});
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

  static Rows rows(Buffer& buffer, std::int64_t count, std::int64_t width) {
    return kd::view(buffer, {1, count, width});
  }

  kd::RuntimeDispatcher dispatcher_;
  Weights model_;
  std::int64_t capacity_;
  std::int64_t length_ = 0;
  Buffer cache_, hidden_, normal_, gate_, up_, logits_;
};

}  // namespace examples::generate
