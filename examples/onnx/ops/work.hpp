// Guesses at the multiply-adds of a node, from the shapes that are known before a run.
#pragma once

#include <cmath>

#include "onnx/ops/convolution.hpp"

namespace examples::onnx {

/// Below about this many multiply-adds, calling a partition costs more than its kernels gain.
inline constexpr double least_work = 1e6;

/// A dynamic extent counts as 64. A value of unknown rank counts as large enough to be worth
/// taking.
inline double likely_size(const Value* value) {
  double size = value->shape.empty() ? least_work : 1;
  for (const Index extent : value->shape) size *= extent < 0 ? 64 : static_cast<double>(extent);
  return size;
}

/// For GELU and the norms, an element takes as long as about 32 multiply-adds.
inline double row_work(const Node& node) { return 32 * likely_size(node.outputs[0]); }

/// The operands and the result have mk, kn and mn elements, so their product is the square of mkn.
/// Attention is counted likewise, from its queries and keys.
inline double matmul_work(const Node& node) {
  return std::sqrt(likely_size(node.input(x_input)) * likely_size(node.input(weights_input)) *
                   likely_size(node.outputs[0]));
}

/// As a matmul, a convolution would hold each input once for each tap.
inline double conv_work(const Node& node) {
  return matmul_work(node) * std::sqrt(static_cast<double>(volume(kernel_of(node))));
}

}  // namespace examples::onnx
