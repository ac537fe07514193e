#pragma once

#include <concepts>

#include "kdispatch/base/shape.hpp"

namespace kdispatch::detail {

/// A batch of images as a pointer with strides. Drivers and kernels use it in place of a checked
/// view.
template <class T>
struct Image {
  T* data = nullptr;
  Index image = 0;
  Index row = 0;
  Index col = 0;
  Index channel = 0;

  Index offset(Index n, Index y, Index x) const { return n * image + y * row + x * col; }
  T& operator()(Index n, Index y, Index x, Index c) const {
    return data[offset(n, y, x) + c * channel];
  }

  /// Returns the images that start at that element. A null image has strides of 0, so it stays
  /// null.
  Image from(Index n, Index y, Index x, Index c) const {
    return {data + (offset(n, y, x) + c * channel), image, row, col, channel};
  }

  template <class Other>
  bool has_strides_of(const Image<Other>& other) const {
    return image == other.image && row == other.row && col == other.col && channel == other.channel;
  }

  template <std::same_as<const T> Const>
  operator Image<Const>() const {  // NOLINT(google-explicit-constructor)
    return {data, image, row, col, channel};
  }
};

/// Converts a view of [batch, channels, height, width]. The stride of an axis of extent 1 is never
/// used, so it is normalised to the value that a dense image would have, or 0 for the batch.
template <class T>
Image<T> image_of(const View<T, 4>& view) {
  if (view.empty()) return {view.data(), 0, 0, 0, 1};
  const auto stride = [&](std::size_t axis, Index otherwise) {
    return view.extents()[axis] > 1 ? view.strides()[axis] : otherwise;
  };
  const Index col = stride(3, stride(2, 1));
  return {view.data(), stride(0, 0), stride(2, view.extents()[3] * col), col, stride(1, 1)};
}

}  // namespace kdispatch::detail
