// The sliding window of a convolution or a pooling, in one dimension or two.
#pragma once

#include <algorithm>
#include <string>

#include "onnx/ops/op.hpp"

namespace examples::onnx {

/// A window in one dimension counts as having a height of 1.
struct Window {
  static bool understands(const Node& node, const Shape& kernel) {
    const auto fits = [&](const char* name, std::size_t count, Index least) {
      const auto values = node.get(name, Shape(count, least));
      return values.size() == count && std::ranges::min(values) >= least &&
             std::ranges::max(values) < longest_extent;
    };
    const std::size_t axes = kernel.size();
    const auto mode = node.get<std::string>("auto_pad", "NOTSET");
    if ((axes != 1 && axes != 2) || std::ranges::min(kernel) < 1 || !fits("strides", axes, 1) ||
        !fits("dilations", axes, 1) || !fits("pads", 2 * axes, 0) ||
        !fits("output_padding", axes, 0) || node.get("kernel_shape", kernel) != kernel)
      return false;
    if (mode == "NOTSET") return true;
    // With a longer stride, ONNX Runtime's SAME padding may be negative, and crop the image.
    const Window window(node, kernel);
    const bool only_pads = window.stride.height <= window.size.height + 1 &&
                           window.stride.width <= window.size.width + 1;
    return !node.has("pads") &&
           (mode == "VALID" || (only_pads && (mode == "SAME_UPPER" || mode == "SAME_LOWER")));
  }

  Window(const Node& node, const Shape& kernel)
      : is_flat(kernel.size() == 1),
        size(pair(kernel, 1)),
        stride(pair(node.get<Shape>("strides"), 1)),
        dilation(pair(node.get<Shape>("dilations"), 1)),
        output_padding(pair(node.get<Shape>("output_padding"), 0)),
        pads(node.get("pads", Shape(2 * kernel.size(), 0))),
        mode(node.get<std::string>("auto_pad")) {
    if (is_flat) pads = {0, pads[0], 0, pads[1]};
  }

  static kd::HeightWidth pair(const Shape& values, Index otherwise) {
    return {values.size() == 2 ? values[0] : otherwise, values.empty() ? otherwise : values.back()};
  }

  bool pads_to_same() const { return mode.starts_with("SAME"); }

  /// The padding for an image of rank 4.
  kd::Padding padding(const Shape& image) const {
    if (!pads_to_same()) return {pads[0], pads[1], pads[2], pads[3]};
    const auto sides = [&](Index extent, Index taps, Index step, Index spacing) {
      const Index last_start = (extent - 1) / step * step;
      const Index total = std::max<Index>(last_start + (taps - 1) * spacing + 1 - extent, 0);
      const Index before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      return std::pair(before, total - before);
    };
    const auto [top, bottom] = sides(image[2], size.height, stride.height, dilation.height);
    const auto [left, right] = sides(image[3], size.width, stride.width, dilation.width);
    return {top, left, bottom, right};
  }

  Tensor as_image(const Tensor& x) const {
    if (x.rank() != (is_flat ? 3 : 4)) fail("the shape ", x.shape, " has the wrong rank");
    return is_flat ? x.unsqueezed(2) : x;
  }

  /// The shape in ONNX of an image with these extents.
  Shape shape_of(const std::array<Index, 4>& extents) const {
    return is_flat ? Shape{extents[0], extents[1], extents[3]}
                   : Shape(extents.begin(), extents.end());
  }
  Shape channels_last() const { return is_flat ? Shape{0, 2, 1} : Shape{0, 2, 3, 1}; }

  bool is_flat;
  kd::HeightWidth size, stride, dilation, output_padding;
  Shape pads;  ///< top, left, bottom and right
  std::string mode;
};

}  // namespace examples::onnx
