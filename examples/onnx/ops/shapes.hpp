// Ops that only rearrange elements, and the arithmetic of shapes that exporters put around them.
// Taking them keeps a whole model in one partition, and most of them copy nothing.
#pragma once

#include <algorithm>
#include <limits>
#include <set>

#include "onnx/ops/op.hpp"

namespace examples::onnx {

/// True if the node has at most `Count` inputs, and all its values are floats or shapes.
template <std::size_t Count = std::numeric_limits<std::size_t>::max()>
bool rearranges(const Node& node) {
  const auto is_plain = [](const Value* value) {
    return !value || value->type == Type::Float || value->type == Type::Int64;
  };
  return node.inputs.size() <= Count && std::ranges::all_of(node.inputs, is_plain);
}

inline Step make_transpose(Node& node, Packer& /*packer*/) {
  return [axes = node.get<Shape>("perm")](const Context& /*context*/, Inputs& in) {
    const Shape forward = row_major(in[0].rank());
    return in[0].permuted(axes.empty() ? Shape(forward.rbegin(), forward.rend()) : axes);
  };
}

inline bool understands_reshape(const Node& node) {
  return rearranges(node) && node.inputs.size() == 2;
}

inline Step make_reshape(Node& node, Packer& /*packer*/) {
  return [allows_zero = node.get<Index>("allowzero") != 0](const Context& context, Inputs& in) {
    const Tensor& x = in[0];
    Shape shape = in[1].integers();
    for (Index axis = 0; axis < std::ssize(shape) && !allows_zero; ++axis)
      if (shape[axis] == 0) shape[axis] = x.shape[checked_axis(axis, x.rank())];
    if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
      *open = 1;
      // Where another extent is 0 in both shapes, the other extents decide.
      const auto without_zeros = [](Shape extents) {
        return std::erase(extents, 0), volume(extents);
      };
      *open = volume(shape) > 0 ? x.size() / volume(shape)
                                : without_zeros(x.shape) / without_zeros(shape);
    }
    return context.reshaped(x, shape);
  };
}

inline Step make_expand(Node& /*node*/, Packer& /*packer*/) {
  return [](const Context& /*context*/, Inputs& in) {
    return in[0].broadcast(broadcast_shape(in[0].shape, in[1].integers()));
  };
}

inline Step make_flatten(Node& node, Packer& /*packer*/) {
  return [given = node.get<Index>("axis", 1)](const Context& context, Inputs& in) {
    const Tensor& x = in[0];
    const Index axis = given == x.rank() ? given : checked_axis(given, x.rank());
    return context.reshaped(
        x, {volume(part(x.shape, 0, axis)), volume(part(x.shape, axis, x.rank()))});
  };
}

inline Step make_squeeze(Node& node, Packer& /*packer*/) {
  return [given = node.get<Shape>("axes")](const Context& /*context*/, Inputs& in) {
    Tensor x = in[0];
    std::set<Index> axes;
    for (const Index axis : given) axes.insert(checked_axis(axis, x.rank()));
    for (Index axis = x.rank() - 1; axis >= 0; --axis) {
      if (axes.empty() ? x.shape[axis] != 1 : !axes.contains(axis)) continue;
      if (x.shape[axis] != 1) fail("axis ", axis, " of ", in[0].shape, " is not of extent 1");
      x = x.selected(axis, 0);
    }
    return x;
  };
}

inline Step make_unsqueeze(Node& node, Packer& /*packer*/) {
  return [given = node.get<Shape>("axes")](const Context& /*context*/, Inputs& in) {
    Tensor x = in[0];
    std::set<Index> axes;
    for (const Index axis : given) axes.insert(checked_axis(axis, x.rank() + std::ssize(given)));
    if (axes.size() != given.size()) fail("the axes ", given, " repeat");
    for (const Index axis : axes) x = x.unsqueezed(axis);
    return x;
  };
}

/// Counts a negative index from the end, and keeps it within `least` and `most`.
inline Index clamped(Index index, Index extent, Index least, Index most) {
  return std::max(least, std::min(index < 0 ? index + extent : index, most));
}

inline bool understands_slice(const Node& node) {
  return rearranges(node) && node.inputs.size() >= 3;
}

inline Step make_slice(Node& /*node*/, Packer& /*packer*/) {
  return [](const Context& /*context*/, Inputs& in) {
    const Shape starts = in[1].integers(), ends = in[2].integers();
    const Shape axes = in[3] ? in[3].integers() : row_major(std::ssize(starts));
    const Shape steps = in[4] ? in[4].integers() : Shape(starts.size(), 1);
    if (ends.size() != starts.size() || axes.size() != starts.size() ||
        steps.size() != starts.size())
      fail("starts, ends, axes and steps differ in length");
    Tensor x = in[0];
    for (std::size_t i = 0; i < starts.size(); ++i) {
      const Index axis = checked_axis(axes[i], x.rank()), extent = x.shape[axis];
      const Index step = std::clamp(steps[i], -extent - 1, extent + 1);
      if (step == 0) fail("a step is 0");
      const Index last = step > 0 ? extent : extent - 1;
      const Index first = clamped(starts[i], extent, 0, last);
      // ONNX Runtime takes the largest integer as the far end in either direction.
      const bool is_open = ends[i] == std::numeric_limits<std::int64_t>::max() ||
                           ends[i] == std::numeric_limits<std::int32_t>::max();
      const Index end =
          step < 0 && is_open ? -1 : clamped(ends[i], extent, step > 0 ? 0 : -1, last);
      const Index span = extent == 0 ? 0 : std::max<Index>(step > 0 ? end - first : first - end, 0);
      x = x.sliced(axis, first, (span + std::abs(step) - 1) / std::abs(step), step);
    }
    return x;
  };
}

inline Step make_split(Node& node, Packer& /*packer*/) {
  return [given = node.get<Shape>("split"), given_axis = node.get<Index>("axis"),
          may_be_uneven = node.has("num_outputs"),
          count = std::ssize(node.outputs)](const Context& /*context*/, Inputs& in) {
    const Index axis = checked_axis(given_axis, in[0].rank()), extent = in[0].shape[axis];
    Shape sizes = given;
    if (given.empty()) {
      sizes.assign(count, (extent + count - 1) / count);
      if (may_be_uneven) sizes.back() = extent - sizes[0] * (count - 1);
    }
    const auto start_of = [&](Index i) { return std::reduce(sizes.begin(), sizes.begin() + i); };
    if (std::ssize(sizes) != count || std::ranges::min(sizes) < 0 ||
        std::ranges::max(sizes) > extent || start_of(count) != extent)
      fail("an extent of ", extent, " cannot be split into ", sizes);
    return in[0].sliced(axis, start_of(in.output), sizes[in.output]);
  };
}

/// Only a few constant indices, such as pick extents from a shape, or a class token.
inline bool understands_gather(const Node& node) {
  const Value& indices = *node.input(1);
  return rearranges(node) && indices.is_constant && indices.shape.size() <= 1 &&
         volume(indices.shape) <= (node.input(0)->type == Type::Float ? 1 : 8);
}

inline Step make_gather(Node& node, Packer& /*packer*/) {
  return [given_axis = node.get<Index>("axis")](const Context& context, Inputs& in) {
    const Tensor& x = in[0];
    const Index axis = checked_axis(given_axis, x.rank()), extent = x.shape[axis];
    const auto slice_at = [&](Index index) {
      if (index < -extent || index >= extent)
        fail("the index ", index, " is outside an extent of ", extent);
      return x.sliced(axis, index < 0 ? index + extent : index, 1);
    };
    const Shape indices = in[1].integers();
    if (in[1].rank() == 0) return slice_at(indices[0]).selected(axis, 0);
    Shape shape = x.shape;
    shape[axis] = std::ssize(indices);
    Tensor y = context.allocate(shape, x.type);
    for (Index i = 0; i < shape[axis]; ++i)
      copy(context.on, slice_at(indices[i]), y.sliced(axis, i, 1));
    return y;
  };
}

inline Step make_concat(Node& node, Packer& /*packer*/) {
  return [given_axis = node.get<Index>("axis")](const Context& context, Inputs& in) {
    const Tensor& largest = *std::ranges::max_element(in.all, {}, &Tensor::size);
    const Index axis = checked_axis(given_axis, largest.rank());
    Shape shape = largest.shape;
    shape[axis] = 0;
    // ONNX Runtime ignores the other extents of an empty input.
    const auto counts = [&](const Tensor& x) { return x.size() > 0 || largest.size() == 0; };
    for (const Tensor& x : in.all) {
      if (!counts(x)) continue;
      if (x.rank() != largest.rank() ||
          x.sliced(axis, 0, 0).shape != largest.sliced(axis, 0, 0).shape)
        fail("the shapes ", x.shape, " and ", largest.shape, " differ beside axis ", axis);
      shape[axis] += x.shape[axis];
    }
    Tensor y = context.allocate(shape, largest.order_if_resized(), largest.type);
    Index first = 0;
    for (const Tensor& x : in.all) {
      if (!counts(x)) continue;
      copy(context.on, x, y.sliced(axis, first, x.shape[axis]));
      first += x.shape[axis];
    }
    return y;
  };
}

inline Step make_shape(Node& node, Packer& /*packer*/) {
  return
      [start = node.get<Index>("start"), end = node.get("end", std::numeric_limits<Index>::max())](
          const Context& context, Inputs& in) {
        const Index rank = in[0].rank(), first = clamped(start, rank, 0, rank);
        const Shape extents = part(in[0].shape, first, clamped(end, rank, first, rank));
        Tensor y = context.allocate({std::ssize(extents)}, Type::Int64);
        std::ranges::copy(extents, y.elements<std::int64_t>());
        return y;
      };
}

}  // namespace examples::onnx
