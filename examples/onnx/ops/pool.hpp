// MaxPool and AveragePool. Both keep the layout of their input.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "onnx/ops/window.hpp"

namespace examples::onnx {

inline bool understands_pool(const Node& node) {
  const auto kernel = node.get<Shape>("kernel_shape");
  if (!on_floats<1>(node) || !Window::understands(node, kernel)) return false;
  const Window window(node, kernel);
  const auto [height, width] = window.size;
  const bool pads_plainly = std::max(window.pads[0], window.pads[2]) < height &&
                            std::max(window.pads[1], window.pads[3]) < width;
  // Each of these changes the windows at the border. How they combine is loosely specified, and has
  // changed between versions of ONNX Runtime, so it keeps a node with more than one.
  const int oddities = (node.get<Index>("ceil_mode") != 0) +
                       (node.get<Index>("count_include_pad") != 0) +
                       (node.get<std::string>("auto_pad", "NOTSET") != "NOTSET");
  return window.dilation == 1 && pads_plainly && oddities < 2;
}

class Pool {
 public:
  explicit Pool(const Node& node)
      : window_(node, node.get<Shape>("kernel_shape")),
        options_{.stride = window_.stride,
                 .count_padding = node.get<Index>("count_include_pad") != 0,
                 .ceil_mode = node.get<Index>("ceil_mode") != 0},
        is_max_(node.op == "MaxPool"),
        counts_overhang_(node.get<Index>("counts_overhang") != 0) {}

  Tensor operator()(const Context& context, Inputs& in) const {
    const Tensor image = window_.as_image(in[0]);
    const kd::View<float, 4> x = image.view<4>();
    kd::PoolOptions options = options_;
    options.padding = window_.padding(image.shape);
    const kd::HeightWidth cut = cut_window(image.shape, options.padding);
    options.window = cut;
    Tensor y = context.allocate(window_.shape_of(output_extents(x, options, cut)),
                                in[0].order_if_resized());
    if (y.size() == 0) return y;
    const kd::View<float, 4> out = window_.as_image(y).view<4>();
    is_max_ ? kd::max_pool2d(context.on, x, out, options)
            : kd::average_pool2d(context.on, x, out, options);
    if (counts_overhang_ && cut != window_.size)
      kd::multiply(context.on, out, area(cut) / area(window_.size), out);
    return y;
  }

 private:
  static float area(kd::HeightWidth size) { return static_cast<float>(size.height * size.width); }

  /// A window that overhangs the padded image is cut to its size.
  kd::HeightWidth cut_window(const Shape& image, const kd::Padding& pad) const {
    return {std::min(window_.size.height, image[2] + pad.top + pad.bottom),
            std::min(window_.size.width, image[3] + pad.left + pad.right)};
  }

  /// A window that overhangs by a stride or more gives no pixels.
  std::array<Index, 4> output_extents(const kd::View<float, 4>& x, const kd::PoolOptions& options,
                                      kd::HeightWidth cut) const {
    std::array<Index, 4> extents = kd::pool2d_output_extents(x.extents(), options);
    if (window_.size.height - cut.height >= window_.stride.height) extents[2] = 0;
    if (window_.size.width - cut.width >= window_.stride.width) extents[3] = 0;
    return extents;
  }

  Window window_;
  kd::PoolOptions options_;
  bool is_max_;
  bool counts_overhang_;
};

inline Step make_pool(Node& node, Packer& /*packer*/) { return Pool(node); }

}  // namespace examples::onnx
