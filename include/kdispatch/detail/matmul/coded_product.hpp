// A matmul against weights of 16 bits or fewer, once it has been checked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"

namespace kdispatch::detail {

/// What turns a product of integers into one of the numbers that they stand for.
struct IntegerScaling {
  int a_zero_point = 0;
  Matrix<const std::int8_t> b_zero_points{};  ///< optional; one row
  Matrix<const float> scales{};               ///< optional; one row
};

/// `count` products, with any strides. `B` is `std::byte` for quantized weights.
template <class A, class B, class C>
struct CodedProduct {
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Index count = 1;
  Matrix<const A> a{};
  Matrix<const B> b{};
  const CodedMatrix* packed = nullptr;  ///< if set, it takes the place of `b`
  Matrix<C> c{};
  Index a_step = 0;
  Index b_step = 0;
  Index c_step = 0;
  Epilogue<float> epilogue{};  ///< its residual is C
  IntegerScaling scaling{};
  bool quantizes_a = false;
  bool fixed_order = false;  ///< whether each sum must be the same chain for any rows and packing

  ElementType type() const { return packed != nullptr ? packed->type : element_type_of<B>; }

  CodedProduct operator[](Index item) const {
    CodedProduct product = *this;
    product.a.data += item * a_step;
    product.b.data += item * b_step;
    product.c.data += item * c_step;
    return product;
  }

  /// One tall product, where the items meet one B and their rows are evenly spaced.
  void merge_rows() {
    if (count <= 1 || b_step != 0) return;
    if (m == 1) {
      a.row = a_step;
      c.row = c_step;
    }
    if (a_step == m * a.row && c_step == m * c.row) m *= std::exchange(count, 1);
  }

  /// With k = 0 or alpha = 0, A and B are never read.
  void drop_unread_operands() {
    if (k > 0 && epilogue.alpha != 0) return;
    k = a_step = b_step = 0;
    epilogue.alpha = 1;
    a = {};
    b = {};
    scaling = {};
  }
};

}  // namespace kdispatch::detail
