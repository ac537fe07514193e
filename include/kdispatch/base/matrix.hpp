#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>

#include "kdispatch/base/arithmetic.hpp"

namespace kdispatch::detail {

/// Indexes like a pointer, but with a stride.
template <class T>
struct Strided {
  T* data;
  Index step;

  T& operator[](Index i) const { return data[i * step]; }
};

/// A pointer with two strides. Drivers and kernels use it in place of a checked view.
template <class T>
struct Matrix {
  T* data = nullptr;
  Index row = 0;
  Index col = 0;

  T& operator()(Index r, Index c) const { return data[r * row + c * col]; }

  /// Returns the matrix that starts at (r, c). A null matrix has strides of 0, so it stays null.
  Matrix from(Index r, Index c) const { return {data + (r * row + c * col), row, col}; }
  Matrix transposed() const { return {data, col, row}; }

  template <class Other>
  bool has_strides_of(Matrix<Other> other) const {
    return row == other.row && col == other.col;
  }

  template <std::same_as<const T> Const>
  operator Matrix<Const>() const {  // NOLINT(google-explicit-constructor)
    return {data, row, col};
  }
};

/// Sets a matrix with any strides to 0.
inline void set_to_zero(Matrix<float> matrix, Index rows, Index cols) {
  for (Index row = 0; row < rows && cols > 0; ++row) {
    if (matrix.col == 1) std::fill_n(&matrix(row, 0), cols, 0.0F);
    for (Index col = 0; col < cols && matrix.col != 1; ++col) matrix(row, col) = 0;
  }
}

/// An input whose element type is known only to the kernel that reads it.
struct AnyMatrix {
  AnyMatrix() = default;
  template <class T>
  AnyMatrix(Matrix<T> typed)  // NOLINT(google-explicit-constructor)
      : data(reinterpret_cast<const std::byte*>(typed.data)),
        row(typed.row),
        col(typed.col),
        element_bytes(sizeof(T)) {}

  template <class T>
  Matrix<const T> as() const {
    return {reinterpret_cast<const T*>(data), row, col};
  }
  AnyMatrix after(Index elements) const {
    AnyMatrix moved = *this;
    moved.data += elements * element_bytes;
    return moved;
  }
  AnyMatrix from(Index r, Index c) const { return after(r * row + c * col); }

  const std::byte* data = nullptr;
  Index row = 0;
  Index col = 0;
  Index element_bytes = 1;
};

}  // namespace kdispatch::detail
