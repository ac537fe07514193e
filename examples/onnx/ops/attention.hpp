// Attention, as exporters spell it out and as ONNX's single node.
#pragma once

#include <cmath>
#include <optional>
#include <utility>

#include "onnx/ops/matmul.hpp"
#include "onnx/ops/rows.hpp"

namespace examples::onnx {

/// True if `test` holds for the largest element of each row. A NaN counts as the largest.
template <class Test>
bool all_maxima(const Context& context, const Tensor& x, const Test& test) {
  const kd::View<float, 4> rows = x.view<4>();
  const Tensor maxima = context.inner().allocate({rows.extent(0), rows.extent(1), rows.extent(2)});
  kd::reduce_max(context.on, rows, maxima.view<3>());
  return std::ranges::all_of(std::span(maxima.elements<float>(), maxima.size()), test);
}

/// Runs `sdpa` on tensors of one rank. The heads of each token lie together in the result, so that
/// the transpose that usually follows moves nothing.
inline Tensor attend(const Context& context, const Tensor& q, const Tensor& k, const Tensor& v,
                     const kd::SdpaOptions& options) {
  const Shape shape = joined(part(q.shape, 0, q.rank() - 1), {v.shape.back()});
  Tensor y = context.allocate(shape, q.rank() == 4 ? Shape{0, 2, 1, 3} : row_major(q.rank()));
  kd::sdpa(context.on, q.view<4>(), k.view<4>(), v.view<4>(), y.view<4>(), options);
  return y;
}

/// `softmax(scale * q * keys + mask) * v`, where `keys` is K transposed.
struct SpelledAttention {
  Tensor operator()(const Context& context, Inputs& in) const {
    const Tensor &q = in[0], &keys = in[1], &v = in[2], &mask = in[3];
    if (std::optional<Tensor> y = in_one_call(context, q, keys, v, mask)) return std::move(*y);
    const Context inner = context.inner();
    Tensor scores = Matmul{scale}(inner, q, keys);
    if (mask) scores = combine(inner, Arithmetic::Add, std::move(scores), mask);
    return Matmul{}(context, softmax(inner, std::move(scores)), v);
  }

  /// Returns nothing wherever `sdpa` would not give what the separate nodes give.
  std::optional<Tensor> in_one_call(const Context& context, const Tensor& q, const Tensor& keys,
                                    const Tensor& v, const Tensor& mask) const {
    for (const Tensor* const x : {&q, &keys, &v})
      if (x->rank() < 2 || x->rank() > 4 || x->size() == 0) return {};
    const Shape scores = Matmul::product_shape(q.shape, keys.shape);
    const Index rank = std::ssize(scores);
    const Shape batch = part(scores, 0, rank - 2);
    const Shape v_shape = joined(batch, {scores.back(), v.shape.back()});
    if (checked_axis(softmax.axes.axis, std::max(rank, mask.rank())) != rank - 1 ||
        !v.broadcasts_to(v_shape) || v.shape[v.rank() - 2] != scores.back())
      return {};

    kd::SdpaOptions options{.scale = scale};
    if (mask) {
      // In a row that a mask hides wholly, the result comes from rounding, or is NaN.
      const auto is_moderate = [](float largest) { return std::abs(largest) < 1000; };
      if (!mask.broadcasts_to(scores) || !all_maxima(context, mask, is_moderate)) return {};
      options.bias = mask.broadcast(scores).view<4>();
    }
    const Index dim = q.shape.back();
    Tensor y = attend(context, q.broadcast(joined(batch, {scores[rank - 2], dim})),
                      keys.transposed().broadcast(joined(batch, {scores.back(), dim})),
                      v.broadcast(v_shape), options);
    const auto is_number = [](float largest) { return !std::isnan(largest); };
    if (softmax.zeroes_nan && !all_maxima(context, y.permuted(y.order()), is_number)) return {};
    return y;
  }

  float scale;
  Softmax softmax;
};

inline Step make_spelled_attention(Node& node, Packer& /*packer*/) {
  return SpelledAttention{node.get("scale", 1.0F), Softmax(node)};
}

/// Takes a node whose only inputs are Q, K and V. A mask may hide a whole row, for which versions
/// of ONNX Runtime give different results, so no one kernel could match them all.
inline bool understands_attention(const Node& node) {
  const float scale = node.get("scale", 1.0F), softcap = node.get("softcap", 0.0F);
  return on_floats<3>(node) && std::isnormal(scale) && scale > 0 && std::isfinite(softcap) &&
         softcap >= 0 && node.get<Index>("left_window_size", -1) == -1 &&
         node.get<Index>("right_window_size", -1) == -1;
}

inline Step make_attention(Node& node, Packer& /*packer*/) {
  kd::SdpaOptions options{.softcap = node.get("softcap", 0.0F)};
  if (node.has("scale")) options.scale = node.get("scale", 1.0F);
  if (node.get<Index>("is_causal") != 0) options.causal = kd::Causal::TopLeft;
  return [options, q_heads = node.get<Index>("q_num_heads"),
          kv_heads = node.get<Index>("kv_num_heads")](const Context& context, Inputs& in) {
    const Index rank = in[0].rank();
    // A tensor of rank 3 is [batch, sequence, heads * dim].
    const auto with_heads = [&](const Tensor& x, Index heads) {
      if (x.rank() != rank || (rank != 4 && (rank != 3 || heads < 1)))
        fail("Q, K and V must all have rank 4, or rank 3 and a number of heads");
      if (rank == 4) return x;
      const Shape shape{x.shape[0], x.shape[1], heads, x.shape[2] / heads};
      return context.inner().reshaped(x, shape).permuted({0, 2, 1, 3});
    };
    Tensor y = attend(rank == 4 ? context : context.inner(), with_heads(in[0], q_heads),
                      with_heads(in[1], kv_heads), with_heads(in[2], kv_heads), options);
    if (rank == 4) return y;
    return context.reshaped(y.permuted({0, 2, 1, 3}),
                            {y.shape[0], y.shape[2], y.shape[1] * y.shape[3]});
  };
}

}  // namespace examples::onnx
