// Whisper's forward pass: an encoder for a window of audio, and a decoder that attends to it.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <vector>

#include "support/buffer.hpp"
#include "support/kv_memory.hpp"
#include "transcribe/weights.hpp"

namespace examples::transcribe {

/// Keeps its buffers between calls, so give each thread a Whisper of its own.
class Whisper {
 public:
  Whisper(const std::filesystem::path& folder, WeightType type, const kd::Config& config = {})
      : dispatcher_{config},
        model_(read_weights(folder, type, config)),
        quantized_(is_quantized(type)),
        audio_cache_(cache_type_for(type), std::ssize(model_.decoder),
                     {1, model_.heads, model_.audio_positions, model_.width / model_.heads}),
        text_cache_(2 * model_.decoder.size() * model_.text_positions * model_.width),
        logits_(model_.vocabulary) {}

  [[nodiscard]] const Weights& model() const { return model_; }
  [[nodiscard]] Index window_frames() const { return 2 * model_.audio_positions; }

  /// Takes up to a window of a log-mel spectrogram, [frames, mels], and starts a new text.
  void listen(kd::View<const float, 2> frames) {
    const Matrix x = embed(frames);
    for (const EncoderLayer& layer : model_.encoder) {
      attend(layer.attention, x, {.sdpa = {.quantize_activations = quantized_}});
      feed_forward(layer.mlp, x);
    }
    model_.encoder_norm(dispatcher_, x, x);

    erase_text();
    const Matrix both = matrix(inner_, x.extent(0), 2 * model_.width);
    for (Index index = 0; index < std::ssize(model_.decoder); ++index) {
      model_.decoder[index].cross_attention.key_value(dispatcher_, x, both);
      audio_cache_.with_layer(index, kd::view(&written_, {1}), {}, [&](const auto& cache) {
        kd::append_to_cache(dispatcher_, heads(both.slice(1, 0, model_.width)),
                            heads(both.slice(1, model_.width, model_.width)), cache);
      });
    }
  }

  /// Starts a new text about the same audio.
  void erase_text() { written_ = 0; }
  /// How many more tokens the text can take.
  [[nodiscard]] Index room() const { return model_.text_positions - written_; }

  /// Appends to the text, and returns the logits of its next token. They last until the next call.
  std::span<float> write(std::span<const std::int64_t> tokens) {
    const Index count = std::ssize(tokens);
    if (count > room()) throw std::length_error("the text is longer than max_target_positions");
    const Matrix x = matrix(hidden_, count, model_.width);
    kd::gather_rows(model_.words, kd::view(tokens, {count}), x);
    const auto places = kd::view(model_.text_places, {model_.text_positions, model_.width});
    kd::add(dispatcher_, x, places.slice(0, written_, count), x);
    for (Index index = 0; index < std::ssize(model_.decoder); ++index) {
      const DecoderLayer& layer = model_.decoder[index];
      attend(layer.attention, x,
             {.cache = text_cache(index), .sdpa = {.causal = kd::Causal::BottomRight}});
      attend_to_audio(layer.cross_attention, index, x);
      feed_forward(layer.mlp, x);
    }
    written_ += count;
    kd::matmul(dispatcher_, normalised(model_.decoder_norm, x.slice(0, count - 1, 1)), model_.words,
               kd::view(logits_, {1, model_.vocabulary}), {.quantize_activations = quantized_});
    return logits_;
  }

 private:
  /// Each token reads all of the audio's keys and values, so they are as narrow as the weights.
  static CacheType cache_type_for(WeightType type) {
    if (type == WeightType::F32) return float{};
    return is_quantized(type) ? CacheType(std::int8_t{}) : CacheType(kd::float16{});
  }

  /// Two convolutions along time, and the positions.
  Matrix embed(kd::View<const float, 2> frames) {
    const Matrix window = matrix(normal_, window_frames(), model_.mels);
    std::fill_n(window.data(), window.size(), 0.0F);
    kd::copy(frames, window.slice(0, 0, frames.extent(0)));
    const Matrix inner = matrix(inner_, window_frames(), model_.width);
    const Matrix x = matrix(hidden_, model_.audio_positions, model_.width);

    kd::ConvOptions options{.padding = {0, 1},
                            .bias = all_of(model_.first_conv.bias),
                            .activation = kd::Activation::Gelu};
    kd::conv2d(dispatcher_, image(window), model_.first_conv.weights, image(inner), options);
    options.stride = {1, 2};
    options.bias = all_of(model_.second_conv.bias);
    options.residual = image(kd::view(model_.audio_places.data(), x.extents()));
    options.residual_after_activation = true;
    kd::conv2d(dispatcher_, image(inner), model_.second_conv.weights, image(x), options);
    return x;
  }

  void attend(const SelfAttention& layer, Matrix x, kd::AttentionBlockOptions options) {
    options.heads = model_.heads;
    options.qkv_bias = all_of(layer.query_key_value.bias);
    options.out_bias = all_of(layer.output.bias);
    options.beta = 1;
    options.quantize_activations = quantized_;
    kd::attention_block(dispatcher_, batch(normalised(layer.norm, x)),
                        layer.query_key_value.weights, layer.output.weights, batch(x), options);
  }

  void attend_to_audio(const CrossAttention& layer, Index index, Matrix x) {
    const Matrix queries = matrix(inner_, x.extent(0), model_.width);
    layer.query(dispatcher_, normalised(layer.norm, x), queries);
    const Matrix context = matrix(normal_, x.extent(0), model_.width);
    audio_cache_.with_layer(index, {}, {}, [&](const auto& cache) {
      kd::sdpa(dispatcher_, heads(queries), cache.k, cache.v, heads(context),
               {.k_scales = cache.k_scales,
                .v_scales = cache.v_scales,
                .quantize_activations = quantized_});
    });
    layer.output(dispatcher_, context, x, {.beta = 1});
  }

  void feed_forward(const Mlp& mlp, Matrix x) {
    add_gelu_mlp(dispatcher_, mlp.up, mlp.down, normalised(mlp.norm, x), x);
  }

  Matrix normalised(const Norm& norm, Matrix x) {
    const Matrix y = matrix(normal_, x.extent(0), model_.width);
    norm(dispatcher_, x, y);
    return y;
  }

  kd::KvCache text_cache(Index layer) {
    const auto all = kd::view(text_cache_, {2 * model_.decoder.size(), model_.heads,
                                            model_.text_positions, model_.width / model_.heads});
    return {all.slice(0, 2 * layer, 1), all.slice(0, 2 * layer + 1, 1), kd::view(&written_, {1})};
  }

  // Three ways to see [time, width], with no copy.
  static kd::View<float, 3> batch(Matrix x) { return x.reshaped({1, x.extent(0), x.extent(1)}); }

  static kd::View<float, 4> image(Matrix x) {
    return x.reshaped({1, 1, x.extent(0), x.extent(1)}).permuted({0, 3, 1, 2});
  }

  [[nodiscard]] kd::View<float, 4> heads(Matrix x) const {
    return x.reshaped({1, x.extent(0), model_.heads, model_.width / model_.heads})
        .permuted({0, 2, 1, 3});
  }

  kd::RuntimeDispatcher dispatcher_;
  Weights model_;
  bool quantized_;
  KvMemory audio_cache_;
  Buffer text_cache_;
  std::int64_t written_ = 0;  ///< the tokens in `text_cache_`
  Buffer logits_, hidden_, normal_, inner_;
};

}  // namespace examples::transcribe
