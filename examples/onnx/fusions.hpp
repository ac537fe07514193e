// The ways in which exporters spell GELU, norms and attention, and what a product absorbs.
// pattern.hpp explains the notation. Each fusion sees the results of those above it.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "onnx/pattern.hpp"

namespace examples::onnx {

using Fused = std::optional<Node>;

/// A node with the one input x.
inline auto becomes(const char* op, Attributes attributes = {}) {
  return [op, attributes = std::move(attributes)](const Match& match) {
    return Fused({op, {match["x"]}, attributes});
  };
}

inline auto becomes(kd::Activation kind) { return becomes("Activation", {{"activation", kind}}); }

inline Fused fuse_gelu(const Match& match) {
  return Node{"Activation", {match["x"]}, match.node("gate").attributes};
}

inline Fused fuse_hard_swish(const Match& match) {
  const Node& gate = match.node("gate");
  if (std::abs(gate.get("alpha", 0.2F) * 6 - 1) > 1e-6 || gate.get("beta", 0.5F) != 0.5F) return {};
  return becomes(kd::Activation::HardSwish)(match);
}

/// The one axis of a mean that keeps its rank.
inline std::optional<Index> axis_of(const Node& mean) {
  const auto axes = mean.get<Shape>("axes");
  if (axes.size() != 1 || mean.get<Index>("keepdims", 1) == 0) return {};
  return axes[0];
}

inline Fused fuse_rms_norm(const Match& match) {
  const std::optional<Index> axis = axis_of(match.node("mean"));
  if (!axis) return {};
  return Node{"RmsNorm", {match["x"]}, {{"axis", *axis}, {"epsilon", match["epsilon"]->scalar()}}};
}

inline Fused fuse_layer_norm(const Match& match) {
  const Node& norm = match.node("norm");
  if (axis_of(match.node("mean")) != norm.get<Index>("axis")) return {};
  return Node{"LayerNorm", {match["x"]}, norm.attributes};
}

/// Appends "operand" to the inputs of the node "norm".
inline Fused fuse_norm_operand(const Match& match) {
  Node norm = match.node("norm");
  norm.inputs.push_back(match["operand"]);
  return norm;
}

/// Folds "factor" or "divisor" into a MatMul, whose inputs become a and b.
inline Fused fuse_scale(const Match& match) {
  const float scale = match["factor"] ? match["factor"]->scalar() : 1 / match["divisor"]->scalar();
  const float alpha = match.node("product").get("alpha", 1.0F) * scale;
  if (!std::isnormal(alpha)) return {};
  return Node{"MatMul", {match["a"], match["b"]}, {{"alpha", alpha}}};
}

inline Fused fuse_nan_guard(const Match& match) {
  // The zero must not raise the rank of the softmax, which is at least 1 even where it is unknown.
  const Value& zero = *match["zero"];
  if (!zero.is_float_scalar() || zero.scalar() != 0 ||
      zero.shape.size() > std::max<std::size_t>(match["p"]->shape.size(), 1))
    return {};
  Node softmax = match.node("p");
  softmax.attributes["zeroes_nan"] = Index{1};
  return softmax;
}

inline Fused fuse_attention(const Match& match) {
  if (match.node("out").has("alpha") || match["keys"]->is_constant || match["v"]->is_constant)
    return {};
  Node attention{
      "SpelledAttention", {match["q"], match["keys"], match["v"]}, match.node("p").attributes};
  attention.set_input(3, match["mask"]);
  attention.attributes["scale"] = match.node("scores").get("alpha", 1.0F);
  return attention;
}

inline Fused fuse_addend(const Match& match) {
  Node product = match.node("product");
  Value* const addend = match["addend"];
  const bool is_convolution = product.op.starts_with("Conv");
  if (product.has("activation") && !is_convolution) return {};
  if (product.op.starts_with("MatMul") && addend->is_constant && !product.input(bias_input)) {
    product.set_input(bias_input, addend);
    return product;
  }
  if (product.input(residual_input) != nullptr) return {};
  product.set_input(residual_input, addend);
  product.attributes["residual_last"] = Index{product.has("activation")};
  return product;
}

inline Fused fuse_activation(const Match& match) {
  Node product = match.node("product");
  if (product.has("activation")) return {};
  const Attributes& activation = match.node("activation").attributes;
  product.attributes.insert(activation.begin(), activation.end());
  return product;
}

#define PRODUCT \
  "product = MatMul(...) | Gemm(...) | MatMulNBits(...) | Conv(...) | ConvTranspose(...)"

inline void fuse(Graph& graph) {
  using enum kd::Activation;
  // GeluGate and InverseRoot are only parts of later patterns. No op runs them.
  static const std::vector<Fusion> fusions{
      {"Add(Erf(Div(x, 1.4142136) | Mul(x, 0.7071068)), 1)",
       becomes("GeluGate", {{"activation", Gelu}})},
      {"Add(Tanh(Mul(Add(x, Mul(Pow(x, 3) | Mul(x, Mul(x, x)), 0.044715)), 0.7978846)), 1)",
       becomes("GeluGate", {{"activation", GeluTanh}})},
      {"Mul(Mul(x, gate = GeluGate(x)), 0.5) | Mul(Mul(x, 0.5), gate = GeluGate(x)) |"
       "Mul(x, Mul(gate = GeluGate(x), 0.5))",
       fuse_gelu},
      {"Mul(x, Sigmoid(x))", becomes(Silu)},
      {"Mul(x, gate = HardSigmoid(x))", fuse_hard_swish},
      {"Sigmoid(x)", becomes(Sigmoid)},
      {"Tanh(x)", becomes(Tanh)},
      {"Exp(x)", becomes(Exp)},

      {"Reciprocal(Sqrt(x)) | Div(1, Sqrt(x))", becomes("InverseRoot")},
      {"Div(x, Sqrt(Add(mean = ReduceMean(Pow(x, 2) | Mul(x, x)), $epsilon))) |"
       "Mul(x, InverseRoot(Add(mean = ReduceMean(Pow(x, 2) | Mul(x, x)), $epsilon)))",
       fuse_rms_norm},
      {"norm = RmsNorm(Sub(x, mean = ReduceMean(x)))", fuse_layer_norm},
      {"Mul(norm = LayerNorm(x) | RmsNorm(x), operand)", fuse_norm_operand},
      {"Add(norm = LayerNorm(x, gamma), operand)", fuse_norm_operand},

      {"product = MatMul(Mul(a, $factor) | Div(a, $divisor), b)", fuse_scale},
      {"product = MatMul(a, Mul(b, $factor) | Div(b, $divisor))", fuse_scale},
      {"Mul(product = MatMul(a, b), $factor) | Div(product = MatMul(a, b), $divisor)", fuse_scale},
      {"Where(IsNaN(p = Softmax(x)), zero, p)", fuse_nan_guard},
      {"out = MatMul(p = Softmax(Add(scores = MatMul(q, keys), mask) | scores = MatMul(q, keys)), "
       "v)",
       fuse_attention},

      // A product absorbs a bias and a residual, then an activation, and then a later residual.
      {"Add(" PRODUCT ", addend)", fuse_addend},
      {"activation = Activation(" PRODUCT ")", fuse_activation},
      {"Add(" PRODUCT ", addend)", fuse_addend},
  };
  for (const Fusion& fusion : fusions) apply(fusion, graph);
}

#undef PRODUCT

}  // namespace examples::onnx
