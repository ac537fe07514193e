// Layer norm, RMS norm, instance norm and batch norm.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "onnx/ops/rows.hpp"

namespace examples::onnx {

inline float epsilon_of(const Node& node) { return node.get("epsilon", 1e-5F); }

inline bool understands_norm(const Node& node) {
  return on_floats<3>(node) && epsilon_of(node) >= 0 && std::isfinite(epsilon_of(node));
}

inline Step make_norm(Node& node, Packer& /*packer*/) {
  return [axes = RowAxes(node), centers = node.op == "LayerNorm",
          options = kd::NormOptions{epsilon_of(node)}](const Context& context, Inputs& in) {
    static constexpr float one = 1, zero = 0;
    const auto kernel = [&](const Tensor& y, const Tensor& x, const Tensor& g, const Tensor& b) {
      if (!centers) return kd::rms_norm(context.on, x.view<4>(), g.view<4>(), y.view<4>(), options);
      kd::layer_norm(context.on, x.view<4>(), g.view<4>(), b.view<4>(), y.view<4>(), options);
    };
    const Tensor gamma = in[1] ? in[1] : scalar(one), beta = in[2] ? in[2] : scalar(zero);
    if (gamma.broadcasts_to(in[0].shape) && beta.broadcasts_to(in[0].shape))
      return axes.map(context, kernel, std::move(in[0]), gamma, beta);
    Tensor y = axes.map(context.inner(), kernel, std::move(in[0]), scalar(one), scalar(zero));
    return multiply_add(context, std::move(y), gamma, beta);
  };
}

inline Step make_instance_norm(Node& node, Packer& /*packer*/) {
  return [epsilon = epsilon_of(node)](const Context& context, Inputs& in) {
    const Shape shape = in[0].shape;
    const Index pixels = volume(part(shape, checked_axis(2, in[0].rank()), in[0].rank()));
    Tensor& x = in[0];
    x = context.inner().reshaped(x, {shape[0], shape[1], 1, pixels});
    const Tensor y = context.inner().allocate_like(x);
    kd::group_norm(context.on, x.view<4>(), in[1].view<1>(), in[2].view<1>(), y.view<4>(),
                   {.groups = std::max<Index>(shape[1], 1), .epsilon = epsilon});
    return context.reshaped(y, shape);
  };
}

inline bool understands_batch_norm(const Node& node) {
  return on_floats<5>(node) && std::ranges::count_if(node.inputs, std::identity()) == 5 &&
         node.outputs.size() == 1 && node.get<Index>("training_mode") == 0 &&
         node.get<Index>("spatial", 1) == 1;
}

/// A batch norm as one factor and one addend for each channel.
class FoldedBatchNorm {
 public:
  /// The `operands` are gamma, beta, the mean and the variance.
  FoldedBatchNorm(std::span<const Tensor> operands, float epsilon) {
    for (const Tensor& operand : operands)
      if (operand.shape != Shape{operands[0].size()})
        fail("expected one value for each channel, not ", operands[0].shape, " and ",
             operand.shape);
    const auto [gamma, beta, mean, variance] = std::array{
        operands[0].view<1>(), operands[1].view<1>(), operands[2].view<1>(), operands[3].view<1>()};
    for (Index c = 0; c < gamma.size(); ++c) {
      factors_.push_back(gamma(c) / std::sqrt(variance(c) + epsilon));
      addends_.push_back(beta(c) - mean(c) * factors_.back());
    }
  }

  Tensor operator()(const Context& context, Inputs& in) const {
    const Index channels = in[0].rank() > 1 ? in[0].shape[1] : 1;
    if (channels != std::ssize(factors_))
      fail("x has ", channels, " channels, not ", factors_.size());
    const Shape shape = joined({channels}, Shape(std::max<Index>(in[0].rank() - 2, 0), 1));
    return multiply_add(context, std::move(in[0]),
                        Tensor::dense(Type::Float, factors_.data(), shape),
                        Tensor::dense(Type::Float, addends_.data(), shape));
  }

 private:
  std::vector<float> factors_, addends_;
};

inline Step make_batch_norm(Node& node, Packer& /*packer*/) {
  std::vector<Tensor> constants;
  for (const Value* const operand : std::span(node.inputs).subspan(1))
    if (operand->is_constant) constants.push_back(operand->constant());
  if (constants.size() == 4) {
    node.inputs.resize(1);
    return FoldedBatchNorm(constants, epsilon_of(node));
  }
  return [epsilon = epsilon_of(node)](const Context& context, Inputs& in) {
    return FoldedBatchNorm(in.all.subspan(1), epsilon)(context, in);
  };
}

}  // namespace examples::onnx
