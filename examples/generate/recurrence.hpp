// What Gated DeltaNet and Mamba-2 have in common: a short convolution over the queries, keys and
// values, and linear attention whose state decays by a time step that each token chooses.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cmath>
#include <cstdint>
#include <vector>

#include "generate/step.hpp"
#include "generate/tensors.hpp"

namespace examples::generate {

struct Recurrence {
  /// In place, with SiLU.
  void convolve(const Step& step, Rows x) const {
    const RecurrentSizes& sizes = step.model.recurrent;
    kd::causal_conv1d(step.dispatcher, x,
                      kd::view(filter, {sizes.taps, sizes.channels()}).transposed(),
                      step.cache.last_inputs(index), x,
                      {.bias = if_any(filter_bias),
                       .activation = kd::Activation::Silu,
                       .q_offsets = step.offsets,
                       .read_slots = step.read_slots,
                       .write_slots = step.write_slots});
  }

  /// Turns [1, tokens, heads] into time steps, in place.
  void make_time_steps(const Step& step, Rows x) const {
    kd::add(step.dispatcher, x, all_of(time_step_bias), x);
    kd::activate(step.dispatcher, x, x, kd::Activation::Softplus);
  }

  /// The operands are rows. The time steps become the decays, in place.
  void attend(const Step& step, Rows q, Rows k, Rows v, Rows time_steps, Rows out,
              kd::LinearAttentionOptions options) const {
    const RecurrentSizes& sizes = step.model.recurrent;
    kd::multiply(step.dispatcher, time_steps, all_of(rates), time_steps);
    options.decay = heads_of(time_steps, sizes.heads);
    options.q_offsets = step.offsets;
    options.read_slots = step.read_slots;
    options.write_slots = step.write_slots;
    kd::linear_attention(step.dispatcher, heads_of(q, sizes.key_heads),
                         heads_of(k, sizes.key_heads), heads_of(v, sizes.heads),
                         step.cache.states(index), heads_of(out, sizes.heads), options);
  }

  /// x *= SiLU(gate). It overwrites the gate.
  static void apply_gate(const Step& step, Rows gate, Rows x) {
    kd::activate(step.dispatcher, gate, gate, kd::Activation::Silu);
    kd::multiply(step.dispatcher, x, gate, x);
  }

  std::int64_t index = 0;       ///< among the recurrent layers
  std::vector<float> filter{};  ///< [taps, channels], which the convolution reads without a copy
  std::vector<float> filter_bias{};  ///< may be empty
  std::vector<float> time_step_bias{};
  std::vector<float> rates{};  ///< of each head's decay, which are negative
};

/// `prefix` ends in what starts the names of the layer's own tensors.
inline Recurrence read_recurrence(Tensors& tensors, const Name& prefix, const RecurrentSizes& sizes,
                                  std::int64_t index) {
  Recurrence recurrence{.index = index};
  const Name filter = prefix + Name{"conv1d.", "ssm_conv1d."};
  const auto stored =
      tensors.values(filter + Name{"weight", "weight"}, {sizes.channels(), 1, sizes.taps});
  recurrence.filter.resize(stored.size());
  kd::copy(kd::view(stored, {sizes.channels(), sizes.taps}).transposed(),
           kd::view(recurrence.filter, {sizes.taps, sizes.channels()}));
  if (const Name bias = filter + Name{"bias", "bias"}; sizes.needs_filter_bias || tensors.has(bias))
    recurrence.filter_bias = tensors.values(bias, {sizes.channels()});
  recurrence.time_step_bias =
      tensors.values(prefix + Name{"dt_bias", "ssm_dt.bias"}, {sizes.heads});
  recurrence.rates = tensors.values(prefix + Name{"A_log", "ssm_a"}, {sizes.heads});
  for (float& rate : recurrence.rates) rate = tensors.is_gguf() ? rate : -std::exp(rate);
  return recurrence;
}

}  // namespace examples::generate
