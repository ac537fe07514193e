// The MLP and the mixture of experts check all that their parts would, before the first writes.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>

#include "kdispatch/base/access.hpp"
#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/weights/joined.hpp"
#include "kdispatch/detail/weights/usable.hpp"
#include "kdispatch/types/mlp_options.hpp"

namespace kdispatch::detail {

template <class Mlp>
concept Gated = requires(const Mlp& mlp) {
  mlp.gate;
};

/// One of an MLP's products.
struct MlpLayer {
  const JoinedWeights& weights;
  const std::optional<View<const float, 1>>& bias;
};

/// Without a gate, `gate` is `up` again, and so has its extents and format.
struct MlpLayers {
  template <class Mlp>
  explicit MlpLayers(const Mlp& mlp)
      : gate{Access::contents(mlp.up), mlp.up_bias},
        up{gate},
        down{Access::contents(mlp.down), mlp.down_bias},
        has_gate(false) {}

  template <Gated Mlp>
  explicit MlpLayers(const Mlp& mlp)
      : gate{Access::contents(mlp.gate), mlp.gate_bias},
        up{Access::contents(mlp.up), mlp.up_bias},
        down{Access::contents(mlp.down), mlp.down_bias} {}

  Index inner() const { return gate.weights.n; }
  ElementType type() const { return inner() > 0 ? gate.weights.parts[0].type : ElementType::F32; }

  /// True if one schedule and one form of A serve gate and up.
  bool are_alike() const {
    return gate.weights.parts.size() == 1 && up.weights.parts.size() == 1 &&
           static_cast<const PackedLayout&>(gate.weights.parts[0]) == up.weights.parts[0];
  }

  MlpLayer gate;
  MlpLayer up;
  MlpLayer down;
  bool has_gate = true;
};

template <class Mlp, std::size_t Rank>
void check_mlp_call(const char* op, const View<const float, Rank>& x, const View<float, Rank>& y,
                    Index outputs, const GatedMlpOptions& options) {
  checked_activator(op, activator_of<float>(options));
  if (options.clamped) {
    if (!Gated<Mlp>) fail(op, ": clamped is set, but there is no gate");
    const auto [limit, alpha] = *options.clamped;
    if (options.activation != Activation::Silu)
      fail(op, ": activation is ", options.activation, ", but clamped needs silu");
    if (!(limit >= 0) || !(alpha > 0) || std::isinf(alpha)) {
      fail(op, ": clamped has a limit of ", limit, " and an alpha of ", alpha,
           ", expected a limit that is not negative and a positive, finite alpha");
    }
  }
  Indices<Rank> extents = x.extents();
  extents[Rank - 1] = outputs;
  check_extents(op, "y", y, extents);
  check_writable(op, "y", y);
  check_apart_or_same(op, "y", y, "x", x);
}

/// `sizes` are the inputs, the inner width and the outputs. `owner` goes before a message.
template <std::size_t Rank, class... Owner>
void check_layers(const char* op, const Config& config, const MlpLayers& mlp,
                  const Indices<3>& sizes, const View<float, Rank>& y, const Owner&... owner) {
  const auto check = [&](const char* name, const MlpLayer& layer, const Indices<2>& expected) {
    if (layer.weights.extents() != expected) {
      fail(op, ": ", owner..., name, " has extents ", listed(layer.weights.extents()),
           ", expected ", listed(expected));
    }
    check_usable(op, config, layer.weights);
    if (!layer.bias) return;
    if (layer.bias->size() != expected[1]) {
      fail(op, ": ", owner..., name, "_bias has extents ", listed(layer.bias->extents()),
           ", expected ", listed<1>({expected[1]}));
    }
    if (overlap(y, *layer.bias)) fail(op, ": y overlaps ", owner..., name, "_bias");
  };
  if (mlp.has_gate) check("gate", mlp.gate, {sizes[0], sizes[1]});
  check("up", mlp.up, {sizes[0], sizes[1]});
  check("down", mlp.down, {sizes[1], sizes[2]});
}

struct Routing {
  View<const std::int64_t, 2> chosen;
  View<const float, 2> shares;
};

inline void check_routing(const char* op, const Routing& routing, Index experts,
                          const View<float, 2>& y) {
  const Index tokens = y.extents()[0];
  const Index slots = routing.chosen.extents()[1];
  check_extents(op, "chosen", routing.chosen, {tokens, slots});
  check_extents(op, "shares", routing.shares, {tokens, slots});
  check_apart(op, "y", y, "chosen", routing.chosen);
  check_apart(op, "y", y, "shares", routing.shares);
  for (Index token = 0; token < tokens && slots > 0; ++token) {
    for (Index slot = 0; slot < slots; ++slot) {
      const std::int64_t expert = routing.chosen(token, slot);
      if (expert >= -1 && expert < experts) continue;
      fail(op, ": chosen(", token, ", ", slot, ") is ", expert, ", but there are ", experts,
           " experts");
    }
  }
}

}  // namespace kdispatch::detail
