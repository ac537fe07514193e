// MatMul, Gemm and MatMulNBits, with the addends and the activation that they have absorbed.
#pragma once

#include <bit>
#include <cmath>
#include <optional>
#include <set>
#include <utility>
#include <variant>

#include "onnx/ops/elementwise.hpp"

namespace examples::onnx {

using PackedMatrix = std::variant<kd::PackedWeights<float>, kd::QuantizedWeights>;

/// `activate(alpha * a * b + bias + residual)`, with numpy's rules for the ranks of a and b.
struct Matmul {
  Tensor operator()(const Context& context, Tensor a, Tensor b, Tensor bias = {},
                    Tensor residual = {}) const {
    const Shape shape = product_shape(a.shape, packed ? packed_shape : b.shape);
    const bool is_row = bias && bias.broadcasts_to(shape) && !shape.empty() && bias.rank() > 0 &&
                        bias.shape.back() == shape.back() && bias.size() == shape.back() &&
                        (packed || b.rank() > 1);
    if (bias && !is_row && !residual) std::swap(bias, residual);
    if ((bias && !is_row) || (residual && !residual.broadcasts_to(shape))) {
      const Matmul bare{alpha, {}, packed, packed_shape, rounds};
      return activate.after_adding(context, bare(context.inner(), std::move(a), std::move(b)),
                                   {bias, residual});
    }

    const bool in_place = residual && residual.shape == shape && residual.is_row_major() &&
                          context.may_overwrite(residual);
    Tensor y = in_place ? residual : context.allocate(shape);
    if (residual && !in_place) copy(context.on, residual.broadcast(shape), y);
    kd::MatmulOptions<float> options{.alpha = alpha,
                                     .beta = residual ? 1.0F : 0.0F,
                                     .activation = activate.kind,
                                     .quantize_activations = rounds,
                                     .negative_slope = activate.slope};
    if (bias) options.bias = bias.viewed_as({bias.size()})->view<1>();
    multiply(context, std::move(a), std::move(b), y, options);
    return y;
  }

  static Shape product_shape(const Shape& a, const Shape& b) {
    const Index rank_a = std::ssize(a), rank_b = std::ssize(b);
    if (a.empty() || b.empty() || a.back() != b[std::max<Index>(rank_b - 2, 0)])
      fail("the shapes ", a, " and ", b, " cannot be multiplied");
    Shape shape = broadcast_shape(part(a, 0, std::max<Index>(rank_a - 2, 0)),
                                  part(b, 0, std::max<Index>(rank_b - 2, 0)));
    if (rank_a > 1) shape.push_back(a[rank_a - 2]);
    if (rank_b > 1) shape.push_back(b.back());
    return shape;
  }

  void multiply(const Context& context, Tensor a, Tensor b, const Tensor& y,
                const kd::MatmulOptions<float>& options) const {
    if (a.rank() == 1) a = a.unsqueezed(0);
    if (b.rank() == 1) b = b.unsqueezed(1);
    if (packed || b.rank() == 2) {
      const Index rows = volume(part(a.shape, 0, a.rank() - 1));
      const Tensor x = context.inner().reshaped(a, {rows, a.shape.back()});
      const auto c = y.viewed_as({rows, (packed ? packed_shape : b.shape)[1]})->view<2>();
      const auto run = [&](const auto& weights) {
        kd::matmul(context.on, x.view<2>(), weights, c, options);
      };
      return packed ? std::visit(run, *packed) : run(b.view<2>());
    }
    const Shape shape = product_shape(a.shape, b.shape);
    const auto batched = [&](const Tensor& matrices) {
      return matrices.broadcast(joined(part(shape, 0, std::ssize(shape) - 2),
                                       part(matrices.shape, matrices.rank() - 2, matrices.rank())));
    };
    const auto run = [&](const Tensor& left, const Tensor& right, const Tensor& out) {
      kd::matmul(context.on, left.view<4>(), right.view<4>(), out.view<4>(), options);
    };
    for_each_block(run, batched(a), batched(b), *y.viewed_as(shape));
  }

  float alpha = 1;
  Activator activate{};
  std::optional<PackedMatrix> packed{};  ///< takes the place of b
  Shape packed_shape{};
  bool rounds = false;  ///< whether a may be rounded to 8 bits
};

inline Step make_matmul(Node& node, Packer& packer) {
  const bool is_gemm = node.op == "Gemm";
  const bool swaps_a = node.get<Index>("transA") != 0, swaps_b = node.get<Index>("transB") != 0;
  const float beta = node.get("beta", 1.0F);
  if (beta == 0) node.set_input(bias_input, nullptr);

  Matmul matmul{node.get("alpha", 1.0F), Activator(node)};
  if (const Value& b = *node.input(weights_input); b.is_constant && b.shape.size() == 2) {
    matmul.packed_shape = {b.shape[swaps_b], b.shape[!swaps_b]};
    matmul.packed = packer.take_weights(node, {swaps_b}, [&](const Tensor& weights) {
      return kd::pack_weights(packer.dispatcher(),
                              (swaps_b ? weights.transposed() : weights).view<2>());
    });
  }
  return [=](const Context& context, Inputs& in) {
    Tensor &a = in[x_input], &b = in[weights_input], &bias = in[bias_input];
    if (is_gemm && (a.rank() != 2 || (b && b.rank() != 2))) fail("A and B must be matrices");
    if (swaps_a) a = a.transposed();
    if (swaps_b && b) b = b.transposed();
    if (bias && beta != 1)
      bias = combine(context.inner(), Arithmetic::Multiply, bias, scalar(beta));
    return matmul(context, std::move(a), std::move(b), std::move(bias),
                  std::move(in[residual_input]));
  };
}

/// The layout of MatMulNBits: each of n columns has `blocks` blocks of codes, packed from the low
/// bits of a byte up. Its zero points are packed likewise, and padded to a whole byte.
struct BlockLayout {
  explicit BlockLayout(const Node& node)
      : k(node.get<Index>("K")),
        n(node.get<Index>("N")),
        bits(node.get<Index>("bits", 4)),
        block(node.get<Index>("block_size")) {}

  Index blocks() const { return (k + block - 1) / block; }
  Index bytes_for(Index codes) const { return (codes * bits + 7) / 8; }

  /// The first `count` codes of each column, a byte for each, as [n, count].
  std::vector<std::uint8_t> unpack(const Tensor& packed, Index count) const {
    std::vector<std::uint8_t> codes(n * count);
    const Index stride = packed.size() / n;
    for (Index col = 0; col < n; ++col) {
      const std::uint8_t* const bytes = packed.elements<std::uint8_t>() + col * stride;
      for (Index i = 0; i < count; ++i)
        codes[col * count + i] = bytes[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
    }
    return codes;
  }

  Index k, n, bits, block;
};

inline bool understands_matmul_nbits(const Node& node) {
  static const std::set<std::string_view> known{
      "K", "N", "bits", "block_size", "accuracy_level", "activation", "slope", "residual_last"};
  const auto is_known = [](const auto& entry) {
    const Index* const number = std::get_if<Index>(&entry.second);
    return known.contains(entry.first) || (number != nullptr && *number == 0);
  };
  const auto holds = [&](std::size_t i, Type type, Index size) {
    const Value* const value = node.input(i);
    return value && value->is_constant && value->type == type && volume(value->shape) == size;
  };
  const BlockLayout layout(node);
  if (std::min(layout.k, layout.n) < 1 ||
      std::max({layout.k, layout.n, layout.block}) > longest_extent ||
      (layout.bits != 4 && layout.bits != 8) || layout.block < 16 ||
      !std::has_single_bit<std::uint64_t>(layout.block))
    return false;
  const Index n = layout.n, blocks = layout.blocks();
  if (!holds(scales_input, Type::Float, n * blocks)) return false;
  const Tensor scales = node.input(scales_input)->constant();
  return node.input(x_input)->type == Type::Float && !node.input(group_index_input) &&
         holds(weights_input, Type::Uint8, n * layout.bytes_for(blocks * layout.block)) &&
         (!node.input(zero_points_input) ||
          holds(zero_points_input, Type::Uint8, n * layout.bytes_for(blocks))) &&
         std::ranges::all_of(node.attributes, is_known) &&
         std::ranges::all_of(std::span(scales.elements<float>(), n * blocks),
                             [](float scale) { return std::isfinite(scale); });
}

inline kd::QuantizedWeights import_blocks(const Node& node, const Tensor& weights) {
  const BlockLayout layout(node);
  const kd::QuantizeOptions options{static_cast<int>(layout.bits), static_cast<int>(layout.block)};
  const auto codes = layout.unpack(weights, layout.k);
  const auto scales = node.input(scales_input)->constant().viewed_as({layout.n, layout.blocks()});
  const auto zeros = node.input(zero_points_input)
                         ? layout.unpack(node.input(zero_points_input)->constant(), layout.blocks())
                         : std::vector<std::uint8_t>(scales->size(), 1 << (layout.bits - 1));
  return kd::import_quantized_weights(
      kd::view(codes, {layout.n, layout.k}).transposed(), scales->view<2>().transposed(),
      kd::view(zeros, {layout.n, layout.blocks()}).transposed(), options);
}

inline Step make_matmul_nbits(Node& node, Packer& packer) {
  constexpr Index int8_activations = 4;
  const BlockLayout layout(node);
  const auto pack = [&](const Tensor& codes) { return import_blocks(node, codes); };
  const Matmul matmul{
      1, Activator(node),
      packer.take_weights(node, {layout.k, layout.n, layout.bits, layout.block}, pack),
      Shape{layout.k, layout.n}, node.get<Index>("accuracy_level") == int8_activations};
  return [matmul](const Context& context, Inputs& in) {
    return matmul(context, std::move(in[x_input]), {}, std::move(in[bias_input]),
                  std::move(in[residual_input]));
  };
}

}  // namespace examples::onnx
