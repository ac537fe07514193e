// Arithmetic and activations. A result keeps the layout of its input.
#pragma once

#include <initializer_list>
#include <utility>

#include "onnx/ops/op.hpp"

namespace examples::onnx {

enum class Arithmetic { Add, Subtract, Multiply, Divide };

inline Tensor combine(const Context& context, Arithmetic op, Tensor a, Tensor b) {
  const Shape shape = broadcast_shape(a.shape, b.shape);
  const bool follows_b = b.shape == shape && (a.shape != shape || (b.is_spare() && !a.is_spare()));
  const Tensor& model = follows_b ? b : a;
  Tensor y = model.shape == shape ? context.allocate_like(model) : context.allocate(shape);
  const Shape order = y.order();
  const auto run = [&](const Tensor& left, const Tensor& right, const Tensor& out) {
    const auto [p, q, r] = std::array{left.view<4>(), right.view<4>(), out.view<4>()};
    switch (op) {
      case Arithmetic::Add: return kd::add(context.on, p, q, r);
      case Arithmetic::Subtract: return kd::subtract(context.on, p, q, r);
      case Arithmetic::Multiply: return kd::multiply(context.on, p, q, r);
      case Arithmetic::Divide: return kd::divide(context.on, p, q, r);
    }
  };
  a = a.broadcast(shape).permuted(order);
  b = b.broadcast(shape).permuted(order);
  for_each_block(run, a, b, y.permuted(order));
  return y;
}

/// The activation of an Activation node, or the one that a product has absorbed.
struct Activator {
  Activator() = default;
  explicit Activator(const Node& node)
      : kind(node.get<kd::Activation>("activation")), slope(node.get("slope", 0.0F)) {}

  Tensor operator()(const Context& context, Tensor x) const {
    if (kind == kd::Activation::None) return x;
    Tensor y = context.allocate_like(x);
    const auto run = [&](const Tensor& in, const Tensor& out) {
      kd::activate(context.on, in.view<4>(), out.view<4>(), kind, {.negative_slope = slope});
    };
    for_each_block(run, x.permuted(y.order()), y.permuted(y.order()));
    return y;
  }

  /// Finishes a product whose `addends` do not fit its kernel. Some may be absent.
  Tensor after_adding(const Context& context, Tensor x,
                      std::initializer_list<Tensor> addends) const {
    for (const Tensor& addend : addends)
      if (addend) x = combine(context.inner(), Arithmetic::Add, std::move(x), addend);
    return (*this)(context, std::move(x));
  }

  kd::Activation kind = kd::Activation::None;
  float slope = 0;
};

template <Arithmetic Kind>
Step make_arithmetic(Node& /*node*/, Packer& /*packer*/) {
  return [](const Context& context, Inputs& in) {
    return combine(context, Kind, std::move(in[0]), std::move(in[1]));
  };
}

inline Step make_negation(Node& /*node*/, Packer& /*packer*/) {
  return [](const Context& context, Inputs& in) {
    return combine(context, Arithmetic::Multiply, std::move(in[0]), scalar(-1));
  };
}

inline bool understands_gelu(const Node& node) {
  const kd::Activation kind = Activator(node).kind;
  return on_floats<1>(node) && (kind == kd::Activation::Gelu || kind == kd::Activation::GeluTanh);
}

inline Step make_activation(Node& node, Packer& /*packer*/) {
  return [activate = Activator(node)](const Context& context, Inputs& in) {
    return activate(context, std::move(in[0]));
  };
}

/// `x * factor + addend`.
inline Tensor multiply_add(const Context& context, Tensor x, Tensor factor, Tensor addend) {
  Tensor product = combine(context.inner(), Arithmetic::Multiply, std::move(x), std::move(factor));
  return combine(context, Arithmetic::Add, std::move(product), std::move(addend));
}

/// Clamping to [0, 1] is Relu6 of six times the value, over six.
inline Step make_hard_sigmoid(Node& node, Packer& /*packer*/) {
  Activator relu6;
  relu6.kind = kd::Activation::Relu6;
  return [relu6, alpha = 6 * node.get("alpha", 0.2F), beta = 6 * node.get("beta", 0.5F)](
             const Context& context, Inputs& in) {
    const Context inner = context.inner();
    Tensor y = relu6(inner, multiply_add(inner, std::move(in[0]), scalar(alpha), scalar(beta)));
    return combine(context, Arithmetic::Divide, std::move(y), scalar(6));
  };
}

}  // namespace examples::onnx
