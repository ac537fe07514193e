#pragma once

#include <concepts>

#include "kdispatch/detail/base/arithmetic.hpp"

namespace kdispatch::detail {

/// A pointer with two strides: what is left of a view once it has been checked.
template <class T>
struct Matrix {
  T* data = nullptr;
  Index row = 0;
  Index col = 0;

  T& operator()(Index r, Index c) const { return data[r * row + c * col]; }

  /// The matrix whose first element is (r, c). An absent matrix has no strides, and stays absent.
  Matrix from(Index r, Index c) const { return {data + (r * row + c * col), row, col}; }
  Matrix transposed() const { return {data, col, row}; }

  template <std::same_as<const T> Const>
  operator Matrix<Const>() const {  // NOLINT(google-explicit-constructor)
    return {data, row, col};
  }
};

}  // namespace kdispatch::detail
