// Softmax and means along any axis, and the rows that the norms also work on.
#pragma once

#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "onnx/ops/elementwise.hpp"

namespace examples::onnx {

/// The order of `x`'s axes in memory, but with `axis` last.
inline Shape order_ending_in(const Tensor& x, Index axis) {
  Shape order = x.order();
  std::erase(order, axis);
  order.push_back(axis);
  return order;
}

/// The axes that one row spans.
struct RowAxes {
  explicit RowAxes(const Node& node)
      : axis(node.get<Index>("axis", -1)), to_the_end(node.get<Index>("to_the_end") != 0) {}

  /// Calls `kernel(y, x, operands...)` on tensors of the shape of `x`, whose last axis is a row.
  template <class Kernel, class... Operands>
  Tensor map(const Context& context, const Kernel& kernel, Tensor x,
             const Operands&... operands) const {
    const Shape shape = x.shape;
    const Index first = checked_axis(axis, x.rank());
    const bool merges = to_the_end && first + 1 < x.rank();
    const Shape merged =
        merges ? joined(part(shape, 0, first), {volume(part(shape, first, x.rank()))}) : shape;
    const Context inner = context.inner();
    if (merges) x = inner.reshaped(x, merged);
    const Tensor y = (merges ? inner : context).allocate_like(x);
    const Shape order = order_ending_in(y, first);
    for_each_block(kernel, y.permuted(order), x.permuted(order),
                   inner.reshaped(operands.broadcast(shape), merged).permuted(order)...);
    return context.reshaped(y, shape);
  }

  Index axis;
  bool to_the_end;
};

struct Softmax {
  explicit Softmax(const Node& node) : axes(node), zeroes_nan(node.has("zeroes_nan")) {}

  Tensor operator()(const Context& context, Tensor x) const {
    const auto kernel = [&](const Tensor& out, const Tensor& in) {
      const kd::View<float, 4> y = out.view<4>();
      kd::softmax(context.on, in.view<4>(), y);
      for (Index i = 0; i < y.extent(0) && y.extent(3) > 0; ++i)
        for (Index j = 0; j < y.extent(1); ++j)
          for (Index k = 0; k < y.extent(2); ++k) fix_row(&y(i, j, k, 0), y.extent(3), y.stride(3));
    };
    return axes.map(context, kernel, std::move(x));
  }

  /// Gives one row of the result ONNX's meaning.
  void fix_row(float* row, Index count, Index stride) const {
    const auto fill = [&](float value) {
      for (Index i = 0; i < count; ++i) row[i * stride] = value;
    };
    if (zeroes_nan) {
      if (std::isnan(*row)) fill(0);  // A row with one NaN has only NaN.
      return;
    }
    // A row of -inf gives zeros in kdispatch, and NaN in ONNX.
    for (Index i = 0; i < count; ++i)
      if (row[i * stride] != 0) return;
    fill(std::numeric_limits<float>::quiet_NaN());
  }

  RowAxes axes;
  bool zeroes_nan;  ///< as PyTorch's exporters do after the softmax of attention
};

inline Step make_softmax(Node& node, Packer& /*packer*/) {
  return [softmax = Softmax(node)](const Context& context, Inputs& in) {
    return softmax(context, std::move(in[0]));
  };
}

/// The mean over each of the `axes`, which stay with an extent of 1.
inline Tensor mean(const Context& context, Tensor x, const Shape& axes) {
  for (const Index axis : axes) {
    Shape shape = x.shape;
    shape[axis] = 1;
    const Shape order = order_ending_in(x, axis);
    const Tensor y = context.inner().allocate(shape, order);
    const auto kernel = [&](const Tensor& in, const Tensor& out) {
      // Like ONNX Runtime, this takes the mean of no elements as 0.
      if (in.shape.back() == 0) return kd::reduce_sum(context.on, in.view<4>(), out.view<4>());
      kd::reduce_mean(context.on, in.view<4>(), out.view<4>());
    };
    for_each_block(kernel, x.permuted(order), y.permuted(order));
    x = y;
  }
  return x;
}

inline bool understands_mean(const Node& node) {
  return on_floats<1>(node) && !node.get<Shape>("axes").empty();
}

inline Step make_mean(Node& node, Packer& /*packer*/) {
  return [given = node.get<Shape>("axes"), keeps = node.get<Index>("keepdims", 1) != 0](
             const Context& context, Inputs& in) {
    std::set<Index, std::greater<>> axes;
    for (const Index axis : given) axes.insert(checked_axis(axis, in[0].rank()));
    Tensor y = mean(context, std::move(in[0]), {axes.begin(), axes.end()});
    for (const Index axis : axes)
      if (!keeps) y = y.selected(axis, 0);
    return y;
  };
}

inline Step make_global_average_pool(Node& /*node*/, Packer& /*packer*/) {
  return [](const Context& context, Inputs& in) {
    const Index rank = in[0].rank();
    return mean(context, std::move(in[0]), part(row_major(rank), checked_axis(2, rank), rank));
  };
}

}  // namespace examples::onnx
