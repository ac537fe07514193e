// Linear attention and its convolution, on padded and ragged batches, with any use of slots.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "differential/draw.hpp"
#include "support/recurrent.hpp"

namespace differential {

struct RecurrentBatch {
  template <class Options>
  RecurrentBatch(Draw& draw, Options& options) {
    Random& random = draw.random;
    const Index sequences = random.one_in(30) ? 0 : random.between(1, 3);
    batch = slots = sequences;
    tokens = draw.extent(random.one_in(3) ? 3 : 50);
    const auto list = [&](const char* name, Index count) {
      return draw.writable<std::int64_t, 1>(name, {count});
    };
    if (random.one_in(3)) {
      const auto offsets = list("q_offsets", sequences + 1);
      batch = 1;
      tokens = offsets(0) = 0;
      for (Index i = 1; i <= sequences; ++i)
        offsets(i) = tokens += draw.extent(random.among({2, 40}));
      options.q_offsets = offsets;
    } else if (random.one_in(3)) {
      const auto lengths = list("q_lengths", sequences);
      for_each_element(lengths, [&](std::int64_t& length) { length = random.between(0, tokens); });
      options.q_lengths = lengths;
    }
    if (random.one_in(2)) return;
    // Each sequence has a slot of its own, and may start from one that nobody writes.
    slots = sequences + 2;
    const auto read = list("read_slots", sequences);
    const auto written = list("write_slots", sequences);
    for (Index i = 0; i < sequences; ++i) {
      read(i) = random.among<Index>({-1, 0, 1, slots - 1 - i, slots - 1 - i});
      written(i) = random.one_in(4) ? -1 : slots - 1 - i;
    }
    options.read_slots = read;
    options.write_slots = written;
  }

  Index batch = 0;  ///< the operands' first extent
  Index tokens = 0;
  Index slots = 0;
};

/// The bound holds while no token can magnify the state, so keys are no longer than 1.
inline Problem draw_linear_attention(Draw& draw) {
  Random& random = draw.random;
  LinearAttentionCall call;
  kd::LinearAttentionOptions& options = call.options;
  const auto [batch, tokens, slots] = RecurrentBatch(draw, options);
  const auto [q_heads, k_heads, heads] = random.among<Extents<3>>(
      {{1, 1, 1}, {2, 2, 2}, {2, 2, 4}, {1, 1, 6}, {4, 2, 2}, {4, 1, 2}, {3, 2, 6}, {2, 1, 4}});
  const Index dim = draw.extent(heads > 2 ? 20 : 70);
  const Index cols = draw.extent(heads > 2 ? 40 : 140);
  call.q = draw.input<float, 4>("q", {batch, q_heads, tokens, dim});
  call.k = draw.writable<float, 4>("k", {batch, k_heads, tokens, dim});
  call.v = draw.input<float, 4>("v", {batch, heads, tokens, cols});
  call.state = draw.writable<float, 4>("state", {slots, heads, dim, cols});
  call.out = draw.writable<float, 4>("out", {batch, std::max(q_heads, heads), tokens, cols});
  fill(call.out, not_a_number);
  draw.season(call.v, {not_a_number});
  options.normalize = random.one_in(2);
  options.interleaved_heads = random.one_in(2);
  if (random.one_in(3)) options.scale = -0.7F;
  if (!options.normalize) for_each_element(call.k, [&](float& k) { k /= std::sqrt(float(dim)); });
  if (!random.one_in(4)) {
    const auto decay = draw.writable<float>(
        "decay", draw.broadcast<4>({batch, heads, tokens, random.one_in(3) ? dim : 1}));
    const float rate = random.among({0.01F, 1.0F, 30.0F});
    // A decay of -inf may or may not clear a NaN.
    const float steepest = draw.flavour == Flavour::NonFinite ? 1 : INFINITY;
    for_each_element(decay, [&](float& x) {
      x = -std::min(random.one_in(40) ? INFINITY : std::abs(x) * rate, steepest);
    });
    options.decay = decay;
  }
  if (!random.one_in(3)) {
    const auto beta = draw.writable<float>("beta", draw.broadcast<3>({batch, heads, tokens}));
    for_each_element(beta, [](float& x) { x += 1; });
    options.beta = beta;
  }
  draw.note("normalize", options.normalize);
  draw.note("interleaved_heads", options.interleaved_heads);
  const LinearAttentionReference wanted(call);
  draw.expect(call.out, wanted.out, wanted.out_bound);
  draw.expect(call.state, wanted.state, wanted.state_bound);
  return draw.finish("linear_attention", call);
}

/// taps + 8 roundings of the sum of |x w| and |bias|. The state is exact.
inline Problem draw_causal_conv(Draw& draw) {
  Random& random = draw.random;
  kd::CausalConvOptions options{.dilation = random.among({1, 1, 1, 2, 13})};
  const RecurrentBatch drawn(draw, options);
  const Index batch = drawn.batch;
  const Index tokens = drawn.tokens;
  const Index slots = drawn.slots;
  const Index channels = draw.extent(200);
  const Index taps = random.among({1, 2, 3, 4, 4, 4, 7});
  const Index history = (taps - 1) * options.dilation;
  const auto y = draw.writable<float, 3>("y", {batch, tokens, channels});
  const auto x = random.one_in(3) ? y : draw.input<float, 3>("x", y.extents());
  const auto filter = draw.input<float, 2>("filter", {channels, taps});
  const auto state = draw.writable<float, 3>("state", {slots, history, channels});
  if (random.one_in(2)) options.bias = draw.input<float, 1>("bias", {channels});
  draw.season(x);
  draw.activation(options, random.among({kd::Activation::None, kd::Activation::Silu}));
  draw.note("dilation", options.dilation);

  Values outputs(y.size());
  Values bound(y.size());
  Values new_state = values_of(state);
  for (Index index = 0; index < count_sequences(options, batch); ++index) {
    const RecurrentSequence sequence(options, index, tokens);
    for (Index c = 0; c < channels; ++c) {
      const auto input = [&](Index t) -> double {
        if (t >= 0) return x(sequence.batch, sequence.first + t, c);
        return sequence.read < 0 ? 0 : state(sequence.read, history + t, c);
      };
      for (Index t = 0; t < sequence.tokens; ++t) {
        double sum = options.bias ? (*options.bias)(c) : 0;
        double size = std::abs(sum);
        for (Index tap = 0; tap < taps; ++tap) {
          const double term = filter(c, tap) * input(t - history + tap * options.dilation);
          sum += term;
          size += std::abs(term);
        }
        const Index at = (sequence.batch * tokens + sequence.first + t) * channels + c;
        outputs[at] = reference::activate(sum, options.activation, options.negative_slope);
        bound[at] = activation_error(options.activation, options.negative_slope, sum,
                                     rounding(taps + 8, size));
      }
      for (Index t = 0; t < history && sequence.written >= 0; ++t)
        new_state[(sequence.written * history + t) * channels + c] =
            input(sequence.tokens - history + t);
    }
  }
  draw.expect(y, outputs, bound);
  draw.expect(state, new_state, Values(new_state.size()));
  return draw.finish("causal_conv1d",
                     [=](const auto& on) { kd::causal_conv1d(on, x, filter, state, y, options); });
}

}  // namespace differential
