#pragma once

#include <concepts>

#include "kdispatch/base/shape.hpp"

namespace kdispatch::detail {

/// A batch of images as a pointer with strides: what is left of a view once it has been checked.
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

  /// An absent image has no strides, and stays absent.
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

/// From [batch, channels, height, width]. Strides that mean nothing become the simplest.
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
