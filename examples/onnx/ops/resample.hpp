// Pad and Resize. Both keep the layout of their input.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <string>

#include "onnx/ops/op.hpp"

namespace examples::onnx {

inline bool understands_pad(const Node& node) {
  const auto pads = node.get<Shape>("pads");
  return on_floats<1>(node) && node.get<std::string>("mode", "constant") == "constant" &&
         !pads.empty() && std::ranges::min(pads) >= 0 && std::ranges::max(pads) < longest_extent;
}

/// `pads` lists what goes before each axis, and then what goes after each.
inline Tensor padded(const Context& context, const Tensor& x, const Shape& pads, float value) {
  if (std::ssize(pads) != 2 * x.rank()) fail("the pads ", pads, " do not fit ", x.shape);
  Shape shape = x.shape;
  for (Index axis = 0; axis < x.rank(); ++axis) shape[axis] += pads[axis] + pads[x.rank() + axis];
  if (shape == x.shape) return x;
  Tensor y = context.allocate(shape, x.order_if_resized());
  const auto fill = [&](const Tensor& border) {
    copy(context.on, scalar(value).broadcast(border.shape), border);
  };
  Tensor inside = y;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    fill(inside.sliced(axis, 0, pads[axis]));
    fill(inside.sliced(axis, pads[axis] + x.shape[axis], pads[x.rank() + axis]));
    inside = inside.sliced(axis, pads[axis], x.shape[axis]);
  }
  copy(context.on, x, inside);
  return y;
}

inline Step make_pad(Node& node, Packer& /*packer*/) {
  return [pads = node.get<Shape>("pads"), value = node.get("value", 0.0F)](
             const Context& context, Inputs& in) { return padded(context, in[0], pads, value); };
}

/// The constant `scales` of a Resize, if they enlarge only the height and the width of an image, by
/// whole factors. Otherwise there are none.
inline Shape whole_scales(const Node& node) {
  const Value* const scales = node.input(2);
  if (!scales || !scales->is_constant || scales->shape != Shape{4}) return {};
  const Tensor constant = scales->constant();
  const std::span values(constant.elements<float>(), 4);
  const auto is_whole = [](float scale) {
    return scale >= 1 && scale <= 1024 && scale == std::floor(scale);
  };
  if (values[0] != 1 || values[1] != 1 || !std::ranges::all_of(values, is_whole)) return {};
  return {values.begin(), values.end()};
}

inline bool understands_resize(const Node& node) {
  if (!on_floats<3>(node) || whole_scales(node).empty() || node.has("axes") ||
      node.get<Index>("antialias") != 0 || node.get<Index>("exclude_outside") != 0)
    return false;
  const auto mode = node.get<std::string>("mode", "nearest");
  const auto grid = node.get<std::string>("coordinate_transformation_mode", "half_pixel");
  const auto rounding = node.get<std::string>("nearest_mode", "round_prefer_floor");
  if (mode == "linear") return grid == "half_pixel" || grid == "align_corners";
  // In both of these, each pixel is repeated.
  return mode == "nearest" && ((grid == "asymmetric" && rounding == "floor") ||
                               (grid == "half_pixel" && rounding.starts_with("round")));
}

inline Step make_resize(Node& node, Packer& /*packer*/) {
  const bool is_linear = node.get<std::string>("mode") == "linear";
  const kd::ResizeOptions options{
      .mode = is_linear ? kd::Interpolation::Bilinear : kd::Interpolation::Nearest,
      .align_corners = node.get<std::string>("coordinate_transformation_mode") == "align_corners"};
  return [options, scales = whole_scales(node)](const Context& context, Inputs& in) {
    const Tensor& x = in[0];
    if (x.rank() != 4) fail("the scales ", scales, " do not fit ", x.shape);
    Shape shape(4);
    std::ranges::transform(x.shape, scales, shape.begin(), std::multiplies());
    Tensor y = context.allocate(shape, x.order_if_resized());
    kd::resize2d(context.on, x.view<4>(), y.view<4>(), options);
    return y;
  };
}

}  // namespace examples::onnx
