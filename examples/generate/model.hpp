// The layers of a decoder, wherever they were read from.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <variant>
#include <vector>

#include "generate/attention_layer.hpp"
#include "generate/feed_forward.hpp"
#include "generate/gated_delta_layer.hpp"
#include "generate/mamba_layer.hpp"

namespace examples::generate {

/// The gammas of the norms around one half of a layer.
struct Norms {
  std::vector<float> input;
  std::vector<float> output;  ///< empty unless the model `has_output_norms`
};

/// The first half of a layer mixes the tokens.
using Mixer = std::variant<AttentionLayer, GatedDeltaLayer, MambaLayer>;

struct Layer {
  Norms mixer_norms;
  Mixer mixer;
  Norms feed_forward_norms;
  FeedForward feed_forward;
};

/// Copies share the weights.
struct Model : Settings {
  kd::Weights words{};
  std::vector<Layer> layers{};
  LayerCounts counts{};
  std::vector<float> output_norm{};
  kd::Weights output{};
};

}  // namespace examples::generate
