// The ops that the plug-in runs, by the names that read_graph.hpp and fusions.hpp give them.
#pragma once

#include <map>
#include <string_view>

#include "onnx/ops/attention.hpp"
#include "onnx/ops/convolution.hpp"
#include "onnx/ops/norms.hpp"
#include "onnx/ops/pool.hpp"
#include "onnx/ops/resample.hpp"
#include "onnx/ops/shapes.hpp"
#include "onnx/ops/work.hpp"

namespace examples::onnx {

/// Returns null for a node that the plug-in does not fully understand. If two entries do, the
/// first counts.
inline const Op* op_for(const Node& node) {
  using enum Role;
  static const std::multimap<std::string_view, Op> ops{
      {"MatMul", {Anchor, on_floats<4>, make_matmul, matmul_work}},
      {"Gemm", {Anchor, on_floats<4>, make_matmul, matmul_work}},
      {"MatMulNBits", {Anchor, understands_matmul_nbits, make_matmul_nbits, matmul_work}},
      {"Conv", {Anchor, understands_conv, make_convolution<false>, conv_work}},
      {"ConvTranspose", {Anchor, understands_conv_transpose, make_convolution<true>, conv_work}},
      {"Attention", {Anchor, understands_attention, make_attention, matmul_work}},
      {"SpelledAttention", {Anchor, on_floats<4>, make_spelled_attention, matmul_work}},
      {"LayerNorm", {Anchor, understands_norm, make_norm, row_work}},
      {"RmsNorm", {Anchor, understands_norm, make_norm, row_work}},
      {"Activation", {Anchor, understands_gelu, make_activation, row_work}},

      {"Activation", {Follower, on_floats<1>, make_activation}},
      {"Add", {Follower, on_floats<2>, make_arithmetic<Arithmetic::Add>}},
      {"Sub", {Follower, on_floats<2>, make_arithmetic<Arithmetic::Subtract>}},
      {"Mul", {Follower, on_floats<2>, make_arithmetic<Arithmetic::Multiply>}},
      {"Div", {Follower, on_floats<2>, make_arithmetic<Arithmetic::Divide>}},
      {"Neg", {Follower, on_floats<1>, make_negation}},
      {"HardSigmoid", {Follower, on_floats<1>, make_hard_sigmoid}},
      {"Softmax", {Follower, on_floats<1>, make_softmax}},
      {"BatchNormalization", {Follower, understands_batch_norm, make_batch_norm}},
      {"InstanceNormalization", {Follower, understands_norm, make_instance_norm}},
      {"ReduceMean", {Follower, understands_mean, make_mean}},
      {"GlobalAveragePool", {Follower, on_floats<1>, make_global_average_pool}},
      {"MaxPool", {Follower, understands_pool, make_pool}},
      {"AveragePool", {Follower, understands_pool, make_pool}},
      {"Pad", {Follower, understands_pad, make_pad}},
      {"Resize", {Follower, understands_resize, make_resize}},
      {"Transpose", {Follower, rearranges<1>, make_transpose}},
      {"Shape", {Follower, rearranges<1>, make_shape}},

      {"Reshape", {Link, understands_reshape, make_reshape}},
      {"Expand", {Link, rearranges<2>, make_expand}},
      {"Flatten", {Link, rearranges<1>, make_flatten}},
      {"Squeeze", {Link, rearranges<1>, make_squeeze}},
      {"Unsqueeze", {Link, rearranges<1>, make_unsqueeze}},
      {"Slice", {Link, understands_slice, make_slice}},
      {"Split", {Link, rearranges<1>, make_split}},
      {"Gather", {Link, understands_gather, make_gather}},
      {"Concat", {Link, rearranges<>, make_concat}},
  };
  for (auto [entry, end] = ops.equal_range(node.op); entry != end; ++entry)
    if (entry->second.understands(node)) return &entry->second;
  return nullptr;
}

}  // namespace examples::onnx
