// Reads the settings of a rotary embedding.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "generate/settings.hpp"

namespace examples::generate {

struct Rope {
  std::vector<float> frequencies;  ///< empty if a model has no rotary embedding
  kd::RopeOptions options;
};

inline Rope read_yarn(const ModelConfig& rope, std::int64_t width, float base) {
  kd::YarnScaling yarn{rope.positive("factor"), rope.positive("original_max_position_embeddings")};
  if (rope.is_set("beta_fast")) yarn.beta_fast = rope.positive("beta_fast");
  if (rope.is_set("beta_slow")) yarn.beta_slow = rope.positive("beta_slow");
  yarn.truncate = !rope.is_false("truncate");
  return {kd::rope_frequencies(width, base, yarn),
          {.magnitude = rope.is_set("attention_factor") ? rope.positive("attention_factor")
                                                        : yarn.magnitude()}};
}

inline Rope read_scaled_rope(const ModelConfig& rope, std::int64_t width) {
  const float base = rope.positive("rope_theta");
  const std::string type = rope.text("rope_type");
  if (type == "yarn") return read_yarn(rope, width, base);
  if (type == "llama3") {
    const kd::Llama3Scaling llama3{
        rope.positive("factor"), rope.positive("original_max_position_embeddings"),
        rope.positive("low_freq_factor"), rope.positive("high_freq_factor")};
    return {kd::rope_frequencies(width, base, llama3), {}};
  }
  if (type != "linear" && type != "default")
    rope.fail("the type is \"" + type + "\", expected default, linear, llama3 or yarn");
  Rope plain{kd::rope_frequencies(width, base), {}};
  for (float& frequency : plain.frequencies)
    frequency /= type == "linear" ? rope.positive("factor") : 1;
  return plain;
}

/// `key` names the rope's section of the settings. Llama 3's GGUF files state their scaling as
/// `divisors`, one for each frequency.
inline Rope read_rope(const ModelConfig& config, const std::string& key, const Settings& settings,
                      const std::vector<float>& divisors) try {
  const std::int64_t width =
      config.is_set("rotary_dim") ? config.size("rotary_dim") : settings.head_width;
  if (width > settings.head_width) config.fail("the rope is wider than a head");
  Rope rope = read_scaled_rope(config.section(key), width);
  if (config.is_set("interleaved_rope")) rope.options.style = kd::RopeStyle::Interleaved;
  for (std::size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    if (pair < divisors.size()) rope.frequencies[pair] /= divisors[pair];
    if (!std::isfinite(rope.frequencies[pair]))
      config.fail("a frequency of the rope is not finite");
  }
  return rope;
} catch (const kd::Error& error) {
  config.fail(error.what());
}

}  // namespace examples::generate
