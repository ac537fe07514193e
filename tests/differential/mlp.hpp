// The gated MLP and mixtures of experts. Their bounds are those of their parts, carried through.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "differential/weights_matmul.hpp"

namespace differential {

struct MlpCase {
  Index rows = 1;
  Index inputs = 256;
  Index inner = 256;
  Index outputs = 19;
  Index batch = 1;  ///< for the MLP alone; with 1, its views have rank 2
  WeightsMaker gate = any_weights;
  WeightsMaker up = gate;
  WeightsMaker down = up;
  Activations activations = Activations::Unrounded;
  float amplitude = 1;    ///< of x; a power of two
  bool in_place = false;  ///< needs `outputs` to be `inputs`
  kd::GatedMlpOptions options{};
  bool has_gate = true;
};

inline MlpCase with_options(Random& random, MlpCase spec) {
  spec.activations = random.among(all_activations);
  spec.options.beta = random.among({0.0F, 0.0F, 1.0F, -2.0F / 3});
  if (random.one_in(4)) {
    spec.options.clamped = random.among<kd::ClampedSwiglu>({{}, {.limit = 0.5F, .alpha = 3}});
  } else if (random.one_in(2)) {
    spec.options.activation = random.among(activations);
    spec.options.negative_slope = random.among({0.01F, 0.25F});
  }
  return spec;
}

inline Bounded gated(Bounded gate, Bounded up, const kd::GatedMlpOptions& options) {
  if (!options.clamped) return activated(gate, options.activation, options.negative_slope) * up;
  const double limit = options.clamped->limit;
  const Bounded alpha{options.clamped->alpha};
  const auto clamped = [&](const Bounded& x, double lowest) {
    const auto at = [&](double point) { return std::clamp(point, lowest, limit); };
    const double value = at(x.value);
    return Bounded{value, std::max(value - at(x.value - x.error), at(x.value + x.error) - value)};
  };
  gate = clamped(gate, -infinity);
  up = clamped(up, -limit);
  // g * sigmoid(alpha * g) is silu(alpha * g) / alpha.
  return activated(alpha * gate, kd::Activation::Silu) * Bounded{1 / alpha.value} *
         (up + Bounded{1});
}

/// Each of its biases is there or not at random.
struct KnownMlp {
  KnownMlp(Draw& draw, const MlpCase& spec)
      : gate(spec.gate(draw.random, spec.inputs, spec.inner)),
        up(spec.up(draw.random, spec.inputs, spec.inner)),
        down(spec.down(draw.random, spec.inner, spec.outputs)),
        mlp{.gate = gate.weights, .up = up.weights, .down = down.weights},
        fast(draw.is_fast()),
        has_gate(spec.has_gate) {
    draw.note("mlp", text(gate.name, ',', up.name, ',', down.name));
    if (draw.random.one_in(3)) mlp.gate_bias = draw.input<float, 1>("gate_bias", {spec.inner});
    if (draw.random.one_in(3)) mlp.up_bias = draw.input<float, 1>("up_bias", {spec.inner});
    if (draw.random.one_in(3)) mlp.down_bias = draw.input<float, 1>("down_bias", {spec.outputs});
  }

  /// Without beta.
  BoundedRows of(const BoundedRows& x, Index rows, const kd::GatedMlpOptions& options) const {
    const bool coarse = gate.is_coarse() || up.is_coarse() || down.is_coarse();
    return for_either_range(coarse, [&](CoarseRange range) {
      const auto layer = [&](const BoundedRows& input, const KnownWeights& b, const auto& bias) {
        BoundedRows output = times(input, rows, b, options.quantize_activations, range, fast);
        add_bias(output, bias, b.k());
        return output;
      };
      BoundedRows hidden = layer(x, gate, mlp.gate_bias);
      const BoundedRows ups = layer(x, up, mlp.up_bias);
      for (std::size_t i = 0; i < hidden.size(); ++i)
        hidden[i] = has_gate ? gated(hidden[i], ups[i], options)
                             : activated(ups[i], options.activation, options.negative_slope);
      return layer(hidden, down, mlp.down_bias);
    });
  }

  KnownWeights gate;
  KnownWeights up;
  KnownWeights down;
  kd::GatedMlp mlp;
  bool fast;
  bool has_gate;
};

inline kd::UngatedMlp without_gate(const kd::GatedMlp& mlp) {
  return {mlp.up, mlp.down, mlp.up_bias, mlp.down_bias};
}

struct MlpOperands {
  MlpOperands(Draw& draw, const MlpCase& spec)
      : y(draw.writable<float, 3>("y", {spec.batch, spec.rows, spec.outputs})),
        x(spec.in_place ? y : draw.input<float, 3>("x", {spec.batch, spec.rows, spec.inputs})),
        options(spec.options) {
    options.quantize_activations = spec.activations != Activations::Unrounded;
    if (options.beta == 0 && !spec.in_place) fill(y, not_a_number);
    draw_activations(draw, x, spec.activations, 256);
    Values scaled = values_of(x);
    for (double& value : scaled) value *= spec.amplitude;
    assign(x, scaled);
    draw.note("inner", spec.inner);
    draw.note("beta", options.beta);
    draw.note("activation", options.activation);
    if (options.clamped) draw.note("limit", options.clamped->limit);
  }

  std::string name(const char* op) const {
    return text(op, options.quantize_activations ? " by q8" : "");
  }

  kd::View<float, 3> y;
  kd::View<float, 3> x;
  kd::GatedMlpOptions options;
};

inline Problem mlp_problem(Draw& draw, const MlpCase& spec) {
  const KnownMlp known(draw, spec);
  const MlpOperands io(draw, spec);
  BoundedRows rows = known.of(exactly(values_of(io.x)), spec.batch * spec.rows, io.options);
  add_old(rows, io.y, io.options.beta, spec.inner);
  expect(draw, io.y, rows);
  if (!spec.has_gate) {
    return draw.finish(io.name("ungated_mlp"), [io, mlp = without_gate(known.mlp)](const auto& on) {
      kd::ungated_mlp(on, io.x, mlp, io.y, io.options);
    });
  }
  return draw.finish(io.name("gated_mlp"), [io, mlp = known.mlp](const auto& on) {
    if (io.x.extent(0) != 1) return kd::gated_mlp(on, io.x, mlp, io.y, io.options);
    kd::gated_mlp(on, io.x.select(0, 0), mlp, io.y.select(0, 0), io.options);
  });
}

struct Routing {
  Index experts = 4;
  Index slots = 2;
  /// How many of 100 choices go to the last expert before the rest are spread evenly.
  Index favour = 0;
  bool skips = false;  ///< true if some slots have the expert -1

  void choose(Random& random, const kd::View<std::int64_t, 2>& chosen) const {
    for_each_element(chosen, [&](std::int64_t& expert) {
      expert = random.between(1, 100) <= favour ? experts - 1
                                                : random.between(skips ? -1 : 0, experts - 1);
    });
  }
};

inline Problem experts_problem(Draw& draw, const MlpCase& spec, const Routing& routing) {
  std::vector<KnownMlp> known;
  std::vector<kd::GatedMlp> experts;
  while (std::ssize(known) < routing.experts) experts.push_back(known.emplace_back(draw, spec).mlp);
  const MlpOperands io(draw, spec);
  const auto x = io.x.select(0, 0);
  const auto y = io.y.select(0, 0);
  const auto chosen = draw.input<std::int64_t, 2>("chosen", {spec.rows, routing.slots});
  const auto shares = draw.input<float, 2>("shares", chosen.extents());
  routing.choose(draw.random, chosen);

  BoundedRows rows(spec.rows * spec.outputs);
  add_old(rows, y, io.options.beta, spec.inner);
  for (Index token = 0; token < spec.rows; ++token) {
    const BoundedRows input = exactly(values_of(x.select(0, token)));
    for (Index slot = 0; slot < routing.slots; ++slot) {
      if (chosen(token, slot) < 0) continue;
      const BoundedRows output = known[chosen(token, slot)].of(input, 1, io.options);
      for (Index j = 0; j < spec.outputs; ++j) {
        Bounded& sum = rows[token * spec.outputs + j];
        sum = sum + Bounded{shares(token, slot)} * output[j];
      }
    }
  }
  expect(draw, y, rows);
  std::vector<kd::UngatedMlp> ungated;
  if (!spec.has_gate)
    std::transform(experts.begin(), experts.end(), std::back_inserter(ungated), without_gate);
  return draw.finish(io.name("mixture_of_experts"), [=, options = io.options](const auto& on) {
    if (!ungated.empty()) return kd::mixture_of_experts(on, x, ungated, chosen, shares, y, options);
    kd::mixture_of_experts(on, x, experts, chosen, shares, y, options);
  });
}

/// At most one of its two depths suits the formats with blocks of 256, which keeps it small.
inline MlpCase draw_mlp_case(Draw& draw, Index most_rows) {
  Random& random = draw.random;
  MlpCase spec{.rows = draw.extent(most_rows),
               .inputs = draw_inputs(draw, 256),
               .inner = random.one_in(4) ? draw.extent(70) : random.among({32, 64}),
               .outputs = draw.extent(40)};
  if (random.one_in(2)) std::swap(spec.inputs, spec.inner);
  spec.in_place = random.one_in(4);
  if (spec.in_place) spec.outputs = spec.inputs;
  spec = with_options(random, spec);
  spec.has_gate = spec.options.clamped || !random.one_in(3);
  if (draw.is_fast()) {
    spec.gate = spec.up = spec.down = weights_for_fast;
    spec.activations = Activations::Unrounded;
  }
  return spec;
}

inline Problem draw_gated_mlp(Draw& draw) {
  MlpCase spec = draw_mlp_case(draw, draw.random.one_in(8) ? 80 : 8);
  if (draw.random.one_in(5)) spec.batch = 2;
  return mlp_problem(draw, spec);
}

inline Problem draw_experts(Draw& draw) {
  Random& random = draw.random;
  const MlpCase spec = draw_mlp_case(draw, random.one_in(8) ? 40 : 5);
  return experts_problem(
      draw, spec,
      {random.between(1, 3), random.between(1, 3), random.among({0, 90}), random.one_in(3)});
}

}  // namespace differential
